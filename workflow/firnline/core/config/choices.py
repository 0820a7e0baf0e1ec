"""What a sweep's params may come to, where the options of a `choice` may hold further spaces."""

from collections.abc import Iterator, Mapping
from typing import Any

from firnline.core.config.params import (
    RANGES,
    by_any_name,
    fixed_value,
    has_inner_spaces,
    is_group,
    is_number,
    is_searched,
    leaves,
    with_values,
)


def all_leaves(params: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """Like `leaves`, with those of every option in place of a choice that holds spaces."""
    for name, param in leaves(params).items():
        if has_inner_spaces(param):
            for option in param["choice"]:
                yield from all_leaves({name: option})
        else:
            yield name, param


def possible_values(params: Mapping[str, Any]) -> dict[str, list[Any]]:
    """By every name that some call may have. A range is given by its ends."""
    found: dict[str, list[Any]] = {}
    for name, param in all_leaves(params):
        if is_searched(param):
            values = next(param[kind] for kind in (*RANGES, "choice") if kind in param)
        else:
            values = [fixed_value(param)]
        for value in values:
            for inner, item in by_any_name({name: value}).items():
                found.setdefault(inner, []).append(item)
    return found


def placeholder_names(params: Mapping[str, Any]) -> list[str]:
    """The names that every call's params have, whichever options were chosen."""
    names = list(by_any_name(with_values(params, lambda _, param: fixed_value(param))))
    for name, param in leaves(params).items():
        if is_searched(param) and "choice" in param:
            options = param["choice"]
            if not has_inner_spaces(param):
                options = [{"fixed": option} for option in options]
            first, *others = (placeholder_names({name: option}) for option in options)
            names += [each for each in first if all(each in other for other in others)]
    return list(dict.fromkeys(names))


def admits(param: Any, value: Any, *, partly: bool = False) -> bool:
    """Whether `param` can come to `value`. With `partly`, a mapping may leave names out."""
    if has_inner_spaces(param):
        return any(admits(option, value, partly=partly) for option in param["choice"])
    if is_searched(param) and "choice" in param:
        return value in param["choice"]
    if is_searched(param):
        low, high = next(param[kind] for kind in RANGES if kind in param)
        return is_number(value) and low <= value <= high and not ("int" in param and value % 1)
    if is_group(param):
        inner = param
    elif isinstance(fixed := fixed_value(param), dict):
        inner = {name: {"fixed": item} for name, item in fixed.items()}
    else:
        return bool(fixed == value)
    if not isinstance(value, dict) or value.keys() - inner.keys():
        return False
    is_complete = partly or value.keys() == inner.keys()
    return is_complete and all(admits(inner[name], value[name], partly=partly) for name in value)


def starting_values(point: Mapping[str, Any], spaces: Mapping[str, Any]) -> dict[str, Any]:
    """An item of `start:`, which may nest or use dots, by the names of the searched settings."""
    found: dict[str, Any] = {}
    for name, value in point.items():
        around = (each for each in spaces if name.startswith(f"{each}."))
        if choice := next((each for each in around if has_inner_spaces(spaces[each])), None):
            found[choice] = found.get(choice, {}) | {name.removeprefix(f"{choice}."): value}
        elif isinstance(value, dict) and name not in spaces:
            found |= starting_values({f"{name}.{k}": v for k, v in value.items()}, spaces)
        else:
            found[name] = value
    return found
