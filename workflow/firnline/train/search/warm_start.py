"""`start: {from: NAME}`: from an earlier search's records to points in this run's space."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from firnline.core.config.choices import admits, possible_values
from firnline.core.config.params import (
    by_any_name,
    fixed_value,
    has_inner_spaces,
    is_number,
    is_searched,
    leaves,
)
from firnline.train.lineage.models import Assignment
from firnline.train.search.space import (
    Dimension,
    Point,
    Space,
    derive_seed,
    options_of,
    undecayed_params,
)
from firnline.train.settings.runs import RunSettings, WarmStart

Values = dict[str, Any]
"""The params of a call by any of their names, before their decay, and its variant."""


def warmed(
    settings: RunSettings, winners: Sequence[Assignment], rivals: Sequence[RunSettings]
) -> RunSettings:
    """`winners` are those of the earlier sweep's best setting, and `rivals` all of its runs."""
    points = [_nearest_point(settings, _values(winner)) for winner in winners]
    unsearched = _unsearched(settings, rivals)
    trusted = _searched([settings]).keys() - unsearched
    centres = [{n: v for n, v in point.items() if _decides_any(n, trusted)} for point in points]
    shares_seed = any(rival.seed == settings.seed for rival in rivals)
    seed = derive_seed(settings.seed, points[0]) if shares_seed else None
    warm = WarmStart(first=points[0], centres=centres, seed=seed)
    return settings.model_copy(update={"warm_start": warm})


def _decides_any(dimension: str, names: set[str]) -> bool:
    """As `optimizer` and `optimizer[0].momentum` both decide `optimizer.momentum`."""
    own = re.sub(r"\[\d+\]", "", dimension)
    return any(name == dimension or f"{name}.".startswith(f"{own}.") for name in names)


def _values(call: Assignment) -> Values:
    return by_any_name(undecayed_params(call)) | call.variant


def _nearest_point(settings: RunSettings, values: Values) -> Point:
    """It lacks the dimensions of which `values` say nothing."""
    found = dict(values) | _within_options(settings.params, values)
    point = {}
    for d in Space(settings).dimensions:
        if d.name in found and d.ordered and is_number(found[d.name]):
            point[d.name] = _nearest_number(d, found[d.name])
        elif d.name in found and d.kind == "choice" and found[d.name] in d.values:
            point[d.name] = found[d.name]
    return point


def _nearest_number(d: Dimension, value: float) -> float:
    if d.kind != "choice":
        return d.clip(value)
    return min(d.values, key=lambda choice: abs(choice - value))


def _within_options(params: Mapping[str, Any], values: Values) -> Values:
    """For each choice that holds spaces, the option that fits and the values under its name."""
    found: Values = {}
    for name, param in leaves(params).items():
        if name in values and has_inner_spaces(param):
            options = options_of(name, param)
            fits = {option: _fit(inner, values[name]) for option, inner in options.items()}
            option = max(fits, key=fits.__getitem__)
            if fits[option] > 0:
                inner = by_any_name({option: values[name]})
                found |= {name: option} | inner | _within_options({option: options[option]}, inner)
    return found


def _fit(option: Any, value: Any) -> float:
    """How well an option, which may have been edited, fits an earlier value. 0 is not at all."""
    if admits(option, value):
        return float("inf")
    given, fit = by_any_name({"": value}), 0
    for name, param in leaves({"": option}).items():
        if name in given and is_searched(param):
            fit += 1
        elif name in given and fixed_value(param) == given[name]:
            fit += 2
        elif name in given and isinstance(given[name], str):
            return 0  # It has another name, as in {name: adam}.
    return fit


def _possible(runs: Sequence[RunSettings]) -> dict[str, list[Any]]:
    """By its innermost name, each setting's distinct values. A range is given by its ends."""
    found: dict[str, dict[str, Any]] = {}
    for run in runs:
        pairs = [(name, v) for name, values in possible_values(run.params).items() for v in values]
        pairs += [pair for variant in run.variants for pair in variant.items()]
        for name, value in pairs:
            if not isinstance(value, dict):
                found.setdefault(name, {})[repr(value)] = value
    return {name: list(values.values()) for name, values in found.items()}


def _searched(runs: Sequence[RunSettings]) -> dict[str, list[Any]]:
    return {name: values for name, values in _possible(runs).items() if len(values) > 1}


def _unsearched(settings: RunSettings, rivals: Sequence[RunSettings]) -> set[str]:
    """Those that the earlier sweep held fixed, and so knows nothing of.

    If it varied none of this run's, its values were chosen by hand, and are trusted.
    """
    now, then = _searched([settings]).keys(), _searched(rivals).keys()
    return (now & _possible(rivals).keys()) - then if now & then else set()


def overlap(settings: RunSettings, earlier: RunSettings) -> bool:
    """Whether both search some setting."""
    return bool(_searched([settings]).keys() & _searched([earlier]).keys())


def _goal(settings: RunSettings) -> str:
    return f"the {'highest' if settings.mode == 'max' else 'lowest'} {settings.metric}"


def differences(settings: RunSettings, rivals: Sequence[RunSettings]) -> Iterator[str]:
    """How this run's goal and space differ from the earlier sweep's, and what follows."""
    now, then, known = _searched([settings]), _searched(rivals), _possible(rivals)
    unsearched = _unsearched(settings, rivals)
    was_drawn, still_given = _searched(rivals[:1]), _possible([settings])
    if _goal(settings) != _goal(rivals[0]) and rivals[0].mode:
        yield f"its best had {_goal(rivals[0])}, and this search wants {_goal(settings)}"
    for name in sorted(now.keys() | then.keys()):
        if name not in now:
            # An axis of the earlier grid, such as a fold, may be one of this grid too.
            if name in was_drawn or name not in still_given:
                yield f"{name} is no longer searched, so its earlier values are dropped"
        elif name not in known and rivals[0].params_from:
            yield f"{name} is drawn around what `params_from` gave it, or else from its whole range"
        elif name not in known:
            yield f"{name} is new, so it is drawn from its whole range"
        elif name in unsearched:
            yield f"{name} was fixed, so all trials but the first draw it from its whole range"
        elif name in was_drawn and sorted(map(repr, now[name])) != sorted(map(repr, then[name])):
            yield (
                f"{name} has other bounds or choices ({then[name]!s:.80} -> {now[name]!s:.80}), "
                "so an earlier value outside them is moved to the nearest, or drawn anew"
            )
