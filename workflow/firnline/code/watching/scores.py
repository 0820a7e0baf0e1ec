"""Noting where a call's scores stand, so that one can be told from that of the saved weights."""

from __future__ import annotations

import glob
import os
from contextlib import suppress
from itertools import islice
from types import FrameType
from typing import Any, Iterator

from .frames import contents_of, is_float, number_of, own_frames, variables_of
from .unheard import Unheard

_LARGEST_JSON = 1 << 12
_LARGEST_TABLE = 1 << 24
_MOST_VALUES = 20_000


class Scores:
    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self.loop: list[FrameType] = []
        """The frames of a function's own code that both save and step.

        A program's are not held, since that would delay the closing of its files.
        """

    def saving(self) -> None:
        self.loop = own_frames(self._orders["own_code"]) if self._orders["is_function"] else []

    def stepping(self) -> None:
        frames = own_frames(self._orders["own_code"])
        self.loop = [frame for frame in frames if frame in self.loop]

    def forget(self) -> None:
        """A frame keeps its model alive."""
        self.loop = []

    def now(self) -> dict[str, Any]:
        """How far each log goes, and the numbers in the user's variables."""
        logs: dict[str, dict[str, Any]] = {}
        with Unheard():
            for pattern in self._orders["logs"]:
                for path in filter(os.path.isfile, glob.iglob(pattern, recursive=True)):
                    with suppress(OSError, ValueError):
                        logs[path] = _extent(path)
        frames = self.loop if self._orders["is_function"] else own_frames(self._orders["own_code"])
        variables = {str(depth): variables_of(frame) for depth, frame in enumerate(frames)}
        return {"logs": logs, "numbers": _numbers(variables)}


def _extent(path: str) -> dict[str, Any]:
    """A JSON file is written anew, and so is a table when it gains a column."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        if path.endswith(".json") and size <= _LARGEST_JSON:
            return {"text": file.read().decode()}
        if path.endswith((".csv", ".tsv")) and size <= _LARGEST_TABLE:
            return {"lines": file.read().count(b"\n")}
    return {"size": size}


def _numbers(variables: dict[str, Any]) -> dict[str, float]:
    found = {}
    for name, value in islice(_values(variables), _MOST_VALUES):
        if is_float(value):
            with suppress(
                Exception
            ):  # Each library has its own error for a tensor without a value.
                found[name] = number_of(value)
    return found


def _values(variables: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The nearest first, and as far in as Keras's `model.history.history["val_loss"]`.

    A list, such as that history, counts with its last item.
    """
    level = list(variables.items())
    for _ in range(4):
        outer, level = level, []
        for name, holder in outer:
            for key, value in contents_of(holder):
                latest = value[-1] if type(value) is list and value else value
                level.append((f"{name}.{key}", latest))
                yield level[-1]
