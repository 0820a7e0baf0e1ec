"""Looking at the variables of the user's running code, without running any of that code."""

from __future__ import annotations

import sys
from contextlib import suppress
from types import FrameType, ModuleType
from typing import Any

from .places import is_users_file

_OF_FUNCTION = 1  # `inspect.CO_OPTIMIZED`, without its slow import.


def own_frames(folders: list[str]) -> list[FrameType]:
    """Those of the user's code, innermost first. The folders are the frozen and the working one."""
    found: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame:
        file = frame.f_code.co_filename
        if file.endswith(".py") and is_users_file(file, *folders):
            found.append(frame)
        frame = frame.f_back
    return found


def variables_of(frame: FrameType) -> dict[str, Any]:
    """Before Python 3.13, `f_locals` fills the dict that `locals` gives, which the frame keeps.

    Left full, it would keep a model or a batch alive after the function has let go of it.
    """
    code = frame.f_code
    if "locals" in code.co_names:
        return {}
    snapshot = frame.f_locals
    found = dict(snapshot)
    is_unshared = sys.getrefcount(snapshot) <= 3  # The frame's, this variable's and the argument's.
    if type(snapshot) is dict and code.co_flags & _OF_FUNCTION and is_unshared:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            snapshot.pop(name, None)
    return found


def attributes_of(holder: Any) -> dict[str, Any]:
    with suppress(AttributeError):
        if issubclass(type(found := object.__getattribute__(holder, "__dict__")), dict):
            return found
    return {}


def contents_of(holder: Any) -> list[tuple[Any, Any]]:
    """A small dict's items, or an object's attributes."""
    if not issubclass(type(holder), (dict, ModuleType)):
        holder = attributes_of(holder)
    is_small_dict = issubclass(type(holder), dict) and dict.__len__(holder) < 200
    items = list(dict.items(holder)) if is_small_dict else []
    return [(key, value) for key, value in items if type(key) in (str, int)]


def is_float(value: Any) -> bool:
    """Of Python or NumPy, or a tensor of torch that holds one number."""
    kind = type(value)
    if kind.__name__ == "Tensor":
        return kind.__module__ == "torch" and value.ndim == 0
    return kind.__name__ in ("float", "float32", "float64")


def is_number(value: Any) -> bool:
    return type(value) is int or is_float(value)


def number_of(value: Any) -> float:
    return float(value.item() if hasattr(value, "item") else value)
