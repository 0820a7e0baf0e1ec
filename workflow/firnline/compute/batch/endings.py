"""Why a job ended, and whether it gets another attempt."""

import os
from dataclasses import dataclass
from pathlib import Path

from firnline.compute.batch.site import Site
from firnline.compute.batch.submission import Ending, Submission, SubmissionFiles
from firnline.compute.batch.system import BatchSystem
from firnline.core.records.models import Request

_ASSUMED_MB = 4096  # What to double from when the job asked for no memory.
_TAIL_LINES = 20

_MAPPED = (
    ". This site counts the pages of a mapped store against the job, once for each worker that "
    "reads them, so a run on a dataset may need fewer trials at once"
)

# USR2 comes at the time limit and INT from a kill; KILL and TERM may come from a failing host.
_BY_STATUS: dict[int | None, Ending] = {
    0: "done",
    130: "killed",
    137: "interrupted",
    140: "walltime",
    143: "interrupted",
    None: "interrupted",
}


def name_ending(system: BatchSystem, status: int | None, reason: str | None) -> tuple[Ending, str]:
    """The reason comes first: a job killed for memory has been seen to exit with 1."""
    words = [reason, None if status is None else f"exit status {status}"]
    detail = ", ".join(filter(None, words)) or "no trace of how it ended"
    if reason and (ending := system.ending_of(reason)):
        return ending, detail
    return _BY_STATUS.get(status, "failed"), detail


@dataclass(frozen=True)
class Retry:
    mem_mb: int | None = None
    stalls: int = 0
    why: str = ""


def more_memory(last: Submission, request: Request, site: Site) -> int | None:
    had = last.mem_mb or request.mem_mb or _ASSUMED_MB
    cap = site.max_mem or 4 * (request.mem_mb or _ASSUMED_MB)
    if not last.mem_mb and not request.mem_mb:
        return min(2 * had, cap)
    return min(2 * had, cap) if had < cap else None


def after(
    system: BatchSystem, last: Submission, progress: int, request: Request, site: Site
) -> Retry | str:
    """The next attempt, or the cause of failure."""
    if last.ending in ("unsent", "cancelled"):
        why = "was cancelled by the launch that submitted it" if last.ending == "cancelled" else ""
        return Retry(last.mem_mb, last.stalls, why)
    if last.ending == "memory":
        is_mapped = request.generations is not None and system.counts_mapped_files()
        if more := more_memory(last, request, site):
            aside = " (at this site a mapped store counts too)" if is_mapped else ""
            return Retry(more, last.stalls, f"ran out of memory and gets {more} MB{aside}")
        return (
            f"ran out of memory with {last.mem_mb or request.mem_mb} MB ({last.detail}), and the "
            "cap allows no more. Raise `mem` under `resources`, or `max_mem` in the site's settings"
            f"{_MAPPED if is_mapped else ''}"
        )
    if advice := system.other_limit(last.detail):
        if last.ending == "walltime" and progress > last.progress:
            return Retry(last.mem_mb, 0, f"reached a limit of its queue ({last.detail})")
        return f"was killed ({last.detail}). {advice}"
    if last.ending in ("walltime", "interrupted"):
        stalls = 0 if progress > last.progress else last.stalls + 1
        what = "reached its wall time" if last.ending == "walltime" else "was interrupted"
        if stalls < site.max_attempts:
            return Retry(last.mem_mb, stalls, f"{what} ({last.detail})")
        cause = f"{what} ({last.detail}). That makes {stalls} in a row without progress"
        if last.ending == "interrupted":
            return f"{cause}. Launch again, or raise `max_attempts` in the site's settings"
        piece = "the work" if request.generations is None else "one generation"
        limit = f"{request.minutes} minutes" if request.minutes else "the queue's limit"
        return (
            f"{cause}: {piece} does not fit in {limit}. Raise `walltime` under `resources`. If "
            "the program saves its own progress, launch again or raise `max_attempts`"
        )
    if last.ending == "done":
        return (
            f"is DONE for {system.name}, but left no manifest. Is results/ shared with the "
            "compute nodes?"
        )
    if last.ending == "killed":
        return f"was killed ({last.detail}). Launch again to continue it"
    if last.ending == "refused":
        return f"was refused by {system.commands.submit}:\n{last.detail}"
    return f"failed ({last.detail})"


def describe_logs(files: SubmissionFiles) -> str:
    for log in (files.log, files.report):
        if lines := tail(log).splitlines()[-_TAIL_LINES:]:
            return "\n".join([f"Log: {log}", *(f"  | {line}" for line in lines)])
    return f"Log: {files.log} (nothing was written)"


def tail(path: Path, size: int = 1 << 14) -> str:
    try:
        with path.open("rb") as file:
            file.seek(max(0, file.seek(0, os.SEEK_END) - size))
            return file.read().decode(errors="replace")
    except FileNotFoundError:
        return ""
