"""The state of every key: those that the config asks for, and those that it has moved past."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from firnline.errors import FirnlineError
from firnline.lineage import family
from firnline.lineage.ledger import Ledger
from firnline.lineage.run import load_run
from firnline.lineage.scores import best_score
from firnline.planning.changes import differences
from firnline.planning.claims import live_claims
from firnline.planning.task import Task
from firnline.records import sources
from firnline.records.files import read_json
from firnline.records.layout import KeyFolder, committed, key_folders
from firnline.records.models import STAGES, Plan, Stage
from firnline.records.sources import SourceFile
from firnline.upkeep.activity import Activity, State, activity_of
from firnline.upkeep.wishes import Wishes


@dataclass(frozen=True)
class KeyStatus:
    """`firnline status --json` prints these fields."""

    stage: Stage
    name: str
    key: str
    label: dict[str, Any]
    current: bool | None
    """Whether the config asks for this key. None if a fault in the config leaves that open."""
    state: State
    cause: str | None
    lsf_id: str | None
    lsf_state: str | None
    log: str | None
    folder: str
    synthetic: bool
    compared_with: str | None
    differences: list[str]
    """From this key to `compared_with`."""
    generation: int | None = None
    """How many are complete."""
    generations: int | None = None
    metric: str | None = None
    best: float | None = None

    @property
    def relative(self) -> str:
        return f"{self.stage}/{self.name}/{self.key}"


@dataclass(frozen=True)
class Status:
    keys: list[KeyStatus] = field(default_factory=list)
    """By stage and name; the config's first, then the latest."""
    unreadable: list[str] = field(default_factory=list)


def survey(wishes: Wishes, names: tuple[str, ...] = ()) -> Status:
    """Writes nothing."""
    status, surveyor = Status(), _Surveyor(wishes)
    for stage in STAGES:
        wanted = [task.folder for task in wishes.tasks if task.plan.stage == stage]
        by_name: dict[str, list[KeyFolder]] = {}
        for folder in dict.fromkeys([*wanted, *key_folders(wishes.results, stage)]):
            if not names or folder.path.parent.name in names:
                by_name.setdefault(folder.path.parent.name, []).append(folder)
        for folders in by_name.values():
            surveyor.add(folders, status)
    return status


class _Surveyor:
    def __init__(self, wishes: Wishes) -> None:
        self._wishes = wishes
        self._tasks = {task.folder: task for task in wishes.tasks}
        self._claimed: dict[str, str] = {}
        for claim, _ in sorted(live_claims(wishes.results), key=lambda pair: pair[0].start):
            self._claimed |= dict.fromkeys(claim.keys, claim.start)
        self._plan = cache(lambda f: self._tasks[f].plan if f in self._tasks else f.plan())
        self._is_synthetic = cache(self._read_synthetic)
        self._differences = cache(self._find_differences)

    def add(self, folders: list[KeyFolder], status: Status) -> None:
        """The keys of one name."""
        plans: dict[KeyFolder, Plan] = {}
        for folder in folders:
            try:
                plans[folder] = self._plan(folder)
            except (FirnlineError, OSError) as error:
                status.unreadable.append(str(error))
        current = [folder for folder in plans if folder in self._tasks]
        earlier = [folder for folder in plans if folder not in self._tasks]
        earlier.sort(key=lambda folder: plans[folder].created, reverse=True)
        newest = {_point(plans[folder]): folder for folder in reversed(current or earlier)}
        for folder in (*current, *earlier):
            other = newest.get(_point(plans[folder])) or current[0]
            try:
                compared = None if folder in self._tasks or other == folder else other
                status.keys.append(self._status(folder, compared))
            except (FirnlineError, OSError, ValueError) as error:
                status.unreadable.append(f"{folder.relative}: {error}")

    def _status(self, folder: KeyFolder, other: KeyFolder | None) -> KeyStatus:
        plan, task = self._plan(folder), self._tasks.get(folder)
        launched = Task(folder, plan, folder.request()) if folder.plan_file.exists() else None
        activity = activity_of(folder, launched.finished) if launched else Activity()
        is_live = activity.state in ("running", "pending")
        shown = (launched if is_live else task) or launched
        assert shown
        state, cause = self._state(shown, launched, activity)
        return KeyStatus(
            stage=plan.stage,
            name=plan.name,
            key=plan.key,
            label=plan.label,
            current=True if task else None if self._wishes.problems else False,
            state=state,
            cause=cause,
            lsf_id=activity.lsf_id,
            lsf_state=activity.lsf_state,
            log=str(activity.log) if activity.log else None,
            folder=str(folder.path),
            synthetic=self._is_synthetic(folder),
            compared_with=other.path.name if other else None,
            differences=self._differences(folder, other) if other else [],
            **(_progress(shown) if plan.stage == "sweeps" else {}),
        )

    def _state(
        self, shown: Task, launched: Task | None, activity: Activity
    ) -> tuple[State, str | None]:
        claimed = self._claimed.get(shown.folder.relative)
        if activity.state in ("running", "pending"):
            unwatched = "as last recorded; no launch is following this job"
            return activity.state, None if activity.is_proven or claimed else unwatched
        if shown.finished:
            return "finished", None
        if not launched or launched.finished:
            return "not launched", None
        if claimed and claimed > activity.since:
            return "waiting", None
        if not activity.since:
            return "stopped", "its job never started"
        lines = (activity.cause or "").strip().splitlines()
        is_traceback = bool(lines) and lines[0].startswith("Traceback")
        return activity.state, lines[-1 if is_traceback else 0] if lines else None

    def _read_synthetic(self, folder: KeyFolder) -> bool:
        if folder.relative.startswith("windows/") and committed(folder.tracked()).exists():
            return bool(read_json(committed(folder.tracked())).get("synthetic"))
        if (header := folder.path / "data.zarr" / "zarr.json").exists():
            return bool(read_json(header)["attributes"].get("synthetic"))
        above = self._above(folder)
        return bool(above and self._is_synthetic(above))

    def _above(self, folder: KeyFolder) -> KeyFolder | None:
        upstream = self._plan(folder).upstream
        above = KeyFolder(folder.results / upstream) if upstream else None
        return above if above and (above in self._tasks or above.plan_file.exists()) else None

    def _find_differences(self, old: KeyFolder, new: KeyFolder) -> list[str]:
        """Down to the setting or file, also where that lies upstream."""
        before, after = self._plan(old), self._plan(new)
        old_above, new_above = self._above(old), self._above(new)
        inherited = []
        if old_above and new_above and old_above.path.parent == new_above.path.parent:
            name = old_above.relative.rpartition("/")[0]
            causes = self._differences(old_above, new_above) if old_above != new_above else []
            inherited = [c if c.startswith("in datasets/") else f"in {name}, {c}" for c in causes]
        if inherited:
            before = before.model_copy(update={"upstream": after.upstream})
        return differences(before, after, *self._listings(old, new)) + inherited

    def _listings(self, *folders: KeyFolder) -> tuple[list[SourceFile], list[SourceFile]]:
        """With the times of files that were only touched left out."""
        first, second = map(sources.read_checksums, folders)
        same = {name for name in first if first[name] == second.get(name)}
        old, new = (
            [s._replace(stamp=0) if s.name in same else s for s in _listing(folder, self._tasks)]
            for folder in folders
        )
        return old, new


def _point(plan: Plan) -> str:
    return json.dumps(plan.label, sort_keys=True)


def _listing(folder: KeyFolder, tasks: Mapping[KeyFolder, Task]) -> list[SourceFile]:
    return sources.read_listing(folder) if folder.plan_file.exists() else tasks[folder].sources


def _progress(task: Task) -> dict[str, Any]:
    settings, asked = task.plan.settings, task.request.generations
    metric, best = settings.get("metric"), None
    if task.finished:
        score = best_score(load_run(task.tracked))
        metric, best, complete = score and score.metric, score and score.value, asked
    else:
        entries = Ledger(task.folder.path).entries(asked)
        complete = len(entries) // (settings.get("population") or 1)
        if metric and any(entry.status == "ok" for entry in entries):
            best = family.winner(entries, metric, settings.get("mode")).metrics[metric]
    return {"generation": complete, "generations": asked, "metric": metric, "best": best}
