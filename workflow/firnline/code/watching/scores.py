"""Noting where a call's scores stand, so that one can be told from that of the saved weights."""

from __future__ import annotations

import glob
import os
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from .places import is_within
from .unheard import Unheard

_LARGEST_JSON = 1 << 12


class Scores:
    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self._loop: list[FrameType] = []
        """The frames of a function's own code that both save and step."""

    def saving(self) -> None:
        self._loop = self._frames()

    def stepping(self) -> None:
        self._loop = [frame for frame in self._frames() if frame in self._loop]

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
        numbers: dict[str, float] = {}
        for depth, frame in enumerate(self._loop):
            numbers.update(_numbers(str(depth), dict(frame.f_locals), levels=2))
        return {"logs": logs, "numbers": numbers}

    def _frames(self) -> list[FrameType]:
        found: list[FrameType] = []
        frame: FrameType | None = sys._getframe() if self._orders["function_code"] else None
        while frame:
            if is_within(frame.f_code.co_filename, self._orders["function_code"]):
                found.append(frame)
            frame = frame.f_back
        return found


def _size_or_text(path: str) -> int | str:
    """A JSON file is written anew, so its size would not tell what it held."""
    if not path.endswith(".json") or os.path.getsize(path) > _LARGEST_JSON:
        return os.path.getsize(path)
    with open(path, encoding="utf-8") as file:
        return file.read()


def _numbers(name: str, value: Any, levels: int) -> dict[str, float]:
    """By name. A list, such as a history of scores, counts with its last item."""
    if type(value) is list and value:
        value = value[-1]
    found: dict[str, float] = {}
    if type(value) is dict and levels and len(value) < 200:
        for key, inner in list(value.items()):
            found.update(_numbers(f"{name}.{key}", inner, levels - 1))
    elif type(value).__name__ in ("float", "float32", "float64", "Tensor"):
        with suppress(Exception):  # Each library has its own error for a tensor without a value.
            if not getattr(value, "ndim", 0):
                found[name] = value.item() if hasattr(value, "item") else value
    return found
