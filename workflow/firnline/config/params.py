"""A sweep's `params:`: fixed values and search spaces."""

import json
from typing import Annotated, Any

from pydantic import AfterValidator, WithJsonSchema

from firnline.config.values import plain
from firnline.errors import suggest

RANGES = ("uniform", "loguniform", "int")
KINDS = (*RANGES, "choice", "fixed")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def is_searched(param: Any) -> bool:
    return isinstance(param, dict) and "fixed" not in param


def _normalised(written: Any) -> Any:
    param = plain(written)
    if not isinstance(param, dict):
        return param
    for key in param:
        if key not in (*KINDS, "mutate"):
            raise ValueError(
                f"'{key}' is no search space. {suggest(key, (*KINDS, 'mutate'))} "
                "For a fixed mapping write {fixed: {...}}."
            )
    kinds = [key for key in param if key != "mutate"]
    if len(kinds) != 1:
        raise ValueError(f"give exactly one of {', '.join(KINDS)}.")
    kind, value = kinds[0], param[kinds[0]]
    if kind == "fixed":
        return {kind: value} if isinstance(value, dict) else value
    mutate = _BOOLEANS.get(str(param.get("mutate", True)).lower())
    if mutate is None:
        raise ValueError("`mutate` is true or false.")
    space = {kind: _choices(value) if kind == "choice" else _bounds(kind, value)}
    return space if mutate else space | {"mutate": False}


def _choices(value: Any) -> list[Any]:
    choices = value if isinstance(value, list) else [value]
    if not choices:
        raise ValueError("`choice` needs at least one value.")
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


def admits(param: Any, value: Any) -> bool:
    """Whether a search space holds `value`."""
    if "choice" in param:
        return value in param["choice"]
    low, high = next(param[kind] for kind in RANGES if kind in param)
    return is_number(value) and low <= value <= high and not ("int" in param and value % 1)


_PAIR = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
_SPACE = {
    "type": "object",
    "additionalProperties": False,
    "properties": dict.fromkeys(RANGES, _PAIR)
    | {"choice": {}, "fixed": {}, "mutate": {"type": "boolean"}},
}

Param = Annotated[
    Any,
    AfterValidator(_normalised),
    WithJsonSchema({"anyOf": [_SPACE, {"not": {"type": "object"}}]}),
]
