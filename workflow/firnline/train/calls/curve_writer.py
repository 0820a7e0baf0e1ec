"""What one process logs during a call. No fault here may reach the trainer."""

import atexit
import json
import math
import os
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from firnline.code.watching.unheard import Unheard
from firnline.train.lineage.curve_file import (
    LONGEST_NAME,
    MOST_NAMES,
    Curves,
    Point,
    append_points,
)

DENSE_POINTS = 4096
"""So many of a curve's points are all written. Then every second is, then every fourth, and so on.

Each of those strides lasts until the count has doubled.
"""
_HOLD_SECONDS = 1.0
"""A point that is not written at once waits no longer than this."""
_FREE_SECONDS, _WRITING_SHARE = 0.25, 0.01
_MOST_WARNINGS = 5


class CurveWriter:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._events = file.with_suffix(".watch")
        """The call's events. That file is removed when the call is over."""
        self._rank = 0
        self._lock = threading.RLock()  # A signal handler may log too.
        self._counts: dict[str, int] = {}
        self._due: Curves = {}
        self._skipped: dict[str, tuple[float, float, float]] = {}
        """Each curve's latest point, if the stride passed over it."""
        self._start, self._write_seconds = time.monotonic(), 0.0
        self._timer: threading.Timer | None = None
        self._warnings: set[str] = set()

    def log(self, step: Any, metrics: Mapping[Any, Any], *, warns: bool = True) -> None:
        """Without a step, each curve counts its points from 1."""
        given = None if step is None else _step(step)
        with self._lock:
            if warns and given is None and step is not None:
                self._warn(
                    "trial.log was given a step that is no number, so it counted the points."
                )
            self._take(given, metrics, time.time(), warns)
            if self._due and self._can_afford_a_write():
                self._write()
            if (self._due or self._skipped) and not self._timer:
                self._flush_soon()

    def flush(self) -> None:
        with self._lock:
            while self._skipped:
                name, point = self._skipped.popitem()
                self._due.setdefault(name, []).append(Point(*point))
            if self._timer:
                self._timer.cancel()
                self._timer = None
            if self._due:
                self._write()

    def _take(
        self, step: float | None, metrics: Mapping[Any, Any], now: float, warns: bool
    ) -> None:
        for key, logged in metrics.items():
            name, value = str(key), logged if type(logged) is float else _number(logged)
            if value is None:
                if isinstance(logged, dict):
                    inner = {f"{name}/{own}": each for own, each in logged.items()}
                    self._take(step, inner, now, warns)
                elif warns and logged is not None:
                    self._warn(f"trial.log left out {name[:60]!r}, which is not one number.")
            elif name in self._counts or self._admits(name):
                count = self._counts[name] = self._counts.get(name, 0) + 1
                point = count if step is None else step, value, now
                if count % (1 << (count // DENSE_POINTS).bit_length()):
                    self._skipped[name] = point
                else:
                    self._skipped.pop(name, None)
                    self._due.setdefault(name, []).append(Point(*point))

    def _admits(self, name: str) -> bool:
        if len(self._counts) < MOST_NAMES and len(json.dumps(name)) - 2 <= LONGEST_NAME:
            return True
        self._warn(
            f"Some curves were left out: a call may log {MOST_NAMES:,} names of up to "
            f"{LONGEST_NAME} characters."
        )
        return False

    def _can_afford_a_write(self) -> bool:
        """On a network file system, one may take longer than a step of training."""
        elapsed = time.monotonic() - self._start
        return self._write_seconds < _FREE_SECONDS + _WRITING_SHARE * elapsed

    def _flush_soon(self) -> None:
        self._timer = threading.Timer(_HOLD_SECONDS, self.flush)
        self._timer.name, self._timer.daemon = "firnline-curves", True
        with suppress(RuntimeError):  # No thread can be had. The call's end writes them.
            self._timer.start()

    def _write(self) -> None:
        curves, self._due, start = self._due, {}, time.monotonic()
        self._rank = self._rank or _rank()  # The last points may outlast the process group.
        if self._rank:
            curves = {f"{name}/rank{self._rank}": points for name, points in curves.items()}
        with suppress(OSError), Unheard():
            # A trial can outlast its call, in a thread or in a pickled model.
            if self._events.exists():
                append_points(self._file, curves)
        self._write_seconds += time.monotonic() - start

    def _warn(self, text: str) -> None:
        """Among the call's events. In its output, a pattern of `metrics_from` might match it."""
        if text in self._warnings or len(self._warnings) >= _MOST_WARNINGS:
            return
        self._warnings.add(text)
        with suppress(OSError), Unheard():
            events = os.open(self._events, os.O_WRONLY | os.O_APPEND)
            with open(events, "w") as file:
                print(json.dumps({"kind": "warning", "text": text}), file=file)


_writers: dict[Path, CurveWriter] = {}
os.register_at_fork(after_in_child=_writers.clear)  # Their locks and timers are the parent's.


def writer_of(file: Path) -> CurveWriter:
    return _writers.get(file) or _writers.setdefault(file, CurveWriter(file))


@atexit.register
def close_writers() -> None:
    while _writers:
        _writers.popitem()[1].flush()


def _number(value: Any) -> float | None:
    if isinstance(value, str | bytes):
        return None
    try:  # `float` warns of a tensor that has a gradient, and `item` does not.
        return float(value.item() if hasattr(value, "item") else value)
    except Exception:  # Each library has its own error for an array that is not one number.
        return None


def _step(step: Any) -> float | None:
    if type(step) is int and abs(step) < 2**63:  # The usual case, and much quicker.
        return step
    number = _number(step)
    if number is None or not math.isfinite(number):
        return None
    return int(number) if number.is_integer() else number


def _rank() -> int:
    distributed: Any = sys.modules.get("torch.distributed")
    # Another thread may be importing it, or ending the process group.
    with suppress(AttributeError, ValueError, RuntimeError):
        if distributed and distributed.is_initialized():
            return int(distributed.get_rank())
    return 0
