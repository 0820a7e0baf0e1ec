"""Reading the next batch in a thread while the trainer works on this one.

When a loop reads its current batch, the thread makes the same read for the next one. A read is a
function of its pointers alone, so it does not matter to the result who makes it, or when. The
clock therefore decides what is worth handing over.
"""

import contextvars
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np

from firnline.data.windows import switching
from firnline.data.windows.pointers import Pointers

Values = TypeVar("Values", np.ndarray, tuple[np.ndarray, np.ndarray])

WORTH_A_THREAD = 2e-4
"""Seconds. Handing a batch over takes more than it saves if the read or the step is shorter."""
WORTH_SWITCHING = 1e-3
"""Seconds. A shorter read is mostly Python itself, so taking turns sooner only slows the step."""
MOST_LOST = 0.02
"""Seconds by which the thread may slow a pass. It may get few turns, as on a busy core."""
MOST_BYTES = 2**30
"""A larger batch is not read ahead, since the job may lack the memory for one more."""
_GROUP_BYTES, _GROUP_BATCHES = 2**24, 16
"""Small batches are ordered several at a time, since waking the thread is most of their cost."""

_with_threads: set["ReadAhead"] = set()


class _Order:
    """One read, which the thread makes unless the trainer asks for it first."""

    def __init__(self, pointers: np.ndarray) -> None:
        self.pointers = pointers.tobytes()
        """As they were when it was given. The trainer may change its array."""
        self.is_wanted = True
        self._outcome: tuple[Any, float] | None = None
        self._lock = threading.Lock()

    def fill(self, read: Callable[[Any], Any]) -> None:
        with self._lock, suppress(Exception):  # The trainer's own read then raises it.
            if self.is_wanted:
                self._outcome = _timed(read, np.frombuffer(self.pointers, np.int64))

    def take(self) -> tuple[Any, float] | None:
        """It waits for a read that has begun."""
        with self._lock:
            outcome, self._outcome, self.is_wanted = self._outcome, None, False
        return outcome


class ReadAhead:
    """One pass over batches of pointers. `touch` brings a batch's pages into memory."""

    def __init__(
        self, batches: Sequence[Pointers], touch: Callable[[np.ndarray], None] | None
    ) -> None:
        self._batches, self._touch = batches, touch
        self._thread: ThreadPoolExecutor | None = None
        self._orders: dict[int, dict[Callable[..., Any], _Order]] = {}
        """By the number of a batch, and by read."""
        self._next_ordering: dict[Callable[..., Any], int] = {}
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
                    unwanted.is_wanted = False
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
        if number >= self._next_ordering.get(read, 0) and self._is_worth(seconds) and is_pure():
            self._order(read, number, values)
        self._waited_seconds += time.perf_counter() - start
        return values

    def end_thread(self) -> None:
        """It ends after the read that it is at. If the loop goes on, it starts another."""
        thread, orders, self._thread, self._orders = self._thread, self._orders, None, {}
        for by_read in list(orders.values()):
            for order in list(by_read.values()):
                order.is_wanted = False
        self._next_ordering = {}
        _with_threads.discard(self)
        if not _with_threads:
            switching.restore()
        if thread:
            with suppress(RuntimeError):  # The garbage collector may end a loop from that thread.
                thread.shutdown(cancel_futures=True)

    def _take(self, read: Callable[..., Any], number: int) -> tuple[Any, float] | None:
        order = self._orders.get(number, {}).pop(read, None)
        outcome = order.take() if order else None
        return outcome if order and order.pointers == self._batches[number].tobytes() else None

    def _is_worth(self, read_seconds: float) -> bool:
        is_slow = min(read_seconds, self._step_seconds) >= WORTH_A_THREAD
        return is_slow and self._lost_seconds < MOST_LOST

    def _order(self, read: Callable[..., Any], number: int, values: Values) -> None:
        """A group of the batches after this one. The next is due once half of them are taken."""
        size = sum(part.nbytes for part in values) if isinstance(values, tuple) else values.nbytes
        if size > MOST_BYTES:
            return
        count = min(_GROUP_BATCHES, max(1, _GROUP_BYTES // size))
        self._next_ordering[read] = number + count // 2 + 1
        group = []
        for later in range(number + 1, min(number + count + 1, len(self._batches))):
            orders = self._orders.setdefault(later, {})
            if read not in orders:
                orders[read] = _Order(self._batches[later])
                group.append(orders[read])
        is_ordered = bool(group) and self._submit(_fill, group, read) is not None
        if is_ordered and self._quickest[read] >= WORTH_SWITCHING:
            switching.shorten()

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any] | None:
        thread = self._thread = self._thread or ThreadPoolExecutor(1, "firnline-read-ahead")
        _with_threads.add(self)
        try:  # The context holds what `np.errstate` has set.
            return thread.submit(contextvars.copy_context().run, function, *arguments)
        except RuntimeError:  # No thread can start, or the process is ending.
            self.end_thread()
            return None


def _fill(group: list[_Order], read: Callable[[Any], Any]) -> None:
    for order in group:
        order.fill(read)


def _timed(read: Callable[[Any], Values], pointers: np.ndarray) -> tuple[Values, float]:
    start = time.perf_counter()
    return read(pointers), time.perf_counter() - start


def end_threads() -> None:
    """Those of all loops, also of one that was left early and is still held somewhere."""
    for loop in list(_with_threads):
        loop.end_thread()


# A child would inherit the orders, but not the thread that works on them.
os.register_at_fork(before=end_threads)
