"""All finished runs side by side: pooled over seeds, and beside their control."""

import csv
import io
import json
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from firnline.config.runs import RunSettings
from firnline.lineage import family
from firnline.lineage.scores import Score
from firnline.planning.changes import edge_text
from firnline.records.layout import KeyFolder
from firnline.records.sources import read_checksums
from firnline.report.runs import RunView
from firnline.search.scheduler import TUNING, Scheduler, has_decay
from firnline.status.survey import KeyStatus
from firnline.storage.checksums import digest
from firnline.text import label_text

_SEEDS = ("seed", "params.seed")
_SCHEDULING = ("scheduler", *TUNING, "variant", "population", "survivors")


@dataclass(frozen=True)
class Contest:
    """Scores are ranked against each other only within one of these."""

    metric: str | None
    mode: str | None
    data: str
    synthetic: bool


@dataclass(frozen=True)
class ScoredRun:
    """What the leaderboard keeps of a run, so that ten thousand fit in memory."""

    status: KeyStatus
    contest: Contest
    scheduler: Scheduler
    seed: Any
    population: int
    generations: int
    calls: int
    exploits: int
    winner: str
    best: Score | None
    test: Score | None
    experiment: str
    """Equal for runs that differ in nothing but their seed."""
    problem: str
    """Equal for runs that also differ in their name, and in how they spend their calls."""

    @classmethod
    def of(cls, run: RunView) -> "ScoredRun":
        plan, best = run.plan, run.best
        settings = {name: value for name, value in plan.settings.items() if name != "seed"}
        seed = plan.settings.get("seed")
        # Not by the label: a run that was launched alone, and joined a grid later, stores none.
        if isinstance(own := settings.get("params", {}).get("seed"), int | float | str):
            settings["params"] = settings["params"] | {"seed": None}
            seed = f"{seed}/{own}" if seed else own
        inputs = read_checksums(KeyFolder(run.folder))
        made_from = [edge_text(edge) for edge in plan.inputs.values()]
        given = [plan.code.fingerprints, made_from, inputs, plan.version, run.generations]
        unscheduled = {k: v for k, v in settings.items() if k not in _SCHEDULING}
        if not has_decay(RunSettings.of(plan)):
            unscheduled.pop("decay_over", None)
        data = [plan.inputs["windows"].folder] if "windows" in plan.inputs else []
        data += [f"inputs {digest(inputs)[:6]}"] if inputs else []
        return cls(
            status=run.status,
            contest=Contest(
                best.metric if best else None, run.mode, ", ".join(data), run.status.synthetic
            ),
            scheduler=run.scheduler,
            seed=seed,
            population=run.population,
            calls=len(run.checkpoints),
            generations=run.generations,
            exploits=len(family.exploits(run.by_id)),
            winner=run.ancestry[-1].id,
            best=best,
            test=run.test,
            experiment=digest([given, settings, plan.name, run.status.current]),
            problem=digest([given, unscheduled, len(run.checkpoints)]),
        )


@dataclass(frozen=True)
class Spread:
    mean: float | None
    std: float | None
    """The sample standard deviation, which one run does not have."""

    @classmethod
    def of(cls, scores: Iterable[Score | None]) -> "Spread":
        return cls.of_values(score.value if score else None for score in scores)

    @classmethod
    def of_values(cls, numbers: Iterable[float | None]) -> "Spread":
        given = list(numbers)
        values = [value for value in given if value is not None]
        if len(values) < len(given):  # A mean of the runs that went well would flatter.
            return cls(None, None)
        return cls(statistics.mean(values), statistics.stdev(values) if len(values) > 1 else None)


@dataclass(frozen=True)
class Group:
    """Runs that differ in nothing but their seed."""

    runs: list[ScoredRun]
    control: "Group | None" = None
    """The same space and as many calls, without exploits or selection."""

    @property
    def first(self) -> ScoredRun:
        return self.runs[0]

    @property
    def title(self) -> str:
        status = self.first.status
        label = label_text({k: v for k, v in status.label.items() if k not in _SEEDS})
        earlier = f"(earlier: {status.key[:6]})" * (status.current is False)
        return " ".join(filter(None, [status.name, label, earlier]))

    @property
    def best(self) -> Spread:
        return Spread.of(scored.best for scored in self.runs)

    @property
    def test(self) -> Spread:
        return Spread.of(scored.test for scored in self.runs)

    @property
    def gain(self) -> float | None:
        """How much better than the control. Negative if it is worse."""
        own, control = self.best.mean, self.control.best.mean if self.control else None
        if own is None or control is None:
            return None
        return own - control if self.first.contest.mode == "max" else control - own


Leaderboard = dict[Contest, list[Group]]


def rank(runs: Iterable[ScoredRun]) -> Leaderboard:
    """Best first, by the sweep's own metric: to choose by the test score would spoil it."""
    pooled: dict[tuple[Contest, str], list[ScoredRun]] = {}
    for scored in runs:
        pooled.setdefault((scored.contest, scored.experiment), []).append(scored)
    groups = [Group(each) for each in pooled.values()]
    controls: dict[str, list[Group]] = {}
    for group in groups:
        if group.first.scheduler.is_control:
            controls.setdefault(group.first.problem, []).append(group)
    board: Leaderboard = {}
    for group in groups:
        if group.first.scheduler.is_population and not group.first.scheduler.is_control:
            group = replace(group, control=_control(group, controls.get(group.first.problem, [])))
        board.setdefault(group.first.contest, []).append(group)
    for contest, rivals in board.items():
        if contest.mode:
            sign = -1 if contest.mode == "max" else 1
            rivals.sort(key=lambda group: (group.best.mean is None, sign * (group.best.mean or 0)))
    return board


def with_ranks(groups: list[Group]) -> Iterator[tuple[int | None, Group]]:
    """Equal scores share a rank: PBT ties with its control whenever no exploit paid off."""
    ranks: dict[float | None, int] = {}
    for place, group in enumerate(groups, 1):
        yield ranks.setdefault(group.best.mean, place) if group.first.contest.mode else None, group


def _control(group: Group, candidates: list[Group]) -> Group | None:
    """On the same seeds, where it has them all: those runs share their starting points."""
    seeds = {scored.seed for scored in group.runs}

    def closeness(control: Group) -> tuple[int, bool, bool]:
        own, other = group.first.status, control.first.status
        shared = len(seeds & {scored.seed for scored in control.runs})
        return shared, own.current == other.current, own.name == other.name

    if not candidates:
        return None
    control = max(candidates, key=closeness)
    paired = [scored for scored in control.runs if scored.seed in seeds]
    return Group(paired) if len(paired) == len(seeds) else control


def as_csv(board: Leaderboard) -> bytes:
    """A row per run. The columns from `rank` on are its group's."""
    file = io.StringIO()
    writer = csv.DictWriter(file, COLUMNS)
    writer.writeheader()
    for groups in board.values():
        for place, group in with_ranks(groups):
            shared = _group_columns(group, place)
            for scored in group.runs:
                row = _run_columns(scored) | shared
                writer.writerow({name: _cell(value) for name, value in row.items()})
    return file.getvalue().encode(errors="backslashreplace")


COLUMNS = (
    *("run", "sweep", "label", "current", "data", "synthetic", "scheduler", "seed", "population"),
    *("generations", "exploits", "winner", "metric", "mode", "best", "baselines"),
    *("test_metric", "test", "test_baselines"),
    *("rank", "seeds", "mean", "std", "test_mean", "test_std"),
    *("control_seeds", "control_mean", "control_std", "gain_over_control", "calls"),
)


def _run_columns(scored: ScoredRun) -> dict[str, Any]:
    status, contest, best, test = scored.status, scored.contest, scored.best, scored.test
    copied = ("seed", "population", "generations", "calls", "exploits", "winner")
    return {
        "run": f"{status.name}/{status.key}",
        "sweep": status.name,
        "label": status.label,
        "current": status.current,
        "scheduler": scored.scheduler.name,
        **vars(contest),
        **{name: getattr(scored, name) for name in copied},
        "best": best and best.value,
        "baselines": best and best.baselines,
        "test_metric": test and test.metric,
        "test": test and test.value,
        "test_baselines": test and test.baselines,
    }


def _group_columns(group: Group, place: int | None) -> dict[str, Any]:
    best, test, control = group.best, group.test, group.control
    return {
        "rank": place,
        "seeds": len(group.runs),
        **vars(best),
        "test_mean": test.mean,
        "test_std": test.std,
        "control_seeds": control and len(control.runs),
        "control_mean": control and control.best.mean,
        "control_std": control and control.best.std,
        "gain_over_control": group.gain,
    }


def _cell(value: Any) -> Any:
    if isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False) if value else ""
    # A spreadsheet would run such text as a formula.
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
