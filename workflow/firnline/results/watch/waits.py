"""Why the runs of a sweep that are due have not started."""

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from firnline.compute.batch.submission import SubmissionFiles, last_known
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.compute.batch.systems import system_named
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.text import duration_text
from firnline.results.watch.runs import WatchedRun

Read = Callable[[KeyFolder], WatchedRun]


def waits(runs: list[WatchedRun], read: Read) -> Iterator[str]:
    """A sentence for each kind of wait."""
    # A run of several jobs starts with the first of them.
    queued = [
        run
        for run in runs
        if run.state == "pending" or (run.state == "running" and run.launched.request.jobs > 1)
    ]
    if pending := _pending(queued):
        yield pending
    if count := sum(_unstarted(run) for run in runs if run.state == "running"):
        yield f"{'1 trial waits' if count == 1 else f'{count:,} trials wait'} for a free slot"
    blockers: dict[tuple[str, ...], str] = {}
    causes: Counter[str] = Counter()
    for run in (run for run in runs if run.state == "waiting"):
        inputs = tuple(edge.folder for edge in run.plan.inputs.values())
        if inputs not in blockers:
            blockers[inputs] = _blocker(run, read) or _launch(run.folder.results)
        causes[blockers[inputs]] += 1
    for cause, count in causes.most_common():
        yield f"{'1 run waits' if count == 1 else f'{count:,} runs wait'} for {cause}"


def _unstarted(run: WatchedRun) -> int:
    """The calls of a population's present generation that have not begun."""
    begun = Counter(call.generation for call in run.calls)
    done = Counter(entry.generation for entry in run.records.values())
    for generation, width in enumerate(run.launched.widths, 1):
        if done[generation] < width:
            return max(width - begun[generation], 0) if begun[generation] else 0
    return 0


def _pending(runs: list[WatchedRun]) -> str | None:
    queued = []
    for job in (job for run in runs for job in run.folder.jobs()):
        known, files = last_known(job), SubmissionFiles.latest(job)
        if known and files and known.is_in_queue and not known.is_running:
            queued.append((known, files))
    if not queued:
        return None
    system = system_named(queued[0][0].system)
    oldest = min((files.read() for _, files in queued), key=lambda each: each.submitted)
    waited = duration_text(time.time() - datetime.fromisoformat(oldest.submitted).timestamp())
    jobs = "1 job is" if len(queued) == 1 else f"{len(queued):,} jobs are"
    told = []
    for known, files in queued:
        with suppress(FileNotFoundError):
            told.append((files.reason.stat().st_mtime, known.job_id, files.reason))
    if told:
        _, job_id, file = max(told, key=lambda each: each[0])
        why = f"job {job_id}: {file.read_text(errors='replace')}"
    elif oldest.job_id is None and oldest.detail:
        why = f"{system.commands.submit} said: {oldest.detail}"
    else:
        why = f"{', '.join(sorted({known.state for known, _ in queued}))}, with no reason yet"
    return f"{jobs} pending in {system.name}, submitted {waited} ago ({why})"


def _blocker(run: WatchedRun, read: Read) -> str | None:
    """The unfinished input that holds it up, however far upstream."""
    for edge in run.plan.inputs.values():
        if committed(run.folder.input_manifest(edge)).exists():
            continue
        above, name = read(run.folder.input(edge)), edge.folder.rpartition("/")[0]
        if above.state == "waiting":
            return _blocker(above, read) or f"{name}, which is yet to start"
        if above.state == "pending":
            return f"{name}: {_pending([above]) or 'it is pending'}"
        return f"{name}, which {'is' if above.state == 'running' else 'has'} {above.state}"
    return None


def _launch(results: Path) -> str:
    for folder in SubmittedFolder.every(results):
        if (queued := folder.queued()) and not folder.is_running():
            name = system_named(queued[0].system).name
            return f"the controller, {name} job {queued[0].job_id}, last known to be pending"
    return "room under the launch's --jobs or --cores"
