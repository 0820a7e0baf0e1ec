"""PB2's new settings: those from which a model of the past calls hopes for the most.

The method is that of Parker-Holder et al. 2020 (arXiv 2002.02518). Ray's own model takes scores
to be free of noise, and never hears of failures.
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

_CANDIDATES = 1024
_NEARBY = 0.15
_DARING = 0.5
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
    def units(calls: Sequence[Observation]) -> np.ndarray:
        return np.array([[d.to_unit(each.point[d.name]) for d in ordered] for each in calls])

    now = seen[-1].checkpoint.generation
    candidates = _candidates(ordered, units(donors), np.random.default_rng(seed))
    if failed := [each for each in seen if each.after is None][-MEMORY // 2 :]:
        calls = failed + [each for each in seen if each.after is not None][-MEMORY // 2 :]
        # A setting that failed once will fail again, so this model does not forget.
        timeless = np.insert(units(calls), 0, 0, axis=1)
        risks = GaussianProcess(timeless, np.array([float(c.after is None) for c in calls]))
        risk = risks.mean(np.insert(candidates, 0, 0, axis=1))
        candidates = candidates[risk <= max(_TOLERATED_RISK, np.quantile(risk, 0.2))]

    recent = seen[-MEMORY:]
    before = _standing(recent, lambda each: each.before)
    after = ndtri(_standing(recent, lambda each: each.after))
    # What the source's standing and the unordered choices explain is not owed to these settings.
    choices = [[d.index(each.point[d.name]) for each in recent] for d in unordered]
    arms = [np.equal(arm, taken) for taken in choices for arm in sorted(set(taken))]
    causes = np.column_stack([np.ones(len(recent)), ndtri(before), *arms])
    gains = after - causes @ np.linalg.lstsq(causes, after)[0]

    generations = [each.checkpoint.generation for each in recent]
    model = GaussianProcess(np.column_stack([generations, before, units(recent)]), gains)
    # Every donor is among the best of its generation.
    context = np.tile([now + 1, before.max()], (len(candidates), 1))
    chosen = model.most_promising(np.column_stack([context, candidates]), len(donors), _DARING)
    return candidates[chosen].tolist()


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


def _candidates(
    ordered: list[Dimension], donors: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Half from anywhere, and half from near the donors, which matters in many dimensions."""
    shape = (_CANDIDATES // 2, len(ordered))
    near = donors[rng.integers(len(donors), size=shape[0])] + rng.normal(0, _NEARBY, shape)
    units = np.vstack([rng.random(shape), np.clip(near, 0, 1)])
    for column, d in enumerate(ordered):
        if d.kind in ("int", "choice"):
            units[:, column] = [d.to_unit(d.from_unit(unit)) for unit in units[:, column]]
    return units
