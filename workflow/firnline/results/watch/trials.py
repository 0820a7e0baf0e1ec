"""The trials of a run: what each is doing, and its curves."""

import math
from dataclasses import dataclass
from functools import cached_property

from firnline.core.records.labels import run_name
from firnline.core.records.layout import KeyFolder
from firnline.results.watch.runs import WatchedRun
from firnline.train.lineage.curve_file import Curves, Point, last_value
from firnline.train.lineage.curves import BegunCall, CurveReader
from firnline.train.lineage.ledger import failed_mark
from firnline.train.lineage.models import CallRecord

_POINTS_OF_A_CALL = 400


@dataclass(frozen=True)
class WatchedTrial:
    run: WatchedRun
    calls: list[BegunCall]
    """Its own, oldest first. A run that has not begun stands as one trial without any."""

    @property
    def name(self) -> str:
        plan = self.run.plan
        label = run_name("", plan.label).removeprefix("/")
        trial = self.calls[0].trial_id if self.calls and plan.settings.get("scheduler") else ""
        return f"{label} {trial}".strip() or plan.name

    @cached_property
    def records(self) -> list[CallRecord]:
        return [self.run.records[call.id] for call in self.calls if call.id in self.run.records]

    @cached_property
    def score(self) -> float | None:
        """Its latest. Before its first call has ended, what that has logged of the metric."""
        metric = self.run.metric or ""
        if self.records:
            healthy = [entry for entry in self.records if entry.status == "ok"]
            return healthy[-1].metrics.get(metric) if healthy else None
        files = self.calls[-1].curve_files if self.calls and metric else ()
        return last_value(self.run.folder.path / files[0], metric) if files else None

    @cached_property
    def state(self) -> str:
        run, widths = self.run, self.run.launched.widths
        if not self.calls:
            return run.state
        if len(self.records) < len(self.calls):
            mark = failed_mark(run.folder.path / self.calls[-1].log)
            return "failed" if run.state == "running" and mark.exists() else run.state
        latest = self.records[-1]
        if latest.status == "failed":
            return "failed"
        if latest.generation == len(widths) or run.plan.settings.get("fresh"):
            return "finished"
        others = sum(call.generation == latest.generation + 1 for call in run.calls)
        if others >= widths[latest.generation]:
            return "dropped"
        return "waiting" if run.is_due else "stopped"

    @property
    def exploit(self) -> str | None:
        """The latest time that it took another trial's weights."""
        for call in reversed(self.calls):
            source = self.run.records.get(call.parent_id or "")
            if source and source.trial_id != call.trial_id:
                return f"took {source.trial_id} after {source.generation}"
        return None

    def by_generation(self) -> Curves:
        curves: Curves = {}
        for entry in self.records:
            for name, value in entry.metrics.items():
                point = Point(entry.generation, math.nan if value is None else value, 0)
                curves.setdefault(name, []).append(point)
        return curves


def trials_of(run: WatchedRun) -> list[WatchedTrial]:
    calls: dict[str, list[BegunCall]] = {}
    for call in run.calls:
        calls.setdefault(call.trial_id, []).append(call)
    return [WatchedTrial(run, own) for own in calls.values()] or [WatchedTrial(run, [])]


class CurveCache:
    """Of the runs that are on the screen. A recorded call's curves are read only once."""

    def __init__(self) -> None:
        self._runs: dict[KeyFolder, tuple[CurveReader, dict[BegunCall, Curves]]] = {}

    def read(self, trials: list[WatchedTrial]) -> list[Curves]:
        runs = {trial.run.folder: trial.run for trial in trials}
        self._runs = {f: self._runs.get(f) or (CurveReader(f.path), {}) for f in runs}
        by_call = {folder: self._of_calls(run) for folder, run in runs.items()}
        found: list[Curves] = [{} for _ in trials]
        for trial, curves in zip(trials, found, strict=True):
            for call in trial.calls:
                for name, points in by_call[trial.run.folder][call].items():
                    curves.setdefault(name, []).extend(points)
        return found

    def _of_calls(self, run: WatchedRun) -> dict[BegunCall, Curves]:
        reader, kept = self._runs[run.folder]
        curves = {}
        for call in run.calls:
            curves[call] = kept[call] if call in kept else reader.read(call, _POINTS_OF_A_CALL)
            if call.id in run.records:
                kept[call] = curves[call]
        return curves
