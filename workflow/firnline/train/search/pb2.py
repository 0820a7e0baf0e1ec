"""PB2's new settings: those from which a model of the past calls hopes for the most.

The method follows Parker-Holder et al. 2020 (arXiv 2002.02518). A few dozen calls cannot map a
whole space, so here the model chooses only among steps from the donor's settings. Ray's own model
takes scores to be free of noise, and never hears of failures.
"""

import random
from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Literal

import numpy as np
from scipy.special import ndtri
from threadpoolctl import ThreadpoolController

from firnline.train.search.gaussian_process import GaussianProcess
from firnline.train.search.observations import Observation, bandit_choice
from firnline.train.search.space import Dimension, Point

MEMORY = 256
"""The latest calls that the model learns from."""

_CANDIDATES = 96
_CANDIDATES_IN_ALL = 8192
_STEP = 0.15
_LENGTH = 0.25
_TREND = 1.0
_RISK_LENGTH = 0.15
_EXPLORATION = 0.3
_EDGE_PENALTY = 6
_TOLERATED_RISK = 0.15
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")
_THREADS = ThreadpoolController()


def propose(
    dimensions: Sequence[Dimension],
    seen: Sequence[Observation],
    donors: Sequence[Observation],
    seed: int,
) -> list[Point]:
    """New settings for each trial that takes the weights of one of `donors`."""
    ordered = [d for d in dimensions if d.ordered]
    unordered = [d for d in dimensions if not d.ordered]
    with _THREADS.limit(limits=1):
        units = _modelled(ordered, unordered, seen, donors, seed) if ordered else [[]] * len(donors)
    rng = random.Random(seed)
    return [
        {d.name: d.from_unit(float(unit)) for d, unit in zip(ordered, row, strict=True)}
        | {d.name: bandit_choice(d, seen, rng) for d in unordered}
        for row in units
    ]


def _modelled(
    ordered: list[Dimension],
    unordered: list[Dimension],
    seen: Sequence[Observation],
    donors: Sequence[Observation],
    seed: int,
) -> list[list[float]]:
    rng, generation = np.random.default_rng(seed), seen[-1].checkpoint.generation + 1
    count = int(np.clip(_CANDIDATES_IN_ALL // len(donors), 16, _CANDIDATES))
    gains, risks = _gain_model(ordered, unordered, seen[-MEMORY:]), _risk_model(ordered, seen)
    chosen = []
    for donor in _units(ordered, donors):
        candidates = _steps_from(donor, ordered, count, rng)
        if risks:
            risk = risks.mean(_at(0, candidates))
            candidates = candidates[risk <= max(_TOLERATED_RISK, np.quantile(risk, 0.2))]
        x = _at(generation, candidates)
        expected = _prior(candidates, generation - 1) + gains.mean(x)
        best = np.argmax(expected + _EXPLORATION * gains.deviation(x))
        gains.add_pending(x[best])
        chosen.append(candidates[best].tolist())
    return chosen


def _gain_model(
    ordered: list[Dimension], unordered: list[Dimension], calls: Sequence[Observation]
) -> GaussianProcess:
    """Of how far calls do better than `_prior` expects.

    A score owes much to the call's source, and a gain is easiest from a poor one. So both count.
    """
    by_score = ndtri(_standing(calls, lambda each: each.after))
    gains = (by_score + ndtri(_standing(calls, lambda each: each.gain))) / 2
    # What the unordered choices explain is not owed to these settings.
    choices = [[d.index(each.point[d.name]) for each in calls] for d in unordered]
    arms = [np.equal(arm, taken) for taken in choices for arm in sorted(set(taken))]
    causes = np.column_stack([np.ones(len(calls)), *arms])
    gains -= causes @ np.linalg.lstsq(causes, gains)[0]
    units, generations = _units(ordered, calls), [each.checkpoint.generation for each in calls]
    surprises = gains - _prior(units, generations[-1])
    return GaussianProcess(_at(generations, units), surprises, _LENGTH, _TREND)


def _risk_model(ordered: list[Dimension], seen: Sequence[Observation]) -> GaussianProcess | None:
    """Of the chance that a call fails. A setting that failed will fail again, so it has no time."""
    failed = [each for each in seen if each.after is None][-MEMORY // 2 :]
    if not failed:
        return None
    calls = failed + [each for each in seen if each.after is not None][-MEMORY // 2 :]
    has_failed = np.array([float(each.after is None) for each in calls])
    return GaussianProcess(_at(0, _units(ordered, calls)), has_failed, _RISK_LENGTH)


def _prior(units: np.ndarray, generations_seen: int) -> np.ndarray:
    """People put their bounds around what works, so a value near one has to prove itself.

    Without this, the model follows chance trends into the corners of the space. It fades as
    the evidence grows, or it would hold back settings whose best values move.
    """
    return -_EDGE_PENALTY / generations_seen * ((units - 0.5) ** 2).sum(axis=1)


def _units(ordered: list[Dimension], calls: Sequence[Observation]) -> np.ndarray:
    return np.array([[d.to_unit(each.point[d.name]) for d in ordered] for each in calls])


def _at(generation: int | list[int], units: np.ndarray) -> np.ndarray:
    return np.insert(units, 0, generation, axis=1)


def _standing(
    calls: Sequence[Observation], score: Callable[[Observation], float | None]
) -> np.ndarray:
    """Each call's rank in its generation, from 0 to 1, with failures last.

    Gains shrink as training goes on, and one diverged call would dwarf all the others.
    """
    shares = []
    for _, group in groupby(calls, lambda each: each.checkpoint.generation):
        scores = [-np.inf if (value := score(each)) is None else value for each in group]
        below, up_to = (np.searchsorted(np.sort(scores), scores, side) for side in _SIDES)
        shares.append((below + up_to) / 2 / len(scores))
    return np.concatenate(shares)


def _steps_from(
    donor: np.ndarray, ordered: list[Dimension], count: int, rng: np.random.Generator
) -> np.ndarray:
    """A step past a bound is mirrored there. Clipped steps would pile up on the bounds."""
    units = donor + rng.normal(0, _STEP, (count, len(ordered)))
    units = 1 - np.abs(1 - units % 2)
    for column, d in enumerate(ordered):
        if d.kind in ("int", "choice"):
            units[:, column] = [d.to_unit(d.from_unit(unit)) for unit in units[:, column]]
    return units
