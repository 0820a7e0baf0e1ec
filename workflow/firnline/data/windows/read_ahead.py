"""Reading the next batch in a thread while the trainer works on this one.

When a loop reads its current batch, the thread makes the same read for the next one. A read is a
function of its pointers alone, so it does not matter to the result who makes it, or when. The
clock therefore decides what is worth handing over.
"""

import contextvars
import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import numpy as np

from firnline.data.windows.pointers import Pointers

Values = TypeVar("Values", np.ndarray, tuple[np.ndarray, np.ndarray])

WORTH_A_THREAD = 2e-4
"""Seconds. Handing a batch over takes more than it saves if the read or the step is shorter."""
MOST_LOST = 0.02
"""Seconds by which the thread may slow a pass. Steps in plain Python leave it few turns."""
MOST_BYTES = 2**30
"""A larger batch is not read ahead, since the job may lack the memory for one more."""
_GROUP_BYTES, _GROUP_BATCHES = 2**24, 16
"""Small batches are ordered several at a time, since waking the thread is most of their cost."""

_with_threads: set["ReadAhead"] = set()


class _Order(NamedTuple):
    pointers: bytes
    """As they were when it was given. The trainer may change its array."""
    outcome: Future[tuple[Any, float]]


class ReadAhead:
    """One pass over batches of pointers. `touch` brings a batch's pages into memory."""

    def __init__(
        self, batches: Sequence[Pointers], touch: Callable[[np.ndarray], None] | None
    ) -> None:
        self._batches, self._touch = batches, touch
        self._thread: ThreadPoolExecutor | None = None
        self._orders: dict[int, dict[Callable[..., Any], _Order]] = {}
        """By the number of a batch, and by read."""
        self._number = 0
        self._step_seconds = float("inf")
        self._waited_seconds = 0.0
        self._quickest: dict[Callable[..., Any], float] = {}
        self._lost_seconds = 0.0
        """How much longer the trainer has waited for ordered batches than it takes to read them."""

    def __iter__(self) -> Iterator[Pointers]:
        try:
            for number, batch in enumerate(self._batches):
                self._number, self._waited_seconds, touching = number, 0.0, None
                if self._touch and not self._orders and number + 1 < len(self._batches):
                    touching = self._submit(self._touch, self._batches[number + 1])
                batch.loop, start = self, time.perf_counter()
                try:
                    yield batch
                finally:
                    batch.loop = None
                self._step_seconds = time.perf_counter() - start - self._waited_seconds
                if touching:
                    touching.cancel()
                for unwanted in list(self._orders.pop(number, {}).values()):
                    unwanted.outcome.cancel()
        finally:
            self.end_thread()

    def read(
        self, read: Callable[[Any], Values], pointers: Pointers, is_pure: Callable[[], bool]
    ) -> Values:
        """`read(pointers)`, as an array that nobody else has. It may show that it is not pure."""
        start, number = time.perf_counter(), self._number
        if pointers is not self._batches[number]:  # Another thread has moved the loop on.
            return read(pointers)
        values: Values
        was_ordered = read in self._orders.get(number, ())
        values, seconds = self._take(read, number) or _timed(read, pointers)
        self._quickest[read] = min(seconds, self._quickest.get(read, seconds))
        if was_ordered:
            self._lost_seconds += time.perf_counter() - start - self._quickest[read]
        size = sum(part.nbytes for part in values) if isinstance(values, tuple) else values.nbytes
        is_slow = min(seconds, self._step_seconds) >= WORTH_A_THREAD
        if is_slow and self._lost_seconds < MOST_LOST and size <= MOST_BYTES and is_pure():
            self._order(read, number, min(_GROUP_BATCHES, max(1, _GROUP_BYTES // size)))
        self._waited_seconds += time.perf_counter() - start
        return values

    def end_thread(self) -> None:
        """It ends after the read that it is at. If the loop goes on, it starts another."""
        thread, self._thread, self._orders = self._thread, None, {}
        _with_threads.discard(self)
        if thread:
            with suppress(RuntimeError):  # The garbage collector may end a loop from that thread.
                thread.shutdown(cancel_futures=True)

    def _take(self, read: Callable[..., Any], number: int) -> tuple[Any, float] | None:
        """None also after an error, which the trainer's own read then raises in its place."""
        order = self._orders.get(number, {}).pop(read, None)
        if not order or order.outcome.cancel() or order.pointers != self._batches[number].tobytes():
            return None
        return None if order.outcome.exception() else order.outcome.result()

    def _order(self, read: Callable[..., Any], number: int, count: int) -> None:
        """The `count` batches after this one, unless half of them are ordered already."""
        if read in self._orders.get(number + (count + 1) // 2, ()):
            return
        for later in range(number + 1, min(number + count + 1, len(self._batches))):
            orders = self._orders.setdefault(later, {})
            if read not in orders:
                pointers = np.array(self._batches[later])
                if outcome := self._submit(_timed, read, pointers):
                    orders[read] = _Order(pointers.tobytes(), outcome)

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any] | None:
        thread = self._thread = self._thread or ThreadPoolExecutor(1, "firnline-read-ahead")
        _with_threads.add(self)
        try:  # The context holds what `np.errstate` has set.
            return thread.submit(contextvars.copy_context().run, function, *arguments)
        except RuntimeError:  # No thread can start, or the process is ending.
            self.end_thread()
            return None


def _timed(read: Callable[[Any], Values], pointers: np.ndarray) -> tuple[Values, float]:
    start = time.perf_counter()
    return read(pointers), time.perf_counter() - start


def end_threads() -> None:
    """Those of all loops, also of one that was left early and is still held somewhere."""
    for loop in list(_with_threads):
        loop.end_thread()


# A child would inherit the orders, but not the thread that works on them.
os.register_at_fork(before=end_threads)
