"""The checkpoints that forecast: a winner alone, or the members of an ensemble."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import MAIN, KeyFolder, committed
from firnline.core.records.models import Edge, Plan
from firnline.planning.stages.registry import stage_of
from firnline.planning.stages.stage import Planning
from firnline.train.choice.axes import Axes, is_seed
from firnline.train.lineage import family
from firnline.train.lineage.ledger import pruned_mark
from firnline.train.lineage.models import Checkpoint
from firnline.train.lineage.run import Run, load_run


@dataclass(frozen=True)
class Member:
    run: Run
    checkpoint: Checkpoint

    @property
    def model(self) -> str:
        """Its run's folder, relative to results/."""
        return KeyFolder(self.run.folder).relative

    @property
    def is_pruned(self) -> bool:
        return pruned_mark(self.run.folder / (self.checkpoint.path or "")).exists()


def ensemble_of(runs: list[Run], size: int) -> list[Member]:
    """From the runs of one setting, best first: their winners, then their runners-up, and so on.

    Scores of different folds do not compare, so the folds take turns too.
    """
    turns: list[tuple[tuple[int, int], Member]] = []
    seen: Counter[str] = Counter()
    for run in runs:
        repeat = Axes().repeat(KeyFolder(run.folder).plan())
        fold = str({axis: value for axis, value in repeat.items() if not is_seed(axis)})
        seen[fold] += 1
        settings = run.lineage.settings
        best = family.best_of_each_trial(
            run.lineage.checkpoints, settings.get("metric"), settings.get("mode")
        )
        turns += [((place, seen[fold]), Member(run, each)) for place, each in enumerate(best)]
    members = [member for _, member in sorted(turns, key=lambda turn: turn[0])]
    if len(members) < size:
        raise FirnlineError(_too_few(runs[0].lineage.name, len(members), size))
    for count, member in enumerate(members[:size]):
        if member.is_pruned:
            raise FirnlineError(
                f"`keep: best` removed the weights of {member.checkpoint.id} in {member.model} "
                f"before an ensemble asked for them. Use `ensemble: {max(count, 1)}`, or rename "
                "that sweep so that it trains anew and keeps them."
            )
    return members[:size]


def shortage(size: int, planning: Planning) -> str | None:
    """What a launch can already tell against an ensemble of this size."""
    pools, plans = planning.input_pools("model"), planning.input_plans("model")
    if not plans:
        return None

    def lineage(edge: Edge) -> Path:
        return committed(KeyFolder(planning.results / edge.folder).manifest(MAIN, edge.generations))

    by_folder = {f"{plan.section}/{plan.name}/{plan.key}": plan for plan in plans}
    most = max(sum(_most_trials(by_folder[edge.folder], edge) for edge in pool) for pool in pools)
    if most < size:
        return _too_few(plans[0].name, most, size)
    if all(lineage(edge).exists() for pool in pools for edge in pool):
        try:
            best = stage_of(plans[0]).choose(pools, planning.results)
            ensemble_of([load_run(lineage(edge)) for edge in best], size)
        except FirnlineError as error:
            return str(error)
    return None


def _most_trials(plan: Plan, edge: Edge) -> int:
    rounds = edge.generations if plan.settings.get("fresh") else 1
    return int(plan.settings.get("population", 1)) * (rounds or 1)


def _too_few(sweep: str, count: int, size: int) -> str:
    return (
        f"an ensemble of {size} needs as many distinct trials, seeds or folds of one setting, and "
        f"'{sweep}' has {count}. Trials that failed, or whose checkpoints are copies of another's, "
        f"do not count. Use `ensemble: {count}`, or give that sweep more seeds or trials."
    )
