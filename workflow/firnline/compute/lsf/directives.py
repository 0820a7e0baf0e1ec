"""The `#BSUB` lines of a job script."""

import math
import re
import shlex
from collections.abc import Iterator

from firnline.compute.batch.directives import Directives
from firnline.compute.lsf.parameters import configured_unit, has_memory_cgroups, reserves_per_task
from firnline.compute.lsf.site import LsfSite

# These decide what a script reads or how often it runs. The others only name or place its job.
_CHANGING_WORK = re.compile(r"-J .*\[.*|-(w|i|is|E|f|env) .*")
_UNREAD = re.compile(r"(?m)^(?!#BSUB)[ \t]*#[ \t]*BSUB[ \t]+-.*$")
_SIZE = r"(\d+(?:\.\d+)?)\s*(?:([KMGT])B?)?"


def read_directives(script: str, site: LsfSite) -> Directives:
    unit = configured_unit() if site.mem_unit == "auto" else site.mem_unit
    found, seen = Directives(), set()
    limit, amounts = 0, dict[str, tuple[int, str | None]]()  # Each with what it is for, if it says.
    for option, value in _options(script):
        if option in seen and option != "-R":  # LSF obeys the first.
            found.ignored.append(f"{option} {value}".strip())
            continue
        seen.add(option)
        rest = ""
        if option == "-q" and value:
            found.settings["queue"] = value
        elif option == "-P" and value:
            found.settings["project"] = value
        elif option == "-n" and (match := re.fullmatch(r"([1-9]\d*)(,\d+)?", value)):
            found.cpus = int(match[1])
        elif option == "-W" and (match := re.fullmatch(r"(?:(\d+):)?(\d+)(/\S+)?", value)):
            found.minutes = 60 * int(match[1] or 0) + int(match[2])
        elif option == "-M" and (match := re.fullmatch(f"{_SIZE}!?", value.upper())):
            # If the cluster names no unit, take KB only where that gives at least 200 MB.
            limit = _megabytes(match, unit or ("KB" if float(match[1]) >= 200_000 else "MB"))
        elif option == "-gpu":
            match = re.search(r"num=(\d+)(/task|/host)?", value)
            amounts["gpus"] = (int(match[1]), match[2]) if match else (1, None)
            rest = re.sub(r"num=[^:]*|^-$", "", value).strip(":")
        elif option == "-R":
            usage = " ".join(re.findall(r"rusage\[([^\]]*)\]", value))
            if match := re.search(rf"\bMEM={_SIZE}(/TASK|/HOST|/JOB)?", usage.upper()):
                amounts["megabytes"] = (
                    _megabytes(match, unit or "MB"),
                    match[3] and match[3].lower(),
                )
            if match := re.search(r"\bngpus\w*=(\d+)(?:\.0*)?(/task|/host|/job)?", usage):
                amounts.setdefault("gpus", (int(match[1]), match[2]))
            rest = re.sub(r"(?<=[\[:, ])(mem|ngpus\w*)=[^\]:,]*[:,]?|span\[hosts=1\]", "", value)
            rest = re.sub(r"\w+\[[:, ]*\]", "", rest).strip()
        elif option != "-hl":
            found.ignored.append(f"{option} {value}".strip())
        found.ignored += [f"{option} {rest}"] if rest else []
    tasks = found.cpus or 1
    for name, (amount, per) in amounts.items():
        is_per_task = per == "/task" or (not per and tasks > 1 and _is_per_task(site, found))
        setattr(found, name, amount * tasks if is_per_task else amount)
    if has_memory_cgroups() and "-hl" not in seen:
        limit *= tasks  # As cgroups do.
    found.megabytes = max(found.megabytes or 0, limit) or None
    found.unread = [line.rstrip() for line in _UNREAD.findall(script)]
    found.changing_work = list(filter(_CHANGING_WORK.fullmatch, found.ignored))
    return found


def _is_per_task(site: LsfSite, found: Directives) -> bool:
    """For an amount that does not say what it is for."""
    if site.mem_per:
        return site.mem_per == "task"
    if (answer := reserves_per_task(site.command_timeout)) is None:
        found.doubts = [
            "bparams does not answer, so its memory and GPUs are taken to be for the whole host. "
            "If this site counts them for each task, set `mem_per: task` and launch again."
        ]
    return bool(answer)


def _megabytes(size: re.Match[str], unit: str) -> int:
    letter = size[2] or ("M" if unit == "suffix" else unit[0])
    return math.ceil(float(size[1]) * 1024 ** ("KMGTPE".index(letter) - 1))


def _options(script: str) -> Iterator[tuple[str, str]]:
    for line in re.findall(r"(?m)^#BSUB[ \t]+(-.*)$", script):
        try:
            words = shlex.split(line.strip(), comments=True)
        except ValueError:
            words = line.split()
        starts = [i for i, word in enumerate(words) if re.match(r"-[A-Za-z]", word)]
        for start, end in zip(starts, [*starts[1:], len(words)], strict=True):
            option, value = words[start], " ".join(words[start + 1 : end])
            joined = re.fullmatch(r"(-[nWM])(\d.*)", option)
            yield (joined[1], joined[2]) if joined else (option, value)
