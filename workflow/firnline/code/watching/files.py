"""Watching what a process does with its source checkpoint."""

from __future__ import annotations

import errno
import os
from typing import Any, Callable

from .events import WRITING
from .places import is_within


class FileWatch:
    EVENTS = ["open", "os.truncate"]

    def __init__(self, orders: dict[str, Any], report: Callable[..., None]) -> None:
        self.created: set[str] = set()
        """The Python files that this process wrote."""
        self._orders = orders
        self._report = report
        self._sealed = set(orders["sealed"])

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if isinstance(arguments[0], int):
            return
        given = os.fsdecode(arguments[0] or ".")
        # Such a name may be relative to an open folder, which the event leaves out.
        if event == "open" and arguments[1] is None and "/" not in given:
            return
        try:
            path = os.path.abspath(given)
        except FileNotFoundError:  # The working folder is gone.
            return
        source = self._orders["source"]
        if event == "os.truncate" or arguments[2] & WRITING:
            self.before_writing(path)
            if path.endswith(".py"):
                self.created.add(path)
        elif source and (is_within(path, source) or path in self._orders["copies"]):
            self._report("read", path=path)

    def before_writing(self, path: str) -> None:
        """Refuse a write to the source. A link to one of its files gives way to a copy."""
        source = self._orders["source"]
        if not source:
            return
        place = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
        if is_within(place, source):
            self._report("wrote", path=place)
            raise PermissionError(errno.EACCES, "A source checkpoint is read-only", path)
        try:
            status = os.stat(path)
        except OSError:
            return
        if status.st_ino in self._sealed and status.st_dev == os.stat(source).st_dev:
            import shutil

            shutil.copyfile(path, copy := f"{path}.{os.getpid()}.tmp")
            os.replace(copy, path)
        elif status.st_nlink == 1 and not status.st_mode & 0o200 and self._is_own(place):
            os.chmod(path, status.st_mode | 0o200)  # A shell copied it from the source.

    def _is_own(self, path: str) -> bool:
        return any(is_within(path, folder) for folder in self._orders["writable"])
