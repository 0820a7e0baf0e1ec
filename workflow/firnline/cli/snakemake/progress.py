"""How far a launch has come, and how long the rest may take."""

import os
import statistics
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from firnline.compute.batch.submission import SubmissionFiles
from firnline.core.records.layout import RUNS
from firnline.core.text import duration_text
from firnline.planning.planned import PlannedResult

_SHARES = 5
_SHORTEST_PAUSE = 2.0
_USUAL_PAUSE = 30.0


@dataclass
class Work:
    """One result that is due. Its steps are a run's generations; any other result is one step."""

    entry: tuple[str, str]
    steps: int
    """Those that were left when the launch began."""
    state: Literal["waiting", "pending", "running", "finished", "failed"] = "waiting"
    done: int = 0
    seconds: float = 0.0

    @property
    def pace(self) -> float | None:
        """Seconds for a step. One that is under way counts as half done."""
        if self.state == "finished":
            return self.seconds / self.steps
        return self.seconds / (self.done + 0.5) if self.state == "running" and self.done else None


def time_left(works: list[Work]) -> float | None:
    """At each entry's pace so far, or else its section's, with as many jobs at once as now."""
    paces: dict[object, list[float]] = {}
    for work in works:
        if work.pace is not None:
            for group in (work.entry, work.entry[0]):
                paces.setdefault(group, []).append(work.pace)
    usual = {group: statistics.median(found) for group, found in paces.items()}
    rests, running = [], sum(work.state == "running" for work in works)
    for work in works:
        if work.state not in ("finished", "failed"):
            if (pace := work.pace or usual.get(work.entry, usual.get(work.entry[0]))) is None:
                return None
            rests.append(max(pace * work.steps - work.seconds, pace / 10))
    return max(*rests, sum(rests) / running) if running else None


def amounts(results: Iterable[PlannedResult]) -> str:
    """As in `datasets/air, nn (20 runs)`."""
    counts = Counter(
        each.plan.name if each.plan.section == RUNS else f"{each.plan.section}/{each.plan.name}"
        for each in results
    )
    return ", ".join(name if n == 1 else f"{name} ({n:,} jobs)" for name, n in counts.items())


class Progress:
    """Times are those of `time.time()`, to be compared with a file's."""

    def __init__(self, due: list[PlannedResult], is_local: bool, now: float) -> None:
        self._is_local, self._began, self._told_at, self._told_share = is_local, now, now, 0
        self._works = {
            each.manifest: Work((each.plan.section, each.plan.name), max(_steps_left(each), 1))
            for each in due
        }
        self._started: dict[object, tuple[PlannedResult, float]] = {}
        self._ended: set[object] = set()

    def start(self, result: PlannedResult, now: float) -> None:
        if work := self._works.get(result.manifest):
            work.state = "pending"
            self._started.setdefault(result.manifest, (result, now))
            self._ended.discard(result.manifest)  # With `--retries`.

    def end(self, result: PlannedResult, now: float) -> None:
        if result.manifest in self._started:
            self._look(result, now)
            self._works[result.manifest].state = "finished" if result.finished else "failed"
            del self._started[result.manifest]
            self._ended.add(result.manifest)

    def news(self, now: float, is_watched: bool) -> str | None:
        """A line for each fifth of the jobs, and between those ever more rarely.

        So a log stays short however long the launch lasts. A terminal gets one every minute.
        """
        total, silence = len(self._works), now - self._told_at
        share = _SHARES * len(self._ended) // max(total, 1)
        pause = max(_USUAL_PAUSE, (self._told_at - self._began))
        pause = min(pause, 2 * _USUAL_PAUSE) if is_watched else pause
        is_due = silence >= (_SHORTEST_PAUSE if share > self._told_share else pause)
        if not (is_due and self._started):
            return None
        self._told_at, self._told_share = now, share
        for result, _ in self._started.values():
            self._look(result, now)
        counts = Counter(work.state for work in self._works.values())
        parts = [f"{counts['finished']:,} of {total:,} finished"]
        parts += [f"{counts[s]:,} {s}" for s in ("failed", "running", "pending") if counts[s]]
        line = f"{', '.join(parts)} after {duration_text(now - self._began)}"
        left = time_left(list(self._works.values()))
        return line if left is None else f"{line}; about {duration_text(left)} left"

    def _look(self, result: PlannedResult, now: float) -> None:
        work, since = self._works[result.manifest], self._started[result.manifest][1]
        if not self._is_local:
            if (granted := _granted_at(result)) is None:
                work.state, work.seconds = "pending", 0.0
                return
            since = max(since, granted)
        work.state, work.seconds = "running", max(now - since, 0.0)
        work.done = max(work.steps - max(_steps_left(result), 1), 0)


def _steps_left(result: PlannedResult) -> int:
    """A generation's decision is stored as it begins."""
    try:
        begun = sum(name.startswith("g") for name in os.listdir(result.folder.path / "decisions"))
    except OSError:
        begun = 0
    return (result.request.generations or 1) - max(begun - 1, 0, *result.finished_generations)


def _granted_at(result: PlannedResult) -> float | None:
    """When the batch system started the first of its jobs that are under way."""
    try:
        latest = filter(None, map(SubmissionFiles.latest, result.folder.jobs()))
        # One that a signal has ended waits again, whether it is requeued or resubmitted.
        begun = (f for f in latest if f.started_as() and (f.exit_status() or 0) <= 128)
        return min((f.start.stat().st_mtime for f in begun), default=None)
    except OSError:
        return None
