"""Telling that a function returns an earlier score, such as its best, with only its last weights.

A score is known by its identity, so one that a later epoch merely equals is never taken for it.
"""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections import defaultdict, deque
from types import FrameType
from typing import Any, Callable, Iterator

from .scores import own_frames

_FIRST_LOOKS = 100
_PAUSE_PER_LOOK = 200
_MOST_REMEMBERED = 10_000
_MOST_ITEMS = 100


class Superseded:
    def __init__(self, function_code: str) -> None:
        self._function_code = function_code
        self._held: dict[Any, deque[Any]] = defaultdict(lambda: deque(maxlen=_MOST_REMEMBERED))
        """The numbers that each variable has held at a step, in turn."""
        self._replaced: dict[Any, Any] = {}
        """The variables that have got another number since, each with that."""
        self._outermost: list[FrameType] = []
        """An inner frame would keep its model alive after it has ended."""
        self._history: dict[str, Any] = {}
        self._optimizer: Callable[[], Any] = lambda: None
        self._looks, self._next_look = 0, 0.0
        self.files: set[str] = set()
        """Those that torch has saved since the last step."""
        self._has_saved_last = self._has_others = False

    def stepping(self, optimizer: Any, history: dict[str, Any]) -> None:
        """`history` is that of Keras, whose loop is not the function's own code."""
        if not self._function_code:
            return
        self.files, self._has_saved_last, self._has_others = set(), False, False
        self._optimizer, self._history = weakref.ref(optimizer), history
        start = time.perf_counter()
        if self._looks < _FIRST_LOOKS or start > self._next_look:
            frames = own_frames(self._function_code)
            for variable, number in self._changes(frames):
                self._held[variable].append(number)
            self._replaced, self._outermost = {}, frames[-1:]
            self._looks += 1
            self._next_look = start + (time.perf_counter() - start) * _PAUSE_PER_LOOK

    def loading(self) -> None:
        self._has_others = True

    def saving(self, saved: Any, file: Any) -> None:
        if not self._looks:
            return
        if hasattr(saved, "save_own_variables"):
            self._has_saved_last = True  # Keras saves each layer as it is now.
            return
        self._replaced.update(self._changes(own_frames(self._function_code)))
        try:
            self.files.add(os.path.realpath(file.name if hasattr(file, "write") else file))
            groups = self._optimizer().param_groups
            trained = [each for group in groups for each in group["params"] if each.ndim > 1]
            shapes, places = {each.shape for each in trained}, {each.data_ptr() for each in trained}
            found = {each.data_ptr() for each in _tensors_in(saved) if each.shape in shapes}
        except Exception:  # It has no file or no optimizer, or a tensor is sharded or hidden.
            self._has_others = True
        else:
            self._has_saved_last |= bool(found & places)
            self._has_others |= bool(found - places)

    def is_earlier(self, score: Any) -> bool:
        """Than the last step, after which only the last weights were saved."""
        if self._has_others or not self._has_saved_last:
            return False
        self._replaced.update(self._changes(self._outermost))
        for variable, held in self._held.items():
            earlier = [*held] if variable in self._replaced else [*held][:-1]
            # A whole number may be a constant of the code, which is always the same object.
            if any(each is score for each in earlier) and score % 1:
                # The last weights may be just as good.
                return all(now is score or now != score for now in self._replaced.values())
        return False

    def forget(self) -> None:
        self._outermost = []

    def _changes(self, frames: list[FrameType]) -> Iterator[tuple[Any, Any]]:
        """The variables that hold another number than they did at a step, each with that."""
        scopes = [(frame.f_code, frame.f_locals) for frame in frames]
        for scope, variables in [*scopes, (None, self._history)]:
            for name, number in _numbers(dict(variables)):
                held = self._held.get((scope, name))
                if not held or held[-1] is not number:
                    yield (scope, name), number


def _numbers(variables: dict[Any, Any], is_inner: bool = False) -> Iterator[tuple[Any, Any]]:
    """A list counts with its last item."""
    for name, value in variables.items():
        if type(value) is list and value:
            value = value[-1]
        if type(value).__name__ in ("float", "float32", "float64"):
            yield name, value
        elif type(value) in (dict, defaultdict) and len(value) < _MOST_ITEMS and not is_inner:
            yield from (((name, key), each) for key, each in _numbers(dict(value), True))


def _tensors_in(saved: Any) -> Iterator[Any]:
    """Raises TypeError for an object that may hide some."""
    torch = sys.modules["torch"]
    if isinstance(saved, torch.Tensor):
        yield saved
    elif isinstance(saved, torch.nn.Module):
        yield from (*saved.parameters(), *saved.buffers())
    elif isinstance(saved, (dict, list, tuple)):
        if not (isinstance(saved, dict) and "param_groups" in saved):  # An optimizer's moments.
            for each in saved.values() if isinstance(saved, dict) else saved:
                yield from _tensors_in(each)
    elif not isinstance(saved, (str, int, float, type(None))):
        raise TypeError(type(saved))
