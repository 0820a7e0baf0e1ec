"""The `#SBATCH` lines of a job script."""

import math
import re
import shlex
from collections.abc import Iterator

from firnline.compute.batch.directives import Directives
from firnline.compute.slurm.site import SlurmSite

_LONG = {
    "-A": "--account",
    "-a": "--array",
    "-C": "--constraint",
    "-c": "--cpus-per-task",
    "-d": "--dependency",
    "-G": "--gpus",
    "-i": "--input",
    "-N": "--nodes",
    "-n": "--ntasks",
    "-p": "--partition",
    "-q": "--qos",
    "-t": "--time",
}
_SETTINGS = ("partition", "account", "qos", "constraint")
_COUNT = r"([1-9]\d*)"
_GPUS = r"(?:([^:,]+):)?(\d+)"
_CHANGING_WORK = re.compile(
    r"--(array|dependency|input|nodes|export-file|container.*)=|--export=.*="
)
_STARTS_TASKS = re.compile(r"(?m)^[^#\n]*\b(srun|mpirun|mpiexec)\b")


class _Options:
    """By long name. What is read is taken out, so that the ignored ones remain."""

    def __init__(self, lines: list[str]) -> None:
        self.left = dict(option for line in lines for option in _split(line))  # The last counts.

    def take(self, name: str, pattern: str) -> re.Match[str] | None:
        if match := re.fullmatch(pattern, self.left.get(name, ""), re.IGNORECASE):
            del self.left[name]
        return match

    def count(self, name: str) -> int:
        return int(match[1]) if (match := self.take(name, _COUNT)) else 0

    def megabytes(self, name: str) -> int:
        if not (match := self.take(name, _COUNT + r"(?:([KMGT])B?)?")):
            return 0
        return math.ceil(int(match[1]) * 1024.0 ** ("KMGT".index((match[2] or "M").upper()) - 1))


def read_directives(script: str, site: SlurmSite) -> Directives:
    lines, unread = _directive_lines(script)
    options, found = _Options(lines), Directives(unread=unread)
    for name in _SETTINGS:
        if match := options.take(f"--{name}", ".+"):
            found.settings[name] = match[0]
    options.take("--nodes", r"1(-\d+)?")
    found.minutes = _minutes(options)

    counts = {name: options.count(name) for name in ("--ntasks", "--ntasks-per-node")}
    tasks = counts["--ntasks-per-node"] or counts["--ntasks"]
    gpu_type, found.gpus = _gpus(options, tasks or 1)
    if gpu_type:
        found.settings["gpu_type"] = gpu_type
    per_task, per_gpu = options.count("--cpus-per-task"), options.count("--cpus-per-gpu")
    cpus = (per_task or 1) * (tasks or 1) if per_task or tasks else 0
    cpus = per_gpu * (found.gpus or 0) or cpus
    per_cpu, per_gpu = options.megabytes("--mem-per-cpu"), options.megabytes("--mem-per-gpu")
    shared = per_cpu * (cpus or 1) or per_gpu * (found.gpus or 0)
    found.megabytes = options.megabytes("--mem") or shared or None
    # Tasks that the entry asks for itself multiply the CPUs once more.
    has_own_tasks = any(word.startswith("--ntasks") for word in site.extra_args)
    found.cpus = (cpus // (tasks or 1) if has_own_tasks else cpus) or None

    found.ignored = [_written(name, value) for name, value in options.left.items()]
    found.changing_work = [each for each in found.ignored if _CHANGING_WORK.match(each)]
    # Many scripts ask for tasks and mean CPUs. The count matters only if something starts them.
    if _STARTS_TASKS.search(script):
        several = [f"{name}={count}" for name, count in counts.items() if count > 1]
        found.ignored += several
        found.changing_work += several
    return found


def _minutes(options: _Options) -> int | None:
    if not (match := options.take("--time", r"(?=.*[1-9])(?:(\d+)-)?(\d+(?::\d+){0,2})")):
        return None
    parts = [int(part) for part in match[2].split(":")]
    if not match[1] and len(parts) < 3:  # Without days, one or two numbers begin with minutes.
        parts.insert(0, 0)
    hours, minutes, seconds = [*parts, 0, 0][:3]
    return (int(match[1] or 0) * 24 + hours) * 60 + minutes + math.ceil(seconds / 60)


def _gpus(options: _Options, tasks: int) -> tuple[str | None, int | None]:
    """Their type and number."""
    resources = options.left.pop("--gres", "").split(",")
    gpu = re.compile(r"gpu(?::(?!\d+$)([^:]+))?(?::(\d+))?")
    if others := [each for each in resources if each and not gpu.fullmatch(each)]:
        options.left["--gres"] = ",".join(others)
    if match := next(filter(None, map(gpu.fullmatch, resources)), None):
        return match[1], int(match[2] or 1)
    for name, times in {"--gpus-per-node": 1, "--gpus": 1, "--gpus-per-task": tasks}.items():
        if match := options.take(name, _GPUS):
            return match[1], int(match[2]) * times
    return None, None


def _directive_lines(script: str) -> tuple[list[str], list[str]]:
    """What follows `#SBATCH` where sbatch reads it, and the lines that only look as if it did."""
    read, unread, has_begun = [], [], False
    for line in script.splitlines():
        if line.startswith("#SBATCH") and not has_begun:
            read.append(line.removeprefix("#SBATCH"))
        elif re.match(r"\s*#\s*SBATCH\s+-", line):
            unread.append(line.strip())
        elif line.strip() and not line.lstrip().startswith("#"):
            has_begun = True
    return read, unread


def _split(line: str) -> Iterator[tuple[str, str]]:
    try:
        words = shlex.split(line, comments=True)
    except ValueError:
        words = line.split()
    starts = [i for i, word in enumerate(words) if re.match(r"--?[A-Za-z]", word)]
    for start, end in zip(starts, [*starts[1:], len(words)], strict=False):
        word, rest = words[start], " ".join(words[start + 1 : end])
        if word.startswith("--"):
            name, _, value = word.partition("=")
        else:
            name, value = _LONG.get(word[:2], word[:2]), word[2:]
        yield name.replace("--tasks-per-node", "--ntasks-per-node"), value or rest


def _written(name: str, value: str) -> str:
    if not value:
        return name
    return f"{name}={value}" if name.startswith("--") else f"{name} {value}"
