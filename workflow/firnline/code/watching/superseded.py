"""Telling that a function returns an earlier score, such as its best, with only its last weights.

A score is known by its identity, so one that a later epoch merely equals is never taken for it.
"""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections import OrderedDict, defaultdict, deque
from itertools import islice
from types import FrameType
from typing import Any, Callable, Iterator

from .scores import own_frames, variables_of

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
        self._trainer: Callable[[], Any] = lambda: None
        """What took the last step: an optimizer of torch, or a model of Keras."""
        self._looks, self._next_look = 0, 0.0
        self.files: dict[str, tuple[int, int]] = {}
        """Those that torch has saved since the last step, each with its inode and time."""
        self._has_saved_last = self._has_others = False

    def stepping(self, trainer: Any, history: dict[str, Any]) -> None:
        """`history` is that of Keras, whose loop is not the function's own code."""
        if not self._function_code:
            return
        self.files, self._has_saved_last, self._has_others = {}, False, False
        self._trainer, self._history = weakref.ref(trainer), history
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

    def saving(self, saved: Any) -> None:
        if not self._looks:
            return
        if hasattr(saved, "save_own_variables"):
            self._has_saved_last |= saved is self._trainer()  # Keras saves a model as it is now.
            return
        frames = own_frames(self._function_code)
        self._replaced.update(self._changes(frames))
        try:
            groups = self._trainer().param_groups
            trained = [each for group in groups for each in group["params"] if each.ndim > 1]
            shapes, places = {each.shape for each in trained}, {each.data_ptr() for each in trained}
            found = {each.data_ptr() for each in _tensors_in(saved) if each.shape in shapes}
            places.discard(0)  # A sharded tensor has no address.
            self._has_others |= bool(found & places) and _holds_copy(frames, trained[0])
        except Exception:  # It has no optimizer, or a tensor is lazy or hidden.
            self._has_others = True
        else:
            self._has_saved_last |= bool(found & places)
            self._has_others |= bool(found - places)

    def saved(self, file: Any) -> None:
        """Another file may yet be moved or copied over it. Keras does not tell its file."""
        if not hasattr(self._trainer(), "param_groups"):
            return
        try:
            path = os.path.realpath(file.name if hasattr(file, "write") else file)
            status = os.stat(path)
            self.files[path] = status.st_ino, status.st_mtime_ns
        except Exception:  # It went to memory, or to a place that is not told.
            self._has_others = True

    def is_earlier(self, score: Any) -> bool:
        """Than the last step, after which only the last weights were saved."""
        if self._has_others or not self._has_saved_last:
            return False
        self._replaced.update(self._changes(self._outermost))
        for variable, held in self._held.items():
            earlier = [*held] if variable in self._replaced else [*held][:-1]
            # A whole number may be a constant of the code, which is always the same object.
            # So may NaN and infinity, whose remainder is NaN.
            if any(each is score for each in earlier) and float(score) % 1 > 0:
                # The last weights may be just as good.
                return all(now is score or now != score for now in self._replaced.values())
        return False

    def forget(self) -> None:
        self._outermost = []

    def _changes(self, frames: list[FrameType]) -> Iterator[tuple[Any, Any]]:
        """The variables that hold another number than they did at a step, each with that."""
        scopes = [(frame.f_code, variables_of(frame)) for frame in frames]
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


def _holds_copy(frames: list[FrameType], weight: Any) -> bool:
    """As when the best weights were put back one by one, with `copy_`, which nothing tells of."""
    for frame in frames:
        for value in variables_of(frame).values():
            if type(value) in (dict, OrderedDict, list):
                for each in islice(value if type(value) is list else value.values(), _MOST_ITEMS):
                    if isinstance(each, sys.modules["torch"].Tensor) and each.shape == weight.shape:
                        is_apart = each.data_ptr() != weight.data_ptr()
                        if is_apart and weight.equal(each.to(weight)):
                            return True
    return False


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
