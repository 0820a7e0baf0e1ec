"""The arguments of `bsub`. By default they stay within what LSF and its relatives all accept."""

import re

from firnline.compute.lsf.parameters import configured_unit, has_memory_cgroups
from firnline.compute.lsf.requirement import with_one_requirement
from firnline.compute.lsf.site import LsfSite
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request

_UNITS = ("KB", "MB", "GB", "TB", "PB", "EB")


def resource_arguments(request: Request, site: LsfSite) -> list[str]:
    """`site` already has the entry's overrides."""
    if ours := [word for word in site.extra_args if re.fullmatch(r"-(J|K|I[A-Za-z]{0,2})", word)]:
        raise FirnlineError(
            f"Take {ours[0]} out of `extra_args`: Firnline follows a job by a name of its own, "
            "and needs bsub to return at once."
        )
    span = "hosts=1" if request.nodes == 1 else f"ptile={request.cpus}"
    arguments = ["-n", str(request.cpus * request.nodes), "-R", f"span[{span}]"]
    if queue := (request.gpus and site.gpu_queue) or site.queue:
        arguments += ["-q", queue]
    if site.project:
        arguments += ["-P", site.project]
    if request.minutes:
        arguments += ["-W", str(request.minutes)]
    if request.mem_mb:
        unit = configured_unit() if site.mem_unit == "auto" else site.mem_unit
        shares = request.cpus if site.mem_per == "task" else 1
        reserved = _amount(-(-request.mem_mb // shares), unit or "MB")
        free = _amount(request.mem_mb, unit or "MB")
        # Cgroups multiply the limit by the tasks on a host, unless -hl makes it that host's.
        # Without them, LSF may hold it against the sum over all hosts.
        is_per_host = has_memory_cgroups() or "-hl" in site.extra_args
        limit = _amount(request.mem_mb * (1 if is_per_host else request.nodes), unit or "KB")
        arguments += ["-M", limit, "-R", f"select[mem>{free}] rusage[mem={reserved}]"]
        if is_per_host and "-hl" not in site.extra_args:
            arguments.append("-hl")
    if request.gpus:
        # A bare number is per task at some sites, by a setting that bparams does not show.
        usual = ["-gpu", "num={gpus}/host:mode=shared:j_exclusive=yes"]
        words = usual if site.gpu_args is None else site.gpu_args
        arguments += [word.replace("{gpus}", str(request.gpus)) for word in words]
    return with_one_requirement([*arguments, *site.extra_args])


def _amount(megabytes: int, unit: str) -> str:
    if unit == "suffix":
        return f"{megabytes}MB"
    return str(-(-megabytes * 1024 // 1024 ** _UNITS.index(unit)))
