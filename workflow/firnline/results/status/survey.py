"""The state of every key: those that the config asks for, and those that it has moved past."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from firnline.code.dependencies.record import Comparison, Dependencies
from firnline.core.errors import FirnlineError
from firnline.core.records import sources
from firnline.core.records.layout import RUNS, KeyFolder, key_folders
from firnline.core.records.models import Plan, Rivalry
from firnline.core.records.sources import SourceFile
from firnline.planning.campaign import Campaign
from firnline.planning.changes import differences
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.registry import sections, stage_of
from firnline.results.cost.amounts import Cost
from firnline.results.status.activity import Activity, State, activity_of, claimed_keys
from firnline.results.status.progress import Finish, finish_of, progress


@dataclass(frozen=True)
class KeyStatus:
    """`firnline status --json` prints these fields, with `section` under the name `stage`."""

    section: str
    name: str
    key: str
    label: dict[str, Any]
    current: bool | None
    """Whether the config asks for this key. None if a fault in the config leaves that open."""
    state: State
    cause: str | None
    system: str | None
    job_id: str | None
    job_state: str | None
    log: str | None
    folder: str
    synthetic: bool
    accepted: list[str]
    """The checks that were overruled to make it or its inputs."""
    compared_with: str | None
    differences: list[str]
    """From this key to `compared_with`."""
    generation: int | None = None
    """How many are complete."""
    generations: int | None = None
    metric: str | None = None
    best: float | None = None
    cost: Cost = field(default_factory=Cost)

    @property
    def relative(self) -> str:
        return f"{self.section}/{self.name}/{self.key}"


@dataclass(frozen=True)
class Status:
    keys: list[KeyStatus] = field(default_factory=list)
    """By section and name; the config's first, then the latest."""
    unreadable: list[str] = field(default_factory=list)
    plans: dict[str, Plan] = field(default_factory=dict)
    """By `KeyStatus.relative`, like the fields below."""
    finishes: dict[str, Finish] = field(default_factory=dict)
    rivalries: dict[str, Rivalry] = field(default_factory=dict)

    @property
    def cost(self) -> Cost:
        """Of all its keys, earlier ones too, and of training that they took over from elsewhere."""
        return Cost.total(key.cost for key in self.keys).whole


def survey(campaign: Campaign, names: tuple[str, ...] = ()) -> Status:
    """Writes nothing."""
    status, surveyor = Status(), _Surveyor(campaign)
    for section in sections():
        wanted = [planned.folder for planned in campaign.planned if planned.plan.section == section]
        by_name: dict[str, list[KeyFolder]] = {}
        for folder in dict.fromkeys([*wanted, *key_folders(campaign.results, section)]):
            if not names or folder.path.parent.name in names:
                by_name.setdefault(folder.path.parent.name, []).append(folder)
        for folders in by_name.values():
            surveyor.add(folders, status)
    return status


class _Surveyor:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._planned = {planned.folder: planned for planned in campaign.planned}
        self._present = Comparison(campaign.results, campaign.folder, variables=None)
        self._claimed = claimed_keys(campaign.results)
        self._plan = cache(lambda f: self._planned[f].plan if f in self._planned else f.plan())
        self._is_synthetic = cache(self._read_synthetic)
        self._accepted = cache(self._read_accepted)
        self._differences = cache(self._find_differences)

    def add(self, folders: list[KeyFolder], status: Status) -> None:
        """The keys of one name."""
        plans: dict[KeyFolder, Plan] = {}
        for folder in folders:
            try:
                plans[folder] = self._plan(folder)
            except (FirnlineError, OSError) as error:
                status.unreadable.append(str(error))
        current = [folder for folder in plans if folder in self._planned]
        earlier = [folder for folder in plans if folder not in self._planned]
        earlier.sort(key=lambda folder: plans[folder].created, reverse=True)
        newest = {_point(plans[folder]): folder for folder in reversed(current or earlier)}
        for folder in (*current, *earlier):
            other = newest.get(_point(plans[folder])) or current[0]
            try:
                compared = None if folder in self._planned or other == folder else other
                self._add_key(folder, compared, status)
            except (FirnlineError, OSError, ValueError) as error:
                status.unreadable.append(f"{folder.relative}: {error}")

    def _add_key(self, folder: KeyFolder, other: KeyFolder | None, status: Status) -> None:
        plan, planned = self._plan(folder), self._planned.get(folder)
        launched = (
            PlannedResult(folder, plan, folder.request()) if folder.plan_file.exists() else None
        )
        if planned and launched and launched.request.generations == planned.request.generations:
            launched = planned  # Only that number counts here, and this one knows its paths.
        activity = activity_of(folder, launched.finished) if launched else Activity()
        shown = (launched if activity.is_live else planned) or launched
        assert shown
        state, cause = self._state(shown, launched, activity)
        causes = self._differences(folder, other) if other else []
        finish = finish_of(shown) if plan.section == RUNS else None
        key = KeyStatus(
            section=plan.section,
            name=plan.name,
            key=plan.key,
            label=plan.label,
            current=True if planned else None if self._campaign.problems else False,
            state=state,
            cause=cause,
            system=activity.system,
            job_id=activity.job_id,
            job_state=activity.job_state,
            log=str(activity.log) if activity.log else None,
            folder=str(folder.path),
            synthetic=self._is_synthetic(folder),
            accepted=sorted(self._accepted(folder)),
            compared_with=other.path.name if other else None,
            differences=[f"in {place}, {cause}" if place else cause for place, cause in causes],
            cost=Cost.of(folder),
            **(progress(shown, finish) if plan.section == RUNS else {}),
        )
        status.keys.append(key)
        status.plans[key.relative] = plan
        status.rivalries[key.relative] = (planned or shown).request.rivalry
        if finish:
            status.finishes[key.relative] = finish

    def _state(
        self, shown: PlannedResult, launched: PlannedResult | None, activity: Activity
    ) -> tuple[State, str | None]:
        claimed = self._claimed.get(shown.folder.relative)
        if activity.is_live:
            unwatched = "as last recorded; no launch is following this job"
            return activity.state, None if activity.is_proven or claimed else unwatched
        if shown.finished:
            return "finished", self._stale(shown.folder)
        if not launched or launched.finished:
            return "not launched", None
        if activity.awaits(claimed):
            return "waiting", None
        if not (activity.since or activity.is_cancelled):
            return "stopped", "its job never started"
        lines = (activity.cause or "").strip().splitlines()
        is_traceback = bool(lines) and lines[0].startswith("Traceback")
        return activity.state, lines[-1 if is_traceback else 0] if lines else None

    def _stale(self, folder: KeyFolder) -> str | None:
        """Variables are left to a launch, since this may be another shell."""
        record = Dependencies.of(folder) if folder in self._planned else Dependencies()
        with suppress(PermissionError):
            for check, finding in self._present.findings(record):
                if check.name not in self._planned[folder].request.accept:
                    return finding
        return None

    def _read_accepted(self, folder: KeyFolder) -> set[str]:
        inputs = [folder.input(edge) for edge in self._plan(folder).inputs.values()]
        stored = (each for each in inputs if each.plan_file.exists())
        return set(folder.accepted()).union(*map(self._accepted, stored))

    def _read_synthetic(self, folder: KeyFolder) -> bool:
        own = stage_of(self._plan(folder)).is_synthetic(folder)
        return own or any(map(self._is_synthetic, self._inputs(folder).values()))

    def _inputs(self, folder: KeyFolder) -> dict[str, KeyFolder]:
        """Those that have a plan."""
        inputs = {name: folder.input(edge) for name, edge in self._plan(folder).inputs.items()}
        return {n: f for n, f in inputs.items() if f in self._planned or f.plan_file.exists()}

    def _find_differences(self, old: KeyFolder, new: KeyFolder) -> list[tuple[str, str]]:
        """Each cause, down to the setting or file, after the input where it lies, if in one."""
        before, after = self._plan(old), self._plan(new)
        new_inputs, explained, inherited = self._inputs(new), {}, []
        for name, was in self._inputs(old).items():
            now = new_inputs.get(name, was)
            is_renewed = was != now and was.path.parent == now.path.parent
            if is_renewed and (causes := self._differences(was, now)):
                entry = was.relative.rpartition("/")[0]
                inherited += [(place or entry, cause) for place, cause in causes]
                explained[name] = after.inputs[name]
        before = before.model_copy(update={"inputs": before.inputs | explained})
        own = differences(before, after, *self._listings(old, new))
        return [("", cause) for cause in own] + list(dict.fromkeys(inherited))

    def _listings(self, *folders: KeyFolder) -> tuple[list[SourceFile], list[SourceFile]]:
        """With the times of files that were only touched left out."""
        first, second = map(sources.read_checksums, folders)
        same = {name for name in first if first[name] == second.get(name)}
        old, new = (
            [s._replace(stamp=0) if s.name in same else s for s in _listing(folder, self._planned)]
            for folder in folders
        )
        return old, new


def _point(plan: Plan) -> str:
    return json.dumps(plan.label, sort_keys=True)


def _listing(folder: KeyFolder, planned: Mapping[KeyFolder, PlannedResult]) -> list[SourceFile]:
    return sources.read_listing(folder) if folder.plan_file.exists() else planned[folder].sources
