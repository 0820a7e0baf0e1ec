"""What unfinished attempts have used, since their work may yet reach a result.

The attempt after a killed one may go on from what that one has saved. A crashed call is kept once
its crash is accepted.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from firnline.code.dependencies.record import Dependencies
from firnline.code.dependencies.usage import Usage, usage_of
from firnline.code.freezing.oversight import Event, read_events, read_orders
from firnline.compute.jobs.dependencies import Recorder
from firnline.compute.jobs.job import Job
from firnline.core.files import replace_file
from firnline.train.lineage.packages import Versions, merged
from firnline.train.runs import judging
from firnline.train.settings.runs import RunSettings

_HELD_RECORD = ".dependencies"


def hold_dependencies(job: Job, log: Path, usage: Usage) -> None:
    """Those of a crashed call count only if it is accepted: its data may be what needs mending."""
    replace_file(log.with_suffix(_HELD_RECORD), Recorder(job).with_call(usage).to_bytes())


def record_accepted_crashes(job: Job) -> None:
    run = job.folder.path
    for entry in judging.held_records(run):
        file = (run / entry.log).with_suffix(_HELD_RECORD)
        is_due = file.exists() and not (run / "ledger" / f"{entry.id}.json").exists()
        if is_due and not judging.crash_of(job.checks, entry.findings):
            Recorder(job).adopt(Dependencies.read(file))
            file.unlink()


def imported_by_killed_attempts(job: Job) -> Versions:
    events = (event for its_events, _ in _attempts(job) for event in its_events)
    return merged({e["name"]: [e["version"]]} for e in events if e["kind"] == "package")


def record_killed_attempts(job: Job, watch_file: Path | None = None) -> None:
    """By default all of them, so no call may be running."""
    for events, orders in _attempts(job, watch_file):
        usage = usage_of(events, orders)
        # What is recorded is compared by content, so it may have been touched.
        known = {each.path for each in Dependencies.of(job.folder).files}
        files = {path: read for path, read in usage.files.items() if path not in known}
        # It had no time to make what it missed, or to finish what it wrote.
        Recorder(job).add(replace(usage, files=files, missing={}, shared={}))


def _attempts(job: Job, only: Path | None = None) -> Iterator[tuple[list[Event], dict[str, Any]]]:
    """The events and orders of each that has left files for a call that is still to finish."""
    settings, run = RunSettings.of(job.plan), job.folder.path
    if settings.resumes and settings.checkpoint:
        return  # Each attempt starts from the source.
    for file in [only] if only else sorted(run.glob("trials/*/*.watch")):
        generation = file.stem.partition("-")[0]
        is_finished = (run / "ledger" / f"{file.parent.name}-{generation}.json").exists()
        work = file.with_name(f"{generation}-work")
        if not is_finished and _has_saved(job, work) and (events := read_events(file)):
            yield events, read_orders(file)


def _has_saved(job: Job, work: Path) -> bool:
    files = (path for path in work.rglob("*") if path.is_file() and not path.is_symlink())
    return any(not (job.code.user_folder / path.relative_to(work)).exists() for path in files)
