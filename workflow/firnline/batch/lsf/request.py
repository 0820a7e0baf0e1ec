"""The arguments of `bsub`. By default they stay within what LSF and its relatives all accept."""

import re

from firnline.batch.lsf.site import Site, configured_unit
from firnline.errors import FirnlineError
from firnline.records.models import Request

_UNITS = ("KB", "MB", "GB", "TB", "PB", "EB")
_SECTION = r"\s*(\w+)\[([^\]]*)\]\s*"


def resource_arguments(request: Request, site: Site) -> list[str]:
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
        # LSF may hold the limit against the sum over all hosts.
        limit = _amount(request.mem_mb * request.nodes, unit or "KB")
        arguments += ["-M", limit, "-R", f"rusage[mem={reserved}]"]
    if request.gpus:
        # Where memory is per task, so is `num`, unless it says otherwise.
        number = "{gpus}/host" if site.mem_per == "task" else "{gpus}"
        usual = ["-gpu", f"num={number}:mode=shared:j_exclusive=yes"]
        words = usual if site.gpu_args is None else site.gpu_args
        arguments += [word.replace("{gpus}", str(request.gpus)) for word in words]
    return _with_one_requirement([*arguments, *site.extra_args])


def _amount(megabytes: int, unit: str) -> str:
    if unit == "suffix":
        return f"{megabytes}MB"
    return str(-(-megabytes * 1024 // 1024 ** _UNITS.index(unit)))


def _with_one_requirement(arguments: list[str]) -> list[str]:
    """Merge the -R options, since not every scheduler takes several, nor a section twice."""
    sections: dict[str, list[str]] = {}
    others = []
    words = iter(arguments)
    for word in words:
        if word != "-R":
            others.append(word)
        elif re.fullmatch(f"(?:{_SECTION})+", text := next(words, "")):
            for name, body in re.findall(_SECTION, text):
                sections.setdefault(name, []).append(body)
        else:
            others += ["-R", text]
    if len(sections.get("select", [])) > 1:
        sections["select"] = [" && ".join(f"({body})" for body in sections["select"])]
    ordered = sorted(sections.items(), key=lambda section: section[0] != "select")
    return ["-R", " ".join(f"{name}[{':'.join(bodies)}]" for name, bodies in ordered), *others]
