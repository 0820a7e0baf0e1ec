"""Telling that a number, such as a best score, is from before the only weights that were saved.

A number is known by its identity, so one that a later epoch merely equals is never taken for it.
"""

from __future__ import annotations

import os
import sys
import time
import weakref
from collections import deque
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, Callable, Iterator

from .frames import attributes_of, contents_of, is_float, own_frames, variables_of
from .models import Trained
from .statements import running_bests

_MOST_REMEMBERED = 10_000


class Pace:
    """After the first hundred, looks at the user's variables take a 200th of the time."""

    def __init__(self) -> None:
        self._looks, self._start, self._next = 0, 0.0, 0.0

    def is_due(self) -> bool:
        self._start = time.perf_counter()
        return self._looks < 100 or self._start > self._next

    def looked(self) -> None:
        self._looks += 1
        self._next = self._start + (time.perf_counter() - self._start) * 200


class Superseded:
    def __init__(self, own_code: list[str], mode: str | None) -> None:
        self.trained: Trained | None = None
        """What the last step changed."""
        self.lines: dict[CodeType, int] = {}
        """For each of the user's functions and modules, the last line that has led to a step."""
        self.files: dict[str, tuple[int, int]] = {}
        """Those that torch has saved since the last step, each with its inode and time."""
        self._own_code, self._mode = own_code, mode
        self._trained: Any = weakref.WeakKeyDictionary()
        self._held: dict[Any, deque[Callable[[], Any]]] = {}
        """The numbers that each variable has held at a step, in turn."""
        self._replaced: dict[Any, Any] = {}
        """The variables that have got another number since, each with that."""
        self._of_folds: set[Any] = set()
        """The variables that last changed between the steps of one trainer and the next."""
        self._inherited: deque[Callable[[], Any]] = deque(maxlen=_MOST_REMEMBERED)
        self._history: dict[str, Any] = {}
        self._pace = Pace()
        self._has_saved_last = self._has_others = False

    def stepping(self, trainer: Any, history: dict[str, Any]) -> list[FrameType]:
        """`history` is that of Keras, whose loop is not the user's. Returns the frames it saw."""
        self.files, self._has_saved_last, self._has_others = {}, False, False
        self._replaced, self._history = {}, history
        if is_new := trainer not in self._trained:
            self._trained[trainer] = Trained(trainer)
        is_next_fold = is_new and self.trained is not None
        self.trained = self._trained[trainer]
        if not (self._pace.is_due() or is_new):
            return []
        frames = own_frames(self._own_code)
        for frame in frames:
            self.lines[frame.f_code] = max(frame.f_lineno, self.lines.get(frame.f_code, 0))
        for variable, number in self._changes(frames):
            held = self._held.setdefault(variable, deque(maxlen=_MOST_REMEMBERED))
            held.append(_reference(number))
            (self._of_folds.add if is_next_fold else self._of_folds.discard)(variable)
        self._pace.looked()
        return frames

    def look_again(self, frames: list[FrameType]) -> None:
        """After a step. NumPy makes a new number even of a running best that stays."""
        self._replaced.update(self._changes(frames))
        for best in self._replaced.keys() & (each for each, is_new in self._bests() if is_new):
            before = self._held[best][-1]() if best in self._held else None
            if before is not None and float(before) == float(self._replaced[best]):
                self._held[best].append(_reference(self._replaced.pop(best)))

    def inheriting(self, checkpoint: Any) -> None:
        """It may hold the best score of the generations so far."""
        if type(checkpoint) is dict:
            self._inherited.extend(_reference(number) for _, number in _numbers(checkpoint))

    def loading(self) -> None:
        self._has_others = True

    def saving(self, saved: Any) -> None:
        if not (trained := self.trained):
            return
        if hasattr(type(saved), "save_own_variables"):  # Keras saves a model as it is now.
            self._has_saved_last |= saved is trained.trainer()
            return
        try:
            self.look_again(frames := own_frames(self._own_code))
            found = [each for each in _tensors_in(saved) if each.shape in trained.shapes]
            last = [*filter(trained.shares_memory_with, found)]
            self._has_others |= trained.is_keras or len(last) < len(found)
            if last and not self._has_others:
                # The best weights may have been put back with `copy_`, which nothing tells of.
                values = [each for frame in frames for each in variables_of(frame).values()]
                self._has_others = trained.has_copy(last[0], values)
            self._has_saved_last |= bool(last)
        except Exception:  # A tensor is lazy or hidden.
            self._has_others = True

    def saved(self, file: Any) -> None:
        """Another file may yet be moved or copied over it. Keras does not tell its file."""
        if not self.trained or self.trained.is_keras:
            return
        try:
            path = os.path.realpath(file.name if hasattr(file, "write") else file)
            status = os.stat(path)
            self.files[path] = status.st_ino, status.st_mtime_ns
        except Exception:  # It went to memory, or to a place that is not told.
            self._has_others = True

    def earlier(self) -> set[int]:
        """The ids of the numbers that the source had, or a variable before its latest one.

        The latest of a running best counts too, since the last weights did not beat it.
        There are none unless the last weights, and no others, were saved after the last step.
        """
        if self._has_others or not self._has_saved_last:
            return set()
        numbers = [number for turns in self._turns() for number in turns[:-1]]
        numbers += (each() for each in self._inherited)
        numbers += (each() for best, _ in self._bests() for each in self._held.get(best, ()))
        # A whole number may be a constant of the code, which is always the same object.
        # So may NaN and infinity, whose remainder is NaN.
        return {id(each) for each in numbers if each is not None and float(each) % 1 > 0}

    def varied(self) -> set[int]:
        """The ids of all numbers of the variables that have changed in training."""
        return {id(number) for turns in self._turns() for number in turns if number is not None}

    def latest(self) -> list[Any]:
        """The numbers that have replaced others since the last step."""
        return [number for variable, number in self._replaced.items() if variable in self._held]

    def possible_scores(self) -> list[Any]:
        """Of the last weights. A resumed call of one epoch has replaced none."""
        return [*self._replaced.values()] if self._inherited else self.latest()

    def of_folds(self) -> set[int]:
        """The ids of those latest numbers that change once for each model, as a sum over folds."""
        return {id(self._replaced[each]) for each in self._of_folds & self._replaced.keys()}

    def _bests(self) -> Iterator[tuple[Any, bool]]:
        """The mode tells a best score from a worst one, such as the peak of memory."""
        for code, line in self.lines.items() if self._mode else ():
            with suppress(OSError, SyntaxError):  # Its file may have gone or changed.
                for path, is_new in running_bests(code, line, str(self._mode)).items():
                    yield (code, path if path[1:] else path[0]), is_new

    def _turns(self) -> Iterator[list[Any]]:
        for variable, held in self._held.items():
            turns = [each() for each in held]
            turns += [self._replaced[variable]] if variable in self._replaced else []
            if len(turns) > 1:
                yield turns

    def _changes(self, frames: list[FrameType]) -> Iterator[tuple[Any, Any]]:
        """The variables that hold another number than they did at a step, each with that."""
        scopes = [(frame.f_code, variables_of(frame)) for frame in frames]
        for scope, variables in [*scopes, (None, self._history)]:
            for name, number in _numbers(dict(variables)):
                held = self._held.get((scope, name))
                if not held or held[-1]() is not number:
                    yield (scope, name), number


def _reference(number: Any) -> Callable[[], Any]:
    """A tensor may be a view of a large one, and so is not kept alive."""
    return weakref.ref(number) if type(number).__name__ == "Tensor" else lambda: number


def _numbers(variables: dict[Any, Any], is_inner: bool = False) -> Iterator[tuple[Any, Any]]:
    """Also those of a dict or an object. A list counts with its last item."""
    for name, value in variables.items():
        if type(value) is list and value:
            value = value[-1]
        if is_float(value) and not getattr(value, "requires_grad", False):
            yield name, value
        elif not is_inner:
            yield from (((name, key), n) for key, n in _numbers(dict(contents_of(value)), True))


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
    elif type(saved).__name__ == "Namespace":  # Of argparse.
        yield from _tensors_in(attributes_of(saved))
    elif not (isinstance(saved, (str, int, os.PathLike, type(None))) or is_float(saved)):
        raise TypeError(type(saved))
