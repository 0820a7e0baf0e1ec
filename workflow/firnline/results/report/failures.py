"""Why a job or a call failed: its cause, its traceback and its logs."""

import re
from collections.abc import Iterator
from pathlib import Path

from firnline.core.records.layout import KeyFolder
from firnline.core.text import printable
from firnline.results.report.drawing import shortened
from firnline.results.report.pages import Markup, alarm, aside, capped_table, folded, some, tag
from firnline.results.status.survey import KeyStatus
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import Checkpoint

_MOST_BYTES = 32_000
_MOST_CAUSES = 5
_START = "Traceback (most recent call last):"
# From the first line, over the indented frames, to the exception; and on, if another is chained.
_TRACEBACK = re.compile(
    rf"{re.escape(_START)}\n(?:[ \t].*\n)+.*"
    rf"(?:\n\n(?:During handling|The above exception).*\n\n{re.escape(_START)}\n(?:[ \t].*\n)+.*)*"
)


def failure(status: KeyStatus) -> Iterator[Markup]:
    """Of a result whose job failed, or was stopped."""
    folder = KeyFolder(Path(status.folder))
    cause = shortened(status.cause or "its job recorded no cause.", 2000)
    yield alarm(f"{status.state.capitalize()}: {cause}")
    attempts = [last for job in folder.jobs() for last in job.attempts()[-1:]]
    # If a later job was refused, the last attempt's traceback is not this failure's.
    causes = (attempt.cause or "" for attempt in attempts)
    said = next((each for each in causes if status.cause and status.cause in each), "")
    calls = [*folder.path.glob("trials/*/*.log"), *folder.path.glob("evaluations/*.log")]
    # By the end of its path, since the results may have moved.
    named = next((log for log in calls if f"/{log.relative_to(folder.path)}:" in said), None)
    if trace := _last_traceback(_tail(named) if named else "") or _last_traceback(said):
        yield tag("h2", "Traceback")
        yield tag("pre", trace)
    job = Path(status.log) if status.log else None
    report = job and next(job.parent.glob(f"{job.stem}.*.log"), None)
    logs = {
        "The call's log": named,
        "The log of its last unfinished call": None if named else _last_begun(folder.path, calls),
        "The job's log": job,
        "The batch system's report": report,
    }
    for title, log in logs.items():
        if log:
            yield tag("h2", title)
            yield from _log(log)


def failed_calls(run: Path, checkpoints: list[Checkpoint]) -> Iterator[Markup]:
    """The calls that failed while their run went on, by cause."""
    by_cause: dict[str, list[str]] = {}
    for checkpoint in checkpoints:
        if checkpoint.status == "failed":
            by_cause.setdefault(checkpoint.error or "", []).append(checkpoint.id)
    if not by_cause:
        return
    yield tag("h2", "Failed calls")
    yield from capped_table(("calls", "cause"), [(some(i, 8), c) for c, i in by_cause.items()])
    records = Ledger(run).by_id
    for first, *_ in list(by_cause.values())[:_MOST_CAUSES]:
        if first in records:
            yield folded(f"The log of {first}", *_log(run / records[first].log))


def _last_begun(run: Path, logs: list[Path]) -> Path | None:
    """A call that ends with its job gets no record."""
    recorded = {entry.log.rpartition("-a")[0] for entry in Ledger(run).entries()}
    left = [log for log in logs if str(log.relative_to(run)).rpartition("-a")[0] not in recorded]
    return max(left, key=lambda log: log.stat().st_mtime, default=None)


def _last_traceback(text: str) -> str:
    found = _TRACEBACK.findall(text)
    return str(found[-1]) if found else ""


def _log(log: Path) -> list[Markup]:
    if not log.is_file():
        return [tag("p", f"{log} is gone.")]
    part = "The end of " if log.stat().st_size > _MOST_BYTES else ""
    place = aside(part + shortened(log, 1000))
    return [place, tag("pre", _tail(log) or "(empty)")]


def _tail(log: Path) -> str:
    """As a terminal would leave it: without colours, and with a progress bar's last state."""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _MOST_BYTES))
        text = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", file.read().decode(errors="replace"))
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in text.rstrip().split("\n"))
    return "\n".join(printable(line.expandtabs()) for line in lines)
