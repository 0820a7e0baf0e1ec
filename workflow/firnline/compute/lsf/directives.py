"""The `#BSUB` lines of a job script."""

import math
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from firnline.compute.lsf.parameters import configured_unit
from firnline.compute.lsf.site import Site, load_site
from firnline.core.config.resources import SiteOverrides
from firnline.core.errors import FirnlineError

SUBMISSION_FOLDER = ("LS_SUBCWD",)
"""The variables by which a script changes to the folder that it was submitted from."""

_SITE_FILE = "profiles/lsf/site.yaml"
_SIZE = r"(\d+(?:\.\d+)?)\s*(?:([KMGT])B?)?"


@dataclass
class Directives:
    queue: str | None = None
    project: str | None = None
    cpus: int | None = None
    gpus: int | None = None
    megabytes: int | None = None
    minutes: int | None = None
    ignored: list[str] = field(default_factory=list)
    """As they are written."""


def read_directives(script: str, campaign: Path, overrides: SiteOverrides) -> Directives:
    options = list(_options(script))
    site = Site()
    if options and (campaign / _SITE_FILE).is_file():
        with suppress(FirnlineError):  # The executor tells of a faulty one.
            site = load_site(campaign / _SITE_FILE)
    site = site.overridden(overrides.model_dump())
    unit = configured_unit() if site.mem_unit == "auto" else site.mem_unit
    found, seen = Directives(), set()
    reserved = reserved_per_task = limit = gpus_per_task = 0
    for option, value in options:
        if option in seen and option != "-R":  # LSF obeys the first.
            found.ignored.append(f"{option} {value}".strip())
            continue
        seen.add(option)
        rest = ""
        if option == "-q" and value:
            found.queue = value
        elif option == "-P" and value:
            found.project = value
        elif option == "-n" and (match := re.fullmatch(r"([1-9]\d*)(,\d+)?", value)):
            found.cpus = int(match[1])
        elif option == "-W" and (match := re.fullmatch(r"(?:(\d+):)?(\d+)(/\S+)?", value)):
            found.minutes = 60 * int(match[1] or 0) + int(match[2])
        elif option == "-M" and (match := re.fullmatch(f"{_SIZE}!?", value.upper())):
            # If the cluster names no unit, take KB only where that gives at least 200 MB.
            limit = _megabytes(match, unit or ("KB" if float(match[1]) >= 200_000 else "MB"))
        elif option == "-gpu":
            match = re.search(r"num=(\d+)(/task|/host)?", value)
            found.gpus = int(match[1]) if match else 1
            gpus_per_task = found.gpus if match and match[2] == "/task" else 0
            rest = re.sub(r"num=[^:]*|^-$", "", value).strip(":")
        elif option == "-R":
            usage = " ".join(re.findall(r"rusage\[([^\]]*)\]", value))
            if match := re.search(rf"\bMEM={_SIZE}(/TASK|/HOST|/JOB)?", usage.upper()):
                is_per_task = match[3] == "/TASK" or (site.mem_per == "task" and not match[3])
                reserved = _megabytes(match, unit or "MB")
                reserved_per_task = reserved if is_per_task else 0
            if match := re.search(r"\bngpus\w*=(\d+)", usage):
                found.gpus = found.gpus or int(match[1])
            rest = re.sub(r"(?<=[\[:, ])(mem|ngpus\w*)=[^\]:,]*[:,]?|span\[hosts=1\]", "", value)
            rest = re.sub(r"\w+\[[:, ]*\]", "", rest).strip()
        else:
            found.ignored.append(f"{option} {value}".strip())
        found.ignored += [f"{option} {rest}"] if rest else []
    tasks = found.cpus or 1
    found.gpus = gpus_per_task * tasks or found.gpus
    found.megabytes = max(reserved_per_task * tasks, reserved, limit) or None
    return found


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
