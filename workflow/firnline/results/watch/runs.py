"""How each run stands. What cannot have changed is not read again at the next look."""

import os
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from firnline.compute.batch.submitted import SubmittedFolder
from firnline.core.locking import guard
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Plan, Request
from firnline.planning.claims import Claim
from firnline.results.status.activity import Activity, State, activity_of
from firnline.train.lineage import family
from firnline.train.lineage.curves import BegunCall, begun_calls
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import CallRecord
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.runs import RunSettings


@dataclass(frozen=True)
class Launched:
    """A key as its latest launch asked for it."""

    folder: KeyFolder
    request: Request
    stamp: int
    """Of the request's file."""

    @cached_property
    def plan(self) -> Plan:
        return self.folder.plan()

    @cached_property
    def manifest(self) -> Path:
        return committed(self.folder.manifest(generations=self.request.generations))

    @cached_property
    def widths(self) -> list[int]:
        """How many calls each generation has."""
        if not self.plan.settings.get("scheduler"):
            return [1]
        settings, generations = RunSettings.of(self.plan), self.request.generations or 1
        scheduler = scheduler_of(settings)
        return [scheduler.width(settings, each) for each in range(1, generations + 1)]


@dataclass(frozen=True)
class WatchedRun:
    launched: Launched
    state: State
    activity: Activity

    @property
    def folder(self) -> KeyFolder:
        return self.launched.folder

    @property
    def plan(self) -> Plan:
        return self.launched.plan

    @property
    def is_due(self) -> bool:
        return self.state in ("running", "pending", "waiting")

    @property
    def metric(self) -> str | None:
        return self.plan.settings.get("metric")

    @property
    def mode(self) -> str | None:
        return self.plan.settings.get("mode")

    @cached_property
    def records(self) -> dict[str, CallRecord]:
        entries = Ledger(self.folder.path).entries(len(self.launched.widths))
        return {entry.id: entry for entry in entries}

    @cached_property
    def calls(self) -> list[BegunCall]:
        calls = begun_calls(self.folder.path, self.records)
        return [call for call in calls if call.generation <= len(self.launched.widths)]

    @cached_property
    def best(self) -> CallRecord | None:
        scored = [e for e in self.records.values() if e.metrics.get(self.metric or "") is not None]
        if not any(entry.status == "ok" for entry in scored):
            return None
        return family.winner(scored, self.metric, self.mode)


class RunReader:
    def __init__(self) -> None:
        self._last: dict[KeyFolder, WatchedRun] = {}

    def read(self, folder: KeyFolder, claimed: str | None) -> WatchedRun:
        """`claimed` is when the latest live launch that wants it began. Any key will do."""
        last, stamp = self._last.get(folder), os.stat(folder.request_file).st_mtime_ns
        if last and last.launched.stamp == stamp:
            launched = last.launched
        else:
            launched, last = Launched(folder, folder.request(), stamp), None
        if launched.manifest.exists():
            run = WatchedRun(launched, "finished", Activity())
        else:
            activity = activity_of(folder, finished=False)
            is_awaited = not activity.is_live and activity.awaits(claimed)
            run = WatchedRun(launched, "waiting" if is_awaited else activity.state, activity)
        if run != last or run.state == "running":
            self._last[folder] = run
        return self._last[folder]


def claimed_on_disk(results: Path) -> dict[str, str]:
    """For each key that a live launch wants, when the latest such launch began.

    The controller of `firnline submit` counts as live while its files say that it is queued.
    """
    claims = []
    for file in results.glob("launches/*.json"):
        with suppress(FileNotFoundError):  # That launch has just ended.
            if guard.holder(file.with_suffix(".guard")):
                claims.append(Claim.read(file))
    for folder in SubmittedFolder.every(results):
        if folder.queued():
            launch = folder.read()
            claims.append(Claim(start=launch.start, keys=[each.folder for each in launch.wanted]))
    claims.sort(key=lambda claim: claim.start)
    return {key: claim.start for claim in claims for key in claim.keys}
