"""A sweep's `params:`: fixed values and search spaces."""

import difflib
import json
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from firnline.core.config.values import lowered, plain
from firnline.core.errors import suggest

RANGES = ("uniform", "loguniform", "int")
KINDS = (*RANGES, "choice", "fixed")
DECAYS: dict[str, Callable[[float], float]] = {
    "cosine": lambda done: 0.5 + 0.5 * math.cos(math.pi * done),
    "linear": lambda done: 1 - done,
}
"""What is left of a value when this share of the decay is done."""

_OPTIONS = ("mutate", "decay")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
# Other tools' words for a space. Taken for a nested setting, they would search nothing.
_FOREIGN = ("randint", "qrandint", "lograndint", "grid_search", "categorical", "distribution")
_UNSUPPORTED = ("normal", "lognormal", "gaussian", "randn", "qrandn")
_BOUNDS = ({"min", "max"}, {"low", "high"}, {"lower", "upper"})
_BESIDE_BOUNDS = {"log", "scale", "step", "type", "decay"}
_FOR_GRIDS = ("range", "files", "values", "grid")
_IF_MEANT = "For a fixed mapping write {fixed: {...}}."


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_group(param: Any) -> bool:
    """Whether it is a mapping of further params."""
    return isinstance(param, dict) and not any(kind in param for kind in KINDS)


def is_searched(param: Any) -> bool:
    """Whether one of `leaves` is a search space."""
    return isinstance(param, dict) and any(kind in param for kind in (*RANGES, "choice"))


def has_inner_spaces(param: Any) -> bool:
    """Whether one of `leaves` is a choice whose options are params of their own, not values."""
    return isinstance(param, dict) and any(map(_holds_space, param.get("choice", ())))


def _holds_space(option: Any) -> bool:
    if not isinstance(option, dict):
        return False
    if "fixed" in option:
        return "decay" in option
    is_space = any(isinstance(option.get(kind), list) for kind in (*RANGES, "choice"))
    return is_space or any(map(_holds_space, option.values()))


def decay_of(param: Any) -> str | None:
    """Of one of `leaves`."""
    return param.get("decay") if isinstance(param, dict) else None


def leaves(params: Mapping[str, Any]) -> dict[str, Any]:
    """Each fixed value and space of a sweep. Nested ones are named as in `optimizer.beta`."""
    return dict(_walk(params, is_group))


def dotted(values: Mapping[str, Any]) -> dict[str, Any]:
    """The innermost values of a call's params, named as `leaves` names them."""
    return dict(_walk(values, lambda value: isinstance(value, dict) and bool(value)))


def by_any_name(values: Mapping[str, Any]) -> dict[str, Any]:
    """A call's params with both `optimizer` and `optimizer.beta`."""
    inner = {
        f"{name}.{key}": item
        for name, value in values.items()
        if isinstance(value, dict)
        for key, item in by_any_name(value).items()
    }
    return inner | dict(values)


def fixed_value(param: Any) -> Any:
    """Of one of `leaves`. None for a search space."""
    return param.get("fixed") if isinstance(param, dict) else param


def with_values(
    params: Mapping[str, Any], value: Callable[[str, Any], Any], prefix: str = ""
) -> dict[str, Any]:
    """`params` in their nested shape, with `value(name, leaf)` in place of each leaf."""
    return {
        name: with_values(param, value, f"{prefix}{name}.")
        if is_group(param)
        else value(prefix + name, param)
        for name, param in sorted(params.items())
    }


def _walk(
    params: Mapping[str, Any], descends: Callable[[Any], bool], prefix: str = ""
) -> Iterator[tuple[str, Any]]:
    for name, param in params.items():
        if descends(param):
            yield from _walk(param, descends, f"{prefix}{name}.")
        else:
            yield prefix + name, param


def _distinct(params: dict[str, Any]) -> dict[str, Any]:
    names = [name for name, _ in _walk(params, is_group)]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"{twice} is given twice, nested and with a dot. Keep one of the two.")
    return params


def _normalised(written: Any) -> Any:
    param = plain(written)
    if not isinstance(param, dict):
        return param
    if is_group(param):
        return _group(param)
    for key in param:
        if key not in (*KINDS, *_OPTIONS):
            guess = suggest(key, (*KINDS, *_OPTIONS))
            raise ValueError(f"'{key}' is no search space. {guess} {_IF_MEANT}")
    kinds = [key for key in param if key not in _OPTIONS]
    if len(kinds) != 1:
        raise ValueError(f"give exactly one of {', '.join(KINDS)}.")
    kind, value = kinds[0], param[kinds[0]]
    if kind == "fixed":
        decay = _decay(param, [value])
        return {kind: value} | decay if isinstance(value, dict) or decay else value
    mutate = _BOOLEANS.get(str(param.get("mutate", True)).lower())
    if mutate is None:
        raise ValueError("`mutate` is true or false.")
    values = _choices(value) if kind == "choice" else _bounds(kind, value)
    space = {kind: values} | _decay(param, values)
    return space if mutate else space | {"mutate": False}


def _group(param: dict[str, Any]) -> dict[str, Any]:
    if "mutate" in param or str(lowered(param.get("decay"))) in DECAYS:
        others = [key for key in param if key not in _OPTIONS]
        if "mutate" in param or others in ([], ["value"]):
            guess = suggest(others[0], KINDS) if others else f"Add one of {', '.join(KINDS)}."
            raise ValueError(f"this names no search space. {guess} {_IF_MEANT}")
    for key, value in param.items():
        near = difflib.get_close_matches(key.lower(), KINDS, 1, 0.75)
        is_typo = isinstance(value, list) and (near or key in _UNSUPPORTED)
        if is_typo or (key in _FOREIGN and not isinstance(value, dict)):
            raise ValueError(f"'{key}' is no search space. {suggest(key, KINDS)} {_IF_MEANT}")
        if key in _FOR_GRIDS and len(param) == 1 and not isinstance(value, dict):
            raise ValueError(
                f"'{key}' is no search space. For a run per value, use `grid:`. {_IF_MEANT}"
            )
    bounds = param.keys() - _BESIDE_BOUNDS
    if bounds in _BOUNDS and all(is_number(param[key]) for key in bounds):
        raise ValueError(f"a search space is written as in {{uniform: [0, 1]}}. {_IF_MEANT}")
    group = {}
    for key, value in param.items():
        try:
            group[key] = _normalised(value)
        except ValueError as error:
            raise ValueError(f"in {key}: {error}") from None
    if any(is_searched(leaf) or decay_of(leaf) for leaf in leaves(group).values()):
        return group
    return {"fixed": {key: fixed_value(value) for key, value in group.items()}}


def _decay(param: dict[str, Any], values: list[Any]) -> dict[str, str]:
    if (shape := lowered(param.get("decay"))) in (None, False, "none"):
        return {}
    if not isinstance(shape, str) or shape not in DECAYS:
        raise ValueError(f"`decay` is {' or '.join(DECAYS)}, not {shape!r}.")
    if "int" in param or not all(map(is_number, values)):
        raise ValueError("`decay` makes fractions of a number, so it does not fit these values.")
    return {"decay": shape}


def _choices(value: Any) -> list[Any]:
    choices = value if isinstance(value, list) else [value]
    if not choices:
        raise ValueError("`choice` needs at least one value.")
    if any(map(_holds_space, choices)):
        choices = [_normalised(choice) for choice in choices]
    if len({json.dumps(choice, sort_keys=True) for choice in choices}) < len(choices):
        raise ValueError("`choice` lists a value twice. List each once.")
    return sorted(choices) if all(map(is_number, choices)) else choices


def _bounds(kind: str, value: Any) -> list[float]:
    if not (isinstance(value, list) and len(value) == 2 and all(map(is_number, value))):
        raise ValueError(f"`{kind}` takes two numbers, as in {{{kind}: [1, 10]}}.")
    low, high = value
    if low >= high:
        raise ValueError(f"the lower bound comes first and is the smaller; got [{low}, {high}].")
    if kind == "loguniform" and low <= 0:
        raise ValueError("`loguniform` needs bounds above 0. Use `uniform` to include 0.")
    if kind == "int" and (low % 1 or high % 1):
        raise ValueError("`int` takes whole numbers. Use `uniform` for fractions.")
    return [int(low), int(high)] if kind == "int" else [float(low), float(high)]


_PAIR = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
_SPACE = {
    "type": "object",
    "additionalProperties": False,
    "properties": dict.fromkeys(RANGES, _PAIR)
    | {"choice": {}, "fixed": {}, "mutate": {"type": "boolean"}, "decay": {"enum": list(DECAYS)}},
}
_OTHER = {"not": {"type": "object", "anyOf": [{"required": [kind]} for kind in KINDS]}}

Param = Annotated[Any, AfterValidator(_normalised), WithJsonSchema({"anyOf": [_SPACE, _OTHER]})]
Params = Annotated[dict[str, Param], AfterValidator(_distinct)]
