"""Noticing when a program prints its score, or opens the file that it writes it to."""

from __future__ import annotations

import atexit
import os
import re
import sys
import time
from contextlib import suppress
from fnmatch import fnmatchcase
from types import FrameType
from typing import Any, Callable

from .frames import own_frames, variables_of
from .steps import Steps
from .unheard import Unheard, inside

_LONGEST_LINE = 1000
_TEXT_FILES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".log", ".txt")


def report_score(observers: list[Steps], report: Callable[..., None], **where: Any) -> None:
    """Also for a process that took no step, since its score replaces that of an earlier one."""
    with Unheard():
        found = (steps.provenance.facts() for steps in observers)
        facts: dict[str, Any] = next(filter(None, found), {})
    report("score", **where, **facts)


class Reporting:
    def __init__(
        self,
        orders: dict[str, Any],
        observers: Callable[[], list[Steps]],
        report: Callable[..., None],
    ) -> None:
        self._orders = orders
        self._observers = observers
        self._latest: dict[str, Any] = {}
        """The `time`, and the number that was `printed` or the `file` that was opened."""
        atexit.register(self._end, os.getpid(), report)
        self._line = ""
        for stream in (sys.stdout, sys.stderr) if orders["pattern"] else ():
            # The program's Python may be too old for the pattern, or may have no such stream.
            with suppress(re.error, AttributeError):
                stream.write = self._listening(stream.write, re.compile(orders["pattern"], re.M))  # type: ignore[method-assign]

    def _listening(self, write: Any, pattern: Any) -> Any:
        def listen(text: Any) -> Any:
            written = write(text)
            # `print` writes each of its arguments by itself.
            before, line = len(self._line), self._line + text
            self._line = line[-_LONGEST_LINE:].rpartition("\n")[2].rpartition("\r")[2]
            match = pattern.search(line, max(len(line) - _LONGEST_LINE, 0))
            if match and match.end(1) > before:
                self._printed(match[1])
            return written

        return listen

    def _printed(self, number: str) -> None:
        if getattr(inside, "busy", False):
            return
        with Unheard():
            frames = own_frames(self._orders["own_code"])
            while frames and _was_given(frames[0], number):  # As a user's own `log` was.
                del frames[0]
            self._note(frames, printed=number)

    def opening(self, file: Any) -> None:
        """For writing."""
        path = os.path.abspath(file) if isinstance(file, str) else ""
        patterns = (each.replace("**/", "*") for each in self._orders["logs"])
        if path.endswith(_TEXT_FILES) and any(fnmatchcase(path, each) for each in patterns):
            self._note(own_frames(self._orders["own_code"]), file=path)

    def _note(self, frames: list[FrameType], **where: str) -> None:
        """The frames begin with the one that has the score as a number."""
        self._latest = {"time": time.time(), **where}
        for steps in self._observers():
            steps.provenance.written(frames)

    def _end(self, process: int, report: Callable[..., None]) -> None:
        if self._latest and os.getpid() == process:
            report_score(self._observers(), report, **self._latest)


def _was_given(frame: FrameType, text: str) -> bool:
    code, variables = frame.f_code, variables_of(frame)
    # One more, for `*args`.
    given = map(variables.get, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + 1])
    flat = (part for each in given for part in (each if type(each) is tuple else [each]))
    return any(type(each) is str and text in each for each in flat)
