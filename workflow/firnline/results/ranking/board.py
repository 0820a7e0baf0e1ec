"""All runs side by side, in a table for each task."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from firnline.core.records.labels import run_name
from firnline.core.records.layout import RUNS
from firnline.core.text import brief
from firnline.planning.changes import changes_since
from firnline.results.cost.amounts import Cost
from firnline.results.ranking.baselines import own_scores, without
from firnline.results.ranking.controls import pair_with_controls
from firnline.results.ranking.coverage import note_coverage
from firnline.results.ranking.criterion import Criterion
from firnline.results.ranking.differences import pair_with_first_case
from firnline.results.ranking.groups import Group, Margin, margin
from firnline.results.ranking.packages import note_packages, split_into_settings
from firnline.results.ranking.runs import ScoredRun
from firnline.results.ranking.tasks import Task, Tasks
from firnline.results.status.progress import Finish
from firnline.results.status.survey import Status
from firnline.train.choice.axes import is_seed
from firnline.train.choice.best import best_first
from firnline.train.settings.sweeps import BUILT_IN


@dataclass(frozen=True)
class Table:
    task: Task
    groups: list[Group]
    """Best first, by the sweep's own metric: to choose by the test score would spoil it.

    A setting with unfinished runs comes after the complete ones. Those with failures come last,
    by the share that failed.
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
        """The data, target, unit, axes and baselines, as far as they are known."""
        own = (self.task.metric or "").removeprefix("val_")
        tests = [name.removeprefix("test_").removeprefix("val_") for name in self.test_metrics]
        units = {run.unit for group in self.groups for run in group.runs}
        pooled = (axis.removeprefix("variant.") for axis in self._pooled_axes)
        is_named = len(self.test_columns) > 1 or tests == [own]
        found = {
            "data": " and ".join(self._sources),
            "unit": units.pop() if len(units) == 1 else "",
            "task": ", ".join(self.task.axes),
            "average over": ", ".join(pooled),
            "test": "" if is_named else ", ".join(self.test_metrics),
            "baselines": _ranges(group.baselines for group in self.groups),
            "test baselines": _ranges(group.test_baselines for group in self.groups),
        }
        return self.task.facts | {name: text for name, text in found.items() if text}

    @property
    def notes(self) -> list[str]:
        """Those that concern the whole table."""
        task = self.task
        notes = [
            f"These runs chose their own `{name}`, so the easiest won. Give each value a run, "
            "with `variant: each` or a `grid:`."
            for name in task.mixed
        ]
        if task.metric and not task.mode and len(self.groups) > 1:
            notes.append(
                f"Without a `mode:` these have no order. `firnline results --min {task.metric}` or "
                "`--max` ranks them."
            )
        if len(self._sources) > 1 and not task.has_dataset:
            notes.append(
                "These cases read different data or run different programs. Firnline cannot see "
                "their targets, and takes them to be the same."
            )
        asked = (group.first for group in self.groups if not group.is_earlier)
        for name, dropped in {run.plan.name: run.dropped_samples for run in asked}.items():
            if dropped:
                notes.append(
                    f"The config drops {len(dropped):,} draw(s) of {name}, which might have won: "
                    f"sample={', '.join(map(str, dropped))}."
                )
        is_steady = {group.best.std for group in self.groups} - {None} == {0}
        if is_steady and any(map(is_seed, self._pooled_axes)):
            notes.append("No score changes with the seed. Does the trainer use it?")
        resumed = [g.first for g in self.groups if "init_from" in g.first.plan.inputs]
        if 0 < len(resumed) < len(self.groups):
            names = ", ".join(dict.fromkeys(run.plan.name for run in resumed))
            notes.append(
                f"Runs with `init_from` began with trained weights, unlike the rest: {names}."
            )
        if len(self.test_metrics) > 1:
            notes.append(f"The test scores are of unlike metrics: {', '.join(self.test_metrics)}.")
        trainers = {g.first.plan.settings.get("trainer") for g in self.groups}
        if "forecast" in trainers and (task.metric or "").endswith("_rmse"):
            if task.has_several_units:
                notes.append("The units differ, so `forecast` scores in standard deviations.")
            if len(trainers) > 1:
                notes.append("`forecast` undoes the transform before it scores. Do the others?")
        return notes

    @cached_property
    def test_metrics(self) -> list[str]:
        tests = (group.first.test for group in self.groups)
        return list(dict.fromkeys(test.metric for test in tests if test))

    @cached_property
    def test_columns(self) -> dict[str, str]:
        """A heading for each test metric, apart from the baselines that `heading` gives."""
        names = dict.fromkeys(self.test_metrics)
        for group in self.groups:
            test = group.first.test
            baselines = {f"{test.metric}_{name}" for name in test.baselines} if test else set()
            names |= dict.fromkeys(name for name in group.tests if name not in baselines)
        return {name: name if name.startswith("test") else f"test {name}" for name in names}

    @cached_property
    def noun(self) -> str:
        """What one run of a setting is called."""
        nouns = {group.noun for group in self.groups if len(group.runs) > 1} or {"seed"}
        return nouns.pop() if len(nouns) == 1 else "run"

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
        return list(names)

    @cached_property
    def _sources(self) -> list[str]:
        """Cases may have several."""
        return sorted({group.first.own_task.facts["data"] for group in self.groups})

    @cached_property
    def _pooled_axes(self) -> list[str]:
        return sorted({axis for group in self.groups for axis in group.pooled_axes})

    @property
    def _contenders(self) -> list[Group]:
        ranked = [group for group in self.groups if group.rank]
        is_asked = any(not group.is_earlier for group in self.groups)
        return [group for group in ranked if not (is_asked and group.is_earlier)]


@dataclass(frozen=True)
class Ranking:
    tables: list[Table]
    cost: Cost
    """Of the whole campaign."""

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
        groups = (replace(group, coverage=None) for group in self.groups if is_wanted(group))
        return Ranking(_in_tables(groups), self.cost)


def rank(status: Status, results: Path, by: Criterion | None = None) -> Ranking:
    """`status` is a survey of the whole campaign, since a control may be any sweep."""
    status = by.applied(status) if by else status
    tasks = Tasks(status, results)
    runs: dict[Task, list[ScoredRun]] = {}
    keys = [key for key in status.keys if key.section == RUNS]
    names = {key.relative: run_name(key.name, key.label) for key in keys if key.current}
    counts = Counter(names.values())
    for key in keys:
        task, own_task = tasks.of(key)
        run = ScoredRun(
            results=results,
            status=key,
            entrant=tasks.entrants[key.relative],
            task=task,
            own_task=own_task,
            apart=tasks.apart.get(key.relative),
            unit=tasks.unit(key),
            inputs=tasks.inputs(key),
            finish=status.finishes.get(key.relative),
            dropped_samples=status.rivalries[key.relative].drop_samples or [],
            has_own_label=key.relative in names and counts[names[key.relative]] == 1,
        )
        runs.setdefault(run.task, []).append(run)
    pooled: dict[tuple[Task, str, bool | None], list[ScoredRun]] = {}
    for run in (run for rivals in runs.values() for run in _with_true_baselines(rivals)):
        pooled.setdefault((run.task, run.experiment, run.status.current), []).append(run)
    by_task: dict[Task, list[Group]] = {}
    groups = []
    for (task, experiment, current), seeds in pooled.items():
        dropped = pooled.get((task, experiment, False), []) if current else []
        parts = (part for launch in _without_repeats(seeds) for part in split_into_settings(launch))
        for group in map(_group, parts):
            groups.append(group)
            by_task.setdefault(task, []).append(group)
            if failed := sum(run.has_failed for run in dropped):
                note = f"It failed on {failed} more seed(s), which the config has dropped."
                group.notes.append(note)
    for table in by_task.values():
        note_packages(table)
        pair_with_first_case(table)
    # An earlier key that never finished is left out while the config still has its sweep.
    asked = {group.first.status.name for group in groups if not group.is_earlier}
    groups = [
        g for g in groups if g.finished or not (g.is_earlier and g.first.status.name in asked)
    ]
    pair_with_controls(groups)
    return Ranking(_in_tables(groups), status.cost)


def _without_repeats(runs: list[ScoredRun]) -> list[list[ScoredRun]]:
    """A fold counts once, though its earlier keys may differ only in what it was made from."""
    parts: list[dict[str, ScoredRun]] = []
    for run in runs:
        part = next((each for each in parts if run.repeat not in each), None)
        if part is None:
            parts.append(part := {})
        part[run.repeat] = run
    return [list(part.values()) for part in parts]


def _with_true_baselines(runs: list[ScoredRun]) -> list[ScoredRun]:
    """All that a built-in trainer names like a baseline is one."""
    scored = [
        (repr([run.plan.code.fingerprints, run.finish.winner.variant, run.repeat]), run.finish)
        for run in runs
        if run.finish and run.plan.settings.get("trainer") not in BUILT_IN
    ]
    best = own_scores((data, each.best.baselines) for data, each in scored if each.best)
    test = own_scores((data, each.test.baselines) for data, each in scored if each.test)

    def sifted(finish: Finish) -> Finish:
        return replace(finish, best=without(best, finish.best), test=without(test, finish.test))

    return [replace(r, finish=sifted(r.finish)) if r.finish and (best or test) else r for r in runs]


def _group(runs: list[ScoredRun]) -> Group:
    """Lineages of another length than is asked for count only while all its seeds have one."""
    lengths = {run.finish.generations if run.finish else None for run in runs}
    asked, notes = runs[0].status.generations, []
    if accepted := sorted({name for run in runs for name in run.status.accepted}):
        notes.append(f"It rests on overruled checks. Accepted: {', '.join(accepted)}.")
    if len(lengths) > 1 or any(run.has_failed for run in runs):
        runs = [replace(r, finish=None) if r.generations != asked else r for r in runs]
    elif (length := runs[0].generations) != asked:
        notes.append(f"Its score is that after {length} generation(s); {asked} are asked for.")
    if changes := changes_since(runs[0].plan):
        notes.append(f"It is the work of an earlier Firnline. Since then: {'; '.join(changes)}.")
    metric = runs[0].task.metric
    if metric and (blank := sum(bool(run.finish) and run.value is None for run in runs)):
        notes.append(f"It has no score: {blank} of {len(runs)} run(s) gave no finite {metric}.")
    return Group(sorted(runs, key=lambda run: best_first(run.value, run.task.mode)), notes=notes)


def _in_tables(groups: Iterable[Group]) -> list[Table]:
    by_task: dict[Task, list[Group]] = {}
    for group in groups:
        by_task.setdefault(group.first.task, []).append(group)
    for task, rivals in by_task.items():
        rivals.sort(key=_standing)
        ranks: dict[tuple[float, ...], int] = {}
        for place, group in enumerate(rivals, 1):
            is_ranked = task.mode and group.best.mean is not None
            group.rank = ranks.setdefault(_standing(group), place) if is_ranked else None
        note_coverage(rivals)
    tables = [Table(task, rivals) for task, rivals in by_task.items()]
    return sorted(tables, key=lambda table: all(g.is_earlier for g in table.groups))


def _standing(group: Group) -> tuple[float, ...]:
    has_none, score = best_first(group.best.mean, group.first.task.mode)
    failed = len(group.failed) / len(group.runs)
    return has_none, failed, not group.is_complete, score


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
