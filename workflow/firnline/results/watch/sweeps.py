"""Which sweeps are shown, and what is said of each."""

import json
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS, KeyFolder, key_folders
from firnline.core.text import duration_text
from firnline.planning.stages.stage import Contest
from firnline.results.status.activity import State
from firnline.results.watch.leaders import leaders
from firnline.results.watch.runs import RunReader, WatchedRun, claimed_on_disk
from firnline.results.watch.time_left import time_left, wall_time_left
from firnline.results.watch.trials import WatchedTrial, trials_of
from firnline.results.watch.waits import waits
from firnline.train.choice.best import best_first
from firnline.train.choice.contests import contests

_STATES: tuple[State, ...] = ("running", "pending", "waiting", "finished", "failed", "stopped")


@dataclass(frozen=True)
class WatchedSweep:
    name: str
    metric: str | None
    progress: str
    leaders: list[str]
    notes: list[str]
    """What pends and why, and what has failed."""
    trials: list[WatchedTrial]
    """Those at work first, and among them the best."""


@dataclass(frozen=True)
class Look:
    sweeps: list[WatchedSweep] = field(default_factory=list)
    is_running: bool = False
    unreadable: list[str] = field(default_factory=list)


class Watcher:
    def __init__(self, results: Path, chosen: Callable[[KeyFolder], bool] | None = None) -> None:
        """The `chosen` runs are shown whatever their state. By default, the running sweeps are."""
        self._results, self._chosen = results, chosen
        self._reader = RunReader()
        self._contests: dict[str, tuple[object, list[Contest]]] = {}
        self._seen_running: set[str] = set()

    def look(self) -> Look:
        claimed = claimed_on_disk(self._results)
        read = cache(lambda folder: self._reader.read(folder, claimed.get(folder.relative)))
        by_name: dict[str, list[WatchedRun]] = {}
        unreadable = []
        for folder in filter(self._chosen, key_folders(self._results, RUNS)):
            try:
                run = read(folder)
                by_name.setdefault(folder.path.parent.name, []).append(run)
            except (FirnlineError, OSError) as error:
                unreadable.append(f"{folder.relative}: {error}")
        running = [name for name, runs in by_name.items() if any(run.is_due for run in runs)]
        self._seen_running.update(running)
        shown = [n for n in by_name if self._chosen or n in (running or self._seen_running)]
        if by_name and not shown:
            shown = [max(by_name, key=lambda name: max(r.launched.stamp for r in by_name[name]))]
        shown.sort(key=lambda name: min(_STATES.index(run.state) for run in by_name[name]))
        sweeps = []
        for name in shown:
            runs = _present(_readable(by_name[name], unreadable), claimed)
            try:
                sweeps += [self._sweep(name, runs, partial(waits, runs, read))] if runs else []
            except (FirnlineError, OSError) as error:
                unreadable.append(f"{RUNS}/{name}: {error}")
        return Look(sweeps, bool(running), unreadable)

    def _sweep(
        self, name: str, runs: list[WatchedRun], waiting: Callable[[], Iterator[str]]
    ) -> WatchedSweep:
        trials = sorted((trial for run in runs for trial in trials_of(run)), key=_order)
        return WatchedSweep(
            name=name,
            metric=runs[-1].metric,
            progress="  ".join(filter(None, [_counts(runs), _time(runs)])),
            leaders=list(leaders(runs, self._contests_of(name, runs), trials)),
            notes=[*waiting(), *_troubles(runs)],
            trials=trials,
        )

    def _contests_of(self, name: str, runs: list[WatchedRun]) -> list[Contest]:
        stamps = [(run.folder, run.launched.stamp) for run in runs]
        if name not in self._contests or self._contests[name][0] != stamps:
            is_ranked = all(run.metric and (run.mode or len(runs) == 1) for run in runs)
            found = contests([(r.plan, r.launched.request) for r in runs]) if is_ranked else []
            self._contests[name] = stamps, found
        return self._contests[name][1]


def _readable(runs: list[WatchedRun], unreadable: list[str]) -> list[WatchedRun]:
    found = []
    for run in runs:
        try:
            _ = run.records
            found.append(run)
        except (FirnlineError, OSError) as error:
            unreadable.append(f"{run.folder.relative}: {error}")
    return found


def _present(runs: list[WatchedRun], claimed: dict[str, str]) -> list[WatchedRun]:
    """Without those that the config has moved past, unless they are still at work."""
    runs = sorted(runs, key=lambda run: run.plan.created)
    wanted = {run.folder for run in runs if run.folder.relative in claimed}
    if not wanted:
        latest = {json.dumps(run.plan.label, sort_keys=True): run.folder for run in runs}
        wanted = set(latest.values())
    return [run for run in runs if run.is_due or run.folder in wanted]


def _order(trial: WatchedTrial) -> tuple[object, ...]:
    is_at_work = trial.run.state == "running" and trial.state in ("running", "waiting")
    return not is_at_work, *best_first(trial.score, trial.run.mode), not trial.calls


def _counts(runs: list[WatchedRun]) -> str:
    if len(runs) > 1:
        counts = Counter(run.state for run in runs)
        states = ", ".join(f"{counts[state]:,} {state}" for state in _STATES if counts[state])
        return f"{len(runs):,} runs: {states}"
    [run] = runs
    parts, widths = [str(run.state)], run.launched.widths
    if run.activity.job_id and run.is_due:
        parts.append(f"job {run.activity.job_id}")
    if sum(widths) > 1:
        begun = max((call.generation for call in run.calls), default=0)
        parts.append(f"generation {begun}/{len(widths)}")
        parts.append(f"{len(run.records):,} of {sum(widths):,} calls done")
    return ", ".join(parts)


def _time(runs: list[WatchedRun]) -> str | None:
    if not any(run.is_due for run in runs):
        return None
    if (left := time_left(runs)) is not None:
        return f"about {duration_text(left)} left"
    if (left := wall_time_left(runs)) is not None:
        return f"{duration_text(left)} of wall time left"
    return "time left not known yet"


def _troubles(runs: list[WatchedRun]) -> Iterator[str]:
    if failed := [run for run in runs if run.state == "failed"]:
        name = f"{failed[0].plan.name}/{failed[0].plan.key}"
        more = f" and {len(failed) - 1:,} more" if failed[1:] else ""
        yield f"{name}{more} failed. See `firnline logs {name}`"
    unproven = (run for run in runs if not run.activity.is_proven)
    if any(run.state == "running" for run in unproven):
        yield "A job was last recorded as running, and shows no sign of life yet or any more"
