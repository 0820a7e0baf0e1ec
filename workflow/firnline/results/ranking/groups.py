"""A setting: the runs that differ in nothing but their seed."""

import math
import statistics
import sys
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from firnline.core.records.labels import run_name
from firnline.core.text import brief
from firnline.results.ranking.runs import ScoredRun, is_seed
from firnline.train.lineage.scores import Score


@dataclass(frozen=True)
class Spread:
    mean: float | None
    std: float | None
    """The sample standard deviation, which one run does not have."""

    @classmethod
    def of(cls, numbers: Iterable[float | None]) -> Self:
        given = list(numbers)
        values = [value for value in given if value is not None]
        if not values or len(values) < len(given):  # One NaN leaves the group without a mean.
            return cls(None, None)
        return cls(statistics.mean(values), _deviation(values) if len(values) > 1 else None)

    @property
    def text(self) -> str:
        if not (self.mean and self.std):
            return brief(self.mean) + ("" if self.std is None else f" ± {self.std:.2g}")
        # The mean is never rounded by more than its spread.
        digits = math.floor(math.log10(abs(self.mean))) - math.floor(math.log10(self.std)) + 1
        return f"{self.mean:.{min(max(digits, 4), 8)}g} ± {self.std:.2g}"


@dataclass(frozen=True)
class Margin:
    """How much better one setting is than another. Negative if it is worse."""

    value: float
    over: "Group"
    caveat: str | None
    """Such as `rests on one seed`."""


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

    @property
    def first(self) -> ScoredRun:
        return self.runs[0]

    @property
    def is_earlier(self) -> bool:
        return self.first.status.current is False

    @property
    def name(self) -> str:
        """Its label without the seed, as in `nn/lr=0.01`."""
        status = self.first.status
        return run_name(status.name, {k: v for k, v in status.label.items() if not is_seed(k)})

    @property
    def title(self) -> str:
        return self.name + (f" (earlier: {self.first.status.key[:6]})" if self.is_earlier else "")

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
        return {name: value for name, value in shared.items() if not is_seed(name)}


def margin(own: Group, other: Group) -> Margin | None:
    if own.best.mean is None or other.best.mean is None:
        return None
    value = finite(own.best.mean - other.best.mean)
    value = value if own.first.task.mode == "max" else 0 - value
    if min(len(own.finished), len(other.finished)) == 1:
        return Margin(value, other, "rests on one seed")
    if value and own.best.std == other.best.std == 0:
        return Margin(value, other, "rests on seeds that all scored alike")
    return Margin(
        value, other, "lies within the noise" if abs(value) <= _noise(own, other) else None
    )


def _noise(own: Group, other: Group) -> float:
    """Half of a 95% interval for the difference, which is paired if they have the same seeds.

    A few pairs can agree by chance, so it is never less than the unpaired standard error.
    """
    from scipy.special import stdtrit

    first, second = ({r.seed: r.value or 0.0 for r in group.finished} for group in (own, other))
    error = math.hypot(*((g.best.std or 0) / math.sqrt(len(g.finished)) for g in (own, other)))
    factor = float(stdtrit(min(len(own.finished), len(other.finished)) - 1, 0.975))
    if first.keys() != second.keys() or len(first) < 2:
        return factor * error
    differences = [finite(first[seed] - second[seed]) for seed in first]
    paired = _deviation(differences) / math.sqrt(len(first))
    return max(factor * paired, error)


def finite(value: float) -> float:
    """Two diverged scores can lie further apart than a float reaches, and JSON has no infinity."""
    return min(max(value, -sys.float_info.max), sys.float_info.max)


def _deviation(values: list[float]) -> float:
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
