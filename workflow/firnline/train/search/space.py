"""A run's search space: its searched params and the axes of its window variants."""

import copy
import math
import random
from dataclasses import dataclass
from typing import Any

from firnline.core.checksums import digest
from firnline.core.config.params import (
    DECAYS,
    RANGES,
    by_any_name,
    decay_of,
    fixed_value,
    is_number,
    is_searched,
    leaves,
    starting_values,
    with_values,
)
from firnline.train.lineage.models import Assignment
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.variants import SHAPE_FORECAST, variant_axes

Point = dict[str, Any]
"""A value for each dimension, by name."""


def derive_seed(*parts: object) -> int:
    """A seed that depends on `parts` alone, and that every library accepts."""
    return int(digest(parts)[:8], 16) >> 1


@dataclass(frozen=True)
class Dimension:
    name: str
    kind: str
    values: list[Any]
    """The choices, or the two bounds."""
    mutates: bool

    @property
    def ordered(self) -> bool:
        return all(map(is_number, self.values))

    def index(self, value: Any) -> int:
        """A choice's place in the list. To Python, but not here, 1 is also True."""
        same = [i for i, choice in enumerate(self.values) if choice == value]
        return next((i for i in same if type(self.values[i]) is type(value)), same[0])

    def from_unit(self, unit: float) -> Any:
        if self.kind == "choice":
            return self.values[min(max(int(unit * len(self.values)), 0), len(self.values) - 1)]
        low, high = self.values
        if self.kind == "int":
            return self.clip(math.floor(low + unit * (high - low + 1)))
        if self.kind == "loguniform":
            return self.clip(low * (high / low) ** unit)
        return self.clip(low + unit * (high - low))

    def to_unit(self, value: Any) -> float:
        if self.kind == "choice":
            return (self.index(value) + 0.5) / len(self.values)
        low, high = self.values
        if self.kind == "int":
            return float((value - low + 0.5) / (high - low + 1))
        if self.kind == "loguniform":
            return math.log(value / low) / math.log(high / low)
        return float((value - low) / (high - low))

    def clip(self, value: float) -> float:
        low, high = self.values
        within = min(max(value, low), high)
        return round(within) if self.kind == "int" else float(within)


def _value(name: str, param: Any, point: Point) -> Any:
    return point[name] if is_searched(param) else fixed_value(param)


class Space:
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._axes = variant_axes(settings.variants)
        self._leaves = leaves(settings.params)
        dimensions = [
            Dimension(name, kind, param[kind], param.get("mutate", True))
            for name, param in self._leaves.items()
            for kind in (*RANGES, "choice")
            if is_searched(param) and kind in param
        ]
        mutates = settings.variant == "mutate"
        fixed = SHAPE_FORECAST if settings.trainer == "forecast" else ()
        dimensions += [
            Dimension(name, "choice", values, mutates and name not in fixed)
            for name, values in self._axes.items()
        ]
        self.dimensions = sorted(dimensions, key=lambda dimension: dimension.name)

    @property
    def mutable(self) -> list[Dimension]:
        return [d for d in self.dimensions if d.mutates and len(d.values) > 1]

    def first_point(self, index: int) -> Point:
        """Where trial `index` starts. It is the same under every scheduler."""
        settings = self._settings
        written = settings.start[index] if index < len(settings.start) else {}
        given = starting_values(written, self._leaves)
        point = {}
        for d in self.dimensions:
            if d.name in given:
                value = given[d.name]
                point[d.name] = d.values[d.index(value)] if d.kind == "choice" else d.clip(value)
            elif d.kind == "choice":  # Dealt like cards, so that each is tried before any repeats.
                deal, place = divmod(index, len(d.values))
                rng = random.Random(derive_seed(settings.seed, d.name, deal))
                point[d.name] = sorted(d.values, key=lambda _: rng.random())[place]
            else:
                rng = random.Random(derive_seed(settings.seed, d.name, index))
                point[d.name] = d.from_unit(rng.random())
        return point

    def point(self, assignment: Assignment) -> Point:
        params, variant = by_any_name(assignment.params) | assignment.undecayed, assignment.variant
        return {
            d.name: (variant if d.name in self._axes else params)[d.name] for d in self.dimensions
        }

    def params(self, point: Point, generation: int) -> dict[str, Any]:
        """A decay is taken at the middle of the generation, and keeps its last value."""
        span = self._settings.decay_over or 1
        done = (min(generation, span) - 0.5) / span

        def value(name: str, param: Any) -> Any:
            whole = _value(name, param, point)
            return whole * DECAYS[shape](done) if (shape := decay_of(param)) else whole

        return copy.deepcopy(with_values(self._settings.params, value))

    def undecayed(self, point: Point) -> dict[str, Any]:
        decaying = ((name, param) for name, param in self._leaves.items() if decay_of(param))
        return {name: _value(name, param, point) for name, param in sorted(decaying)}

    def variant(self, point: Point) -> dict[str, Any]:
        matching = (
            variant
            for variant in self._settings.variants
            if all(variant[axis] == point[axis] for axis in self._axes)
        )
        return dict(next(matching, {}))
