"""A run's search space: its searched params and the axes of its window variants."""

import copy
import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from firnline.core.checksums import digest
from firnline.core.config.choices import admits, starting_values
from firnline.core.config.params import (
    DECAYS,
    RANGES,
    by_any_name,
    decay_of,
    fixed_value,
    has_inner_spaces,
    is_number,
    is_searched,
    leaves,
    with_values,
)
from firnline.train.lineage.models import Assignment
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.variants import SHAPE_FORECAST, variant_axes

Point = dict[str, Any]
"""A value for each dimension, by name.

A choice that holds spaces is a dimension whose values name its options, as in `optimizer[0]`. The
spaces in an option are dimensions too, as in `optimizer[0].momentum`, whichever option is chosen.
"""


# The second draw of a warm start, and every fourth after it, is from the whole space, in case the
# best settings have moved.
_FIRST_WIDE, _WIDE_EVERY = 1, 4
# In the others: a number's standard deviation as a share of its range, and how often any other
# choice stays.
_SPREAD = 0.15
_KEEPS_CHOICE = 0.8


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
    within: tuple[tuple[str, str], ...] = ()
    """The choices that hold it, each with the option that it is in."""

    def is_used_at(self, point: Point) -> bool:
        return all(point.get(choice) == option for choice, option in self.within)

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


def options_of(name: str, param: Any) -> dict[str, Any]:
    """Those of a choice that holds spaces, as params under their names. Otherwise empty."""
    options = param["choice"] if has_inner_spaces(param) else []
    return {f"{name}[{index}]": option for index, option in enumerate(options)}


def _dimensions(params: Mapping[str, Any], *within: tuple[str, str]) -> Iterator[Dimension]:
    for name, param in leaves(params).items():
        if is_searched(param):
            kind = next(kind for kind in (*RANGES, "choice") if kind in param)
            options = options_of(name, param)
            values = list(options) or param[kind]
            yield Dimension(name, kind, values, param.get("mutate", True), within)
            for option, inner in options.items():
                yield from _dimensions({option: inner}, *within, (name, option))


def _located(params: Mapping[str, Any], values: Mapping[str, Any], partly: bool) -> Point:
    """The dimensions that `values` decide."""
    point = {}
    for name, param in leaves(params).items():
        if name in values and (options := options_of(name, param)):
            value = values[name]
            option = next(each for each in options if admits(options[each], value, partly=partly))
            point[name] = option
            point |= _located({option: options[option]}, by_any_name({option: value}), partly)
        elif name in values and is_searched(param):
            point[name] = values[name]
    return point


def fixed_at(params: Mapping[str, Any], point: Point) -> dict[str, Any]:
    """`params` with a fixed value in place of each search space."""

    def fixed(name: str, param: Any) -> Any:
        if options := options_of(name, param):
            option = point[name]
            return fixed_at({option: options[option]}, point)[option]
        return {"fixed": point[name], "decay": decay_of(param)} if is_searched(param) else param

    return with_values(params, fixed)


def undecayed_params(assignment: Assignment) -> dict[str, Any]:
    return {
        name: _before_decay(value, assignment.undecayed, name)
        for name, value in assignment.params.items()
    }


def _before_decay(value: Any, undecayed: Mapping[str, Any], name: str) -> Any:
    if isinstance(value, dict):
        return {key: _before_decay(item, undecayed, f"{name}.{key}") for key, item in value.items()}
    return undecayed.get(name, value)


class Space:
    def __init__(self, settings: RunSettings) -> None:
        self._settings = settings
        self._axes = variant_axes(settings.variants)
        dimensions = list(_dimensions(settings.params))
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
        given = starting_values(written, leaves(settings.params))
        given |= _located(settings.params, given, partly=True)
        given |= self._near_earlier_best(index - len(settings.start))
        warm = settings.warm_start
        seed = warm.seed if warm and warm.seed is not None else settings.seed
        point = {}
        for d in self.dimensions:
            if d.name in given:
                value = given[d.name]
                point[d.name] = d.values[d.index(value)] if d.kind == "choice" else d.clip(value)
            elif d.kind == "choice":  # Dealt like cards, so that each is tried before any repeats.
                deal, place = divmod(index, len(d.values))
                rng = random.Random(derive_seed(seed, d.name, deal))
                point[d.name] = sorted(d.values, key=lambda _: rng.random())[place]
            else:
                rng = random.Random(derive_seed(seed, d.name, index))
                point[d.name] = d.from_unit(rng.random())
        return point

    def _near_earlier_best(self, place: int) -> Point:
        """What a warm start decides of the first point in this place, after the written ones."""
        warm = self._settings.warm_start
        if not warm or place < 0 or place % _WIDE_EVERY == _FIRST_WIDE:
            return {}
        if place == 0:
            return warm.first
        rng = random.Random(derive_seed(self._settings.seed, "warm", place))
        centre, point = rng.choice(warm.centres), {}
        for d in (d for d in self.dimensions if d.name in centre):
            if d.ordered:
                unit = d.to_unit(centre[d.name]) + rng.gauss(0, _SPREAD)
                point[d.name] = d.from_unit(1 - abs(1 - abs(unit)))  # Mirrored at the bounds.
            elif rng.random() < _KEEPS_CHOICE:
                point[d.name] = centre[d.name]
        return point

    def point(self, assignment: Assignment) -> Point:
        """The spaces of options that were not chosen are drawn afresh, for a mutation to take."""
        params = undecayed_params(assignment)
        known = _located(self._settings.params, by_any_name(params), partly=False)
        known |= {axis: assignment.variant[axis] for axis in self._axes}

        def drawn(d: Dimension) -> Any:
            return d.from_unit(random.Random(derive_seed(assignment.seed, d.name)).random())

        return {d.name: known[d.name] if d.name in known else drawn(d) for d in self.dimensions}

    def params(self, point: Point, generation: int) -> dict[str, Any]:
        """A decay is taken at the middle of the generation, and keeps its last value."""
        span = self._settings.decay_over or 1
        done = (min(generation, span) - 0.5) / span

        def value(name: str, param: Any) -> Any:
            whole = fixed_value(param)
            return whole * DECAYS[shape](done) if (shape := decay_of(param)) else whole

        return copy.deepcopy(with_values(fixed_at(self._settings.params, point), value))

    def undecayed(self, point: Point) -> dict[str, Any]:
        fixed = leaves(fixed_at(self._settings.params, point))
        return {name: fixed_value(fixed[name]) for name in sorted(fixed) if decay_of(fixed[name])}

    def variant(self, point: Point) -> dict[str, Any]:
        matching = (
            variant
            for variant in self._settings.variants
            if all(variant[axis] == point[axis] for axis in self._axes)
        )
        return dict(next(matching, {}))
