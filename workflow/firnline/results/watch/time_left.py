"""How long a sweep may still take, at its pace so far and with as many jobs at once as now."""

import statistics
import time
from datetime import datetime

from firnline.compute.jobs.spending import covered_seconds
from firnline.results.watch.runs import WatchedRun


def time_left(runs: list[WatchedRun]) -> float | None:
    """In seconds. None until a call has ended, and while nothing runs."""
    paces = {run.folder: pace for run in runs if (pace := _pace(run))}
    running = sum(run.state == "running" for run in runs)
    if not (paces and running):
        return None
    usual, rests = statistics.median(paces.values()), []
    for run in (run for run in runs if run.is_due):
        pace = paces.get(run.folder, usual)
        rest = pace * (sum(run.launched.widths) - len(run.records))
        if run.state == "running":
            ends = (_seconds(entry.start) + entry.seconds for entry in run.records.values())
            rest -= time.time() - max([_seconds(run.activity.since), *ends])
        rests.append(max(rest, pace / 10))
    return max(*rests, sum(rests) / running)


def wall_time_left(runs: list[WatchedRun]) -> float | None:
    """Until the batch system ends the last of the running jobs."""
    ends = [
        _seconds(run.activity.since) + 60 * minutes
        for run in runs
        if run.state == "running" and run.activity.job_id
        if (minutes := run.launched.request.minutes)
    ]
    return max(ends) - time.time() if ends and max(ends) > time.time() else None


def _pace(run: WatchedRun) -> float | None:
    """Seconds on the clock for each call. Calls overlap, and pauses between jobs do not count."""
    spans = [(_seconds(e.start), _seconds(e.start) + e.seconds) for e in run.records.values()]
    return covered_seconds(spans) / len(spans) if spans else None


def _seconds(when: str) -> float:
    return datetime.fromisoformat(when).timestamp() if when else time.time()
