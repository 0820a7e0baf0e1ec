"""Noting where a call's scores stand, so that one can be told from that of the saved weights."""

from __future__ import annotations

import glob
import os
import sys
from contextlib import suppress
from itertools import islice
from types import FrameType, ModuleType
from typing import Any, Iterator

from .places import is_within
from .unheard import Unheard

_LARGEST_JSON = 1 << 12
_MOST_VALUES = 20_000
_OF_FUNCTION = 1  # `inspect.CO_OPTIMIZED`, without its slow import.


class Scores:
    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self._loop: list[FrameType] = []
        """The frames of a function's own code that both save and step."""

    def saving(self) -> None:
        self._loop = own_frames(self._orders["function_code"])

    def stepping(self) -> None:
        frames = own_frames(self._orders["function_code"])
        self._loop = [frame for frame in frames if frame in self._loop]

    def forget(self) -> None:
        """A frame keeps its model alive."""
        self._loop = []

    def now(self) -> dict[str, Any]:
        """The size of each log, and the numbers in the function's variables."""
        logs: dict[str, int | str] = {}
        with Unheard():
            for pattern in self._orders["logs"]:
                for path in filter(os.path.isfile, glob.iglob(pattern, recursive=True)):
                    with suppress(OSError, ValueError):
                        logs[path] = _size_or_text(path)
        variables = {str(depth): variables_of(frame) for depth, frame in enumerate(self._loop)}
        return {"logs": logs, "numbers": _numbers(variables)}


def own_frames(function_code: str) -> list[FrameType]:
    """Those of a function's own code, which lies in that folder. A program has none."""
    found: list[FrameType] = []
    frame: FrameType | None = sys._getframe() if function_code else None
    while frame:
        if is_within(frame.f_code.co_filename, function_code):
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


def _size_or_text(path: str) -> int | str:
    """A JSON file is written anew, so its size would not tell what it held."""
    if not path.endswith(".json") or os.path.getsize(path) > _LARGEST_JSON:
        return os.path.getsize(path)
    with open(path, encoding="utf-8") as file:
        return file.read()


def _numbers(variables: dict[str, Any]) -> dict[str, float]:
    found = {}
    for name, value in islice(_values(variables), _MOST_VALUES):
        if type(value).__name__ in ("float", "float32", "float64", "Tensor"):
            # Each library has its own error for a tensor without a value.
            with suppress(Exception):
                if not getattr(value, "ndim", 0):
                    found[name] = value.item() if hasattr(value, "item") else value
    return found


def _values(variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The nearest first, and as far in as Keras's `model.history.history["val_loss"]`.

    A list, such as that history, counts with its last item.
    """
    level = list(variables.items())
    for _ in range(4):
        outer, level = level, []
        for name, holder in outer:
            for key, value in _contents(holder):
                latest = value[-1] if type(value) is list and value else value
                level.append((f"{name}.{key}", latest))
                yield level[-1]


def _contents(holder: Any) -> list[tuple[Any, Any]]:
    """A small dict's items, or an object's attributes. None of the object's own code runs."""
    if not issubclass(type(holder), (dict, ModuleType)):
        with suppress(AttributeError):
            holder = object.__getattribute__(holder, "__dict__")
    is_small_dict = issubclass(type(holder), dict) and dict.__len__(holder) < 200
    items = list(dict.items(holder)) if is_small_dict else []
    return [(key, value) for key, value in items if type(key) in (str, int)]
