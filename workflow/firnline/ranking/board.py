"""All runs side by side, in a table for each task."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from firnline.ranking.controls import pair_with_controls
from firnline.ranking.criterion import Criterion
from firnline.ranking.groups import Group, Margin, margin
from firnline.ranking.runs import ScoredRun, is_seed
from firnline.ranking.tasks import Task, Tasks
from firnline.records.labels import run_name
from firnline.records.layout import RUNS
from firnline.status.survey import Status
from firnline.text import brief


@dataclass(frozen=True)
class Table:
    task: Task
    groups: list[Group]
    """Best first, by the sweep's own metric: to choose by the test score would spoil it.

    A setting with unfinished runs comes after the complete ones, and one with failures after that.
    """

    @property
    def leader(self) -> Group | None:
        """The best setting that the config asks for or, if it asks for none, the best of all."""
        return next(iter(self._contenders), None)

    @property
    def lead(self) -> Margin | None:
        """Of the leader over the next setting."""
        return margin(*self._contenders[:2]) if len(self._contenders) > 1 else None

    @property
    def heading(self) -> dict[str, str]:
        """The data, target, unit and baselines, as far as they are known."""
        found = {
            "baselines": _ranges(group.baselines for group in self.groups),
            "test baselines": _ranges(group.test_baselines for group in self.groups),
        }
        return self.task.facts | {name: text for name, text in found.items() if text}

    @property
    def notes(self) -> list[str]:
        """Those that concern the whole table."""
        task = self.task
        notes = [
            f"These runs chose their own `{name}`, so the easiest won. Use `variant: each`."
            for name in task.mixed
        ]
        if task.metric and not task.mode and len(self.groups) > 1:
            notes.append(
                f"Without a `mode:` these have no order. `firnline results --min {task.metric}` or "
                "`--max` ranks them."
            )
        return notes

    @cached_property
    def columns(self) -> list[str]:
        """The names among `Group.values` that tell one sweep's settings apart."""
        first: dict[str, Group] = {}
        names: dict[str, None] = {}
        for group in self.groups:
            status = group.first.status
            other = first.setdefault(status.name, group)
            for name, value in group.values.items():
                is_in_label = name in status.label or name.removeprefix("variant.") in status.label
                if is_in_label or other.values.get(name, value) != value:
                    names[name] = None
        return [name for name in names if not is_seed(name)]

    @property
    def _contenders(self) -> list[Group]:
        ranked = [group for group in self.groups if group.rank]
        is_asked = any(not group.is_earlier for group in self.groups)
        return [group for group in ranked if not (is_asked and group.is_earlier)]


@dataclass(frozen=True)
class Ranking:
    tables: list[Table]

    @property
    def groups(self) -> Iterator[Group]:
        return (group for table in self.tables for group in table.groups)

    @property
    def runs(self) -> Iterator[ScoredRun]:
        return (run for group in self.groups for run in group.runs)

    @property
    def failures(self) -> list[ScoredRun]:
        """Of the config's runs. Each `status` has the `cause` and the `log`."""
        return [run for run in self.runs if run.has_failed and run.status.current is not False]

    def only(self, is_wanted: Callable[[Group], bool]) -> "Ranking":
        """These settings, ranked among themselves. Each keeps its gain and its notes."""
        return _in_tables(replace(group) for group in self.groups if is_wanted(group))


def rank(status: Status, results: Path, by: Criterion | None = None) -> Ranking:
    """`status` is a survey of the whole campaign, since a control may be any sweep."""
    status = by.applied(status) if by else status
    tasks = Tasks(status, results)
    pooled: dict[tuple[Task, str, bool | None], list[ScoredRun]] = {}
    keys = [key for key in status.keys if key.stage == RUNS]
    names = {key.relative: run_name(key.name, key.label) for key in keys if key.current}
    counts = Counter(names.values())
    for key in keys:
        plan, finish = status.plans[key.relative], status.finishes.get(key.relative)
        has_own_label = key.relative in names and counts[names[key.relative]] == 1
        run = ScoredRun(results, key, plan, tasks.of(key), tasks.inputs(key), finish, has_own_label)
        pooled.setdefault((run.task, run.experiment, key.current), []).append(run)
    groups = [_group(runs) for runs in pooled.values()]
    for (task, experiment, current), group in zip(pooled, groups, strict=True):
        dropped = pooled.get((task, experiment, False), []) if current else []
        if failed := sum(run.has_failed for run in dropped):
            group.notes.append(f"It failed on {failed} more seed(s), which the config has dropped.")
    # An earlier key that never finished is history once its sweep has been put right.
    asked = {group.first.status.name for group in groups if not group.is_earlier}
    groups = [
        g for g in groups if g.finished or not (g.is_earlier and g.first.status.name in asked)
    ]
    pair_with_controls(groups)
    return _in_tables(groups)


def _group(runs: list[ScoredRun]) -> Group:
    """Lineages of another length than is asked for count only while all its seeds have one."""
    lengths = {run.finish.generations if run.finish else None for run in runs}
    asked, notes = runs[0].status.generations, []
    if len(lengths) > 1 or any(run.has_failed for run in runs):
        runs = [replace(r, finish=None) if r.generations != asked else r for r in runs]
    elif (length := runs[0].generations) != asked:
        notes.append(f"Its score is that after {length} generation(s); {asked} are asked for.")
    if len({tuple(run.plan.corrections) for run in runs}) > 1:
        notes.append("Its seeds were begun by different releases of Firnline, which train unalike.")
    sign = _sign(runs[0].task)
    return Group(sorted(runs, key=lambda r: (r.value is None, sign * (r.value or 0))), notes=notes)


def _in_tables(groups: Iterable[Group]) -> Ranking:
    by_task: dict[Task, list[Group]] = {}
    for group in groups:
        by_task.setdefault(group.first.task, []).append(group)
    for task, rivals in by_task.items():
        rivals.sort(key=_standing)
        ranks: dict[tuple[bool, bool, bool, float], int] = {}
        for place, group in enumerate(rivals, 1):
            is_ranked = task.mode and group.best.mean is not None
            group.rank = ranks.setdefault(_standing(group), place) if is_ranked else None
    tables = [Table(task, rivals) for task, rivals in by_task.items()]
    return Ranking(sorted(tables, key=lambda table: all(g.is_earlier for g in table.groups)))


def _standing(group: Group) -> tuple[bool, bool, bool, float]:
    score = _sign(group.first.task) * (group.best.mean or 0)
    return group.best.mean is None, bool(group.failed), not group.is_complete, score


def _sign(task: Task) -> int:
    return {"min": 1, "max": -1}.get(task.mode or "", 0)


def _ranges(baselines: Iterable[dict[str, float | None]]) -> str:
    """A baseline may depend on a setting, as a linear one does on the windows' length."""
    values: dict[str, list[float]] = {}
    for name, value in (pair for each in baselines for pair in each.items()):
        if value is not None:
            values.setdefault(name, []).append(value)
    return ", ".join(
        f"{name} {' to '.join(dict.fromkeys([brief(min(found)), brief(max(found))]))}"
        for name, found in values.items()
    )
