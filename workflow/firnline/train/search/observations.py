"""What PB2 learns from: how much each call improved on the checkpoint that it started from."""

import math
import random
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from firnline.train.lineage import family
from firnline.train.lineage.models import Checkpoint
from firnline.train.search.space import Dimension, Point, Space
from firnline.train.settings.runs import RunSettings

# What a generation's evidence is still worth one generation later.
_DISCOUNT = 0.9


@dataclass(frozen=True)
class Observation:
    checkpoint: Checkpoint
    point: Point
    before: float | None
    """The parent's score; None in generation 1."""
    after: float | None
    """None if the call failed."""

    @property
    def gain(self) -> float:
        """Only for ranking. It is halved, since a difference of huge scores would overflow."""
        return -math.inf if self.after is None else self.after / 2 - (self.before or 0.0) / 2


def observe(settings: RunSettings, space: Space, past: Sequence[Checkpoint]) -> list[Observation]:
    scores = {
        c.id: family.score(c, settings.metric, settings.mode) for c in past if c.status == "ok"
    }
    return [
        Observation(c, space.point(c), scores.get(c.parent_id or ""), scores.get(c.id))
        for c in past
    ]


def bandit_choice(dimension: Dimension, seen: Sequence[Observation], rng: random.Random) -> Any:
    """Pick an unordered choice by discounted Thompson sampling.

    Each call is compared with the calls of its generation that used another choice, and wins
    against those that gained less or failed. Only that order counts, because gains shrink as
    training goes on.
    """
    wins, losses = ([1.0] * len(dimension.values) for _ in range(2))
    newest = seen[-1].checkpoint.generation
    for generation, group in groupby(seen, lambda each: each.checkpoint.generation):
        calls = [(dimension.index(each.point[dimension.name]), each.gain) for each in group]
        weight = _DISCOUNT ** (newest - generation)
        for arm, gain in calls:
            if duels := [(gain > g) + (gain == g) / 2 for a, g in calls if a != arm]:
                wins[arm] += weight * statistics.fmean(duels)
                losses[arm] += weight * (1 - statistics.fmean(duels))
    draws = [rng.betavariate(won, lost) for won, lost in zip(wins, losses, strict=True)]
    return dimension.values[draws.index(max(draws))]
