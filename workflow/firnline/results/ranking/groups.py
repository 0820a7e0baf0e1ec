"""A setting: the runs that differ in nothing but their seed, or another pooled axis."""

import math
import statistics
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from firnline.core.records.labels import run_name
from firnline.results.cost.amounts import Cost
from firnline.results.ranking.runs import ScoredRun
from firnline.train.choice.axes import FOLD, FOLDS, is_seed
from firnline.train.choice.best import mean_of
from firnline.train.lineage.scores import Score


@dataclass(frozen=True)
class Spread:
    mean: float | None
    std: float | None
    """The sample standard deviation, which one run does not have."""

    @classmethod
    def of(cls, numbers: Iterable[float | None]) -> Self:
        given = list(numbers)
        if (mean := mean_of(given)) is None:
            return cls(None, None)
        values = [value for value in given if value is not None]
        return cls(mean, deviation(values) if len(values) > 1 else None)

    @property
    def digits(self) -> int:
        """The significant digits of the mean, which is never rounded by more than its spread."""
        if not (self.mean and self.std):
            return 4
        needed = math.floor(math.log10(abs(self.mean))) - math.floor(math.log10(self.std)) + 1
        return min(max(needed, 4), 8)

    @property
    def text(self) -> str:
        mean = "-" if self.mean is None else f"{self.mean:.{self.digits}g}"
        return mean + ("" if self.std is None else f" ± {self.std:.2g}")


@dataclass(frozen=True)
class Margin:
    """How much better one setting is than another. Negative if it is worse."""

    value: float
    over: "Group"
    caveat: str | None
    """Such as `rests on one seed`."""


@dataclass(frozen=True)
class Difference:
    """A case's score minus the first case's, with a 95% interval if there are several pairs."""

    value: float
    low: float | None
    high: float | None
    first: "Group"

    @property
    def text(self) -> str:
        interval = "" if self.low is None else f" [{self.low:+.3g}, {self.high:+.3g}]"
        return f"{self.value:+.3g}{interval}"


@dataclass
class Group:
    runs: list[ScoredRun]
    """The best first, and those without a score last."""
    rank: int | None = None
    """Equal scores share one. None without a score, or without a `mode`."""
    gain: Margin | None = None
    """Of a search over its control: the same space and as many calls, without any selection."""
    is_control: bool = False
    notes: list[str] = field(default_factory=list)
    """What a reader must know before trusting its score or its gain, each as a sentence."""
    coverage: str | None = None
    """A note that it has fewer or other runs than the rivals that it is shown with."""
    difference: Difference | None = None
    test_difference: Difference | None = None

    @property
    def all_notes(self) -> list[str]:
        return [*self.notes, self.coverage] if self.coverage else self.notes

    @property
    def first(self) -> ScoredRun:
        return self.runs[0]

    @property
    def is_earlier(self) -> bool:
        return self.first.status.current is False

    @property
    def label(self) -> dict[str, Any]:
        """Without the pooled axes."""
        return self.first.entrant.shared.label

    @property
    def name(self) -> str:
        """As in `nn/lr=0.01`."""
        return run_name(self.first.status.name, self.label)

    @property
    def title(self) -> str:
        return self.name + self._age

    @property
    def sweep(self) -> str:
        return self.first.status.name + self._age

    @property
    def _age(self) -> str:
        return f" (earlier: {self.first.status.key[:6]})" if self.is_earlier else ""

    @cached_property
    def pooled_axes(self) -> list[str]:
        """Those on which its runs differ."""
        first, *others = (run.entrant.repeat for run in self.runs)
        return [axis for axis in first if any(o.get(axis) != first[axis] for o in others)]

    @cached_property
    def noun(self) -> str:
        """What one of its runs is called: a seed, a fold or a run."""
        axes = self.pooled_axes
        if all(map(is_seed, axes)):
            return "seed"
        return "fold" if all(a == FOLD or FOLDS.fullmatch(a.lower()) for a in axes) else "run"

    @property
    def extent(self) -> str:
        """What its score rests on, such as `5 folds`."""
        count = len(self.finished)
        return "one run" if count == 1 else f"{count} {self.noun}s"

    @property
    def search(self) -> str:
        """A random search is called the control only if it is one."""
        scheduler = self.first.scheduler
        return "random" if scheduler.is_control and not self.is_control else scheduler.title

    @property
    def finished(self) -> list[ScoredRun]:
        return [run for run in self.runs if run.finish]

    @property
    def failed(self) -> list[ScoredRun]:
        return [run for run in self.runs if run.has_failed]

    @property
    def cost(self) -> Cost:
        """With training that was taken over, so that settings can be compared by it."""
        return Cost.total(run.cost for run in self.runs).whole

    @property
    def is_complete(self) -> bool:
        return all(run.finish for run in self.runs)

    @property
    def shortfall(self) -> str:
        """Such as `2 failed, 1 running`. Empty if it is complete."""
        states = Counter(run.status.state for run in self.runs if not run.finish)
        return ", ".join(f"{count} {state}" for state, count in states.items())

    @cached_property
    def best(self) -> Spread:
        """Of the runs that have finished."""
        return Spread.of(run.value for run in self.finished)

    @property
    def test(self) -> Spread:
        return Spread.of(run.test.value if run.test else None for run in self.finished)

    @cached_property
    def tests(self) -> dict[str, Spread]:
        """Each metric of the evaluation."""
        names = dict.fromkeys(name for run in self.finished for name in run.tests)
        return {name: Spread.of(run.tests.get(name) for run in self.finished) for name in names}

    @property
    def baselines(self) -> dict[str, float | None]:
        return _mean_baselines([run.best for run in self.finished])

    @property
    def test_baselines(self) -> dict[str, float | None]:
        return _mean_baselines([run.test for run in self.finished])

    @cached_property
    def values(self) -> dict[str, Any]:
        """Those of `ScoredRun.values` that its runs share. A search's winners seldom share all."""
        first, *others = (run.values for run in self.finished or self.runs)
        shared = {n: v for n, v in first.items() if all(o.get(n) == v for o in others)}
        return {name: value for name, value in shared.items() if not self.first.entrant.pools(name)}

    def pairs_with(self, other: "Group") -> list[tuple[ScoredRun, ScoredRun]]:
        """The finished runs that have the same seed and fold."""
        ours, theirs = self._by_seed_and_fold, other._by_seed_and_fold
        return [(run, theirs[place]) for place, run in ours.items() if place in theirs]

    @property
    def _by_seed_and_fold(self) -> dict[str, ScoredRun]:
        """Only seeds that vary count: a baseline may also have a fixed `random_state`."""
        seeds = sorted(filter(is_seed, self.pooled_axes))
        return {
            repr([run.fold, *(run.entrant.repeat.get(axis) for axis in seeds)]): run
            for run in self.finished
        }


def margin(own: Group, other: Group) -> Margin | None:
    if own.best.mean is None or other.best.mean is None:
        return None
    value = finite(own.best.mean - other.best.mean)
    value = value if own.first.task.mode == "max" else 0 - value
    if own.first.earlier_search not in (None, other.first.earlier_search):
        return Margin(value, other, "rests on the calls of an earlier search too")
    if min(len(own.finished), len(other.finished)) == 1:
        return Margin(value, other, "rests on one seed")
    if value and own.best.std == other.best.std == 0:
        return Margin(value, other, "rests on seeds that all scored alike")
    return Margin(
        value, other, "lies within the noise" if abs(value) <= _noise(own, other) else None
    )


def _noise(own: Group, other: Group) -> float:
    """Half of a 95% interval for the difference, which is paired if they have the same runs.

    A few seeds can agree by chance, so it is never less than the unpaired standard error. That
    does not hold for folds, whose scores spread because some are harder.
    """
    pairs = own.pairs_with(other)
    error = math.hypot(*((g.best.std or 0) / math.sqrt(len(g.finished)) for g in (own, other)))
    factor = t_factor(min(len(own.finished), len(other.finished)))
    if len(pairs) < max(len(own.finished), len(other.finished), 2):
        return factor * error
    differences = [(a.fold, finite((a.value or 0.0) - (b.value or 0.0))) for a, b in pairs]
    paired = half_interval(independent(differences))
    has_folds = len({run.fold for run in own.finished}) > 1
    return paired if has_folds else max(paired, error)


def independent(differences: list[tuple[str, float]]) -> list[float]:
    """Of pairs of runs, each with its fold.

    The seeds of one fold share its data, so with several folds each fold counts once.
    """
    by_fold: dict[str, list[float]] = {}
    for fold, difference in differences:
        by_fold.setdefault(fold, []).append(difference)
    folds = list(by_fold.values())
    return [statistics.mean(fold) for fold in folds] if len(folds) > 1 else folds[0]


def half_interval(values: list[float]) -> float:
    """Of the 95% t-interval for their mean."""
    return t_factor(len(values)) * (deviation(values) / math.sqrt(len(values)))


def t_factor(count: int) -> float:
    """How many standard errors make half of a 95% interval for the mean of so many values."""
    from scipy.special import stdtrit

    return float(stdtrit(count - 1, 0.975))


def finite(value: float) -> float:
    """Two diverged scores can lie further apart than a float reaches, and JSON has no infinity."""
    return min(max(value, -sys.float_info.max), sys.float_info.max)


def deviation(values: list[float]) -> float:
    try:
        return statistics.stdev(values)
    except OverflowError:
        return sys.float_info.max


def _mean_baselines(scores: list[Score | None]) -> dict[str, float | None]:
    names = scores[0].baselines if scores and scores[0] else ()
    return {
        name: Spread.of(score.baselines.get(name) if score else None for score in scores).mean
        for name in names
    }
