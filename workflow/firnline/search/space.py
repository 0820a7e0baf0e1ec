"""A run's search space: its searched params and the axes of its window variants."""

import copy
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from firnline.config.params import RANGES, is_number, is_searched
from firnline.config.runs import RunSettings
from firnline.config.variants import variant_axes
from firnline.storage.checksums import digest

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


class Space:
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._axes = variant_axes(settings.variants)
        dimensions = [
            Dimension(name, kind, param[kind], param.get("mutate", True))
            for name, param in settings.params.items()
            for kind in (*RANGES, "choice")
            if is_searched(param) and kind in param
        ]
        mutates = settings.variant == "mutate"
        dimensions += [Dimension(n, "choice", values, mutates) for n, values in self._axes.items()]
        self.dimensions = sorted(dimensions, key=lambda dimension: dimension.name)

    @property
    def mutable(self) -> list[Dimension]:
        return [d for d in self.dimensions if d.mutates and len(d.values) > 1]

    def first_point(self, index: int) -> Point:
        """Where trial `index` starts. It is the same under every scheduler."""
        settings = self._settings
        given = settings.start[index] if index < len(settings.start) else {}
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

    def point(self, params: Mapping[str, Any], variant: Mapping[str, Any]) -> Point:
        return {
            d.name: (variant if d.name in self._axes else params)[d.name] for d in self.dimensions
        }

    def params(self, point: Point) -> dict[str, Any]:
        def value(name: str, param: Any) -> Any:
            if is_searched(param):
                return point[name]
            return param["fixed"] if isinstance(param, dict) else param

        params = sorted(self._settings.params.items())
        return copy.deepcopy({name: value(name, param) for name, param in params})

    def variant(self, point: Point) -> dict[str, Any]:
        matching = (
            variant
            for variant in self._settings.variants
            if all(variant[axis] == point[axis] for axis in self._axes)
        )
        return dict(next(matching, {}))
