"""Watching the files that a process opens: its source, and the live campaign folder."""

from __future__ import annotations

import errno
import fnmatch
import os
import re
from typing import Any, Callable

from .places import is_installed, is_within, outside_name

_WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
_MOST_NAMED = 5


class FileWatch:
    EVENTS = ["open", "os.truncate", "os.listdir", "os.scandir"]
    EVENTS += ["glob.glob", "pathlib.Path.glob", "pathlib.Path.rglob"]

    def __init__(self, orders: dict[str, Any], report: Callable[..., None]) -> None:
        self.created: set[str] = set()
        """The Python files that this process wrote."""
        self._orders = orders
        self._report = report
        self._sealed = set(orders["sealed"])
        self._named: set[str] = set()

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
        if event == "os.truncate" or (event == "open" and arguments[2] & _WRITING):
            self.before_writing(path)
            if path.endswith(".py"):
                self.created.add(path)
            self._note_live(path)
        elif event.endswith("glob"):
            inner = "**/" if event.endswith("rglob") else ""
            self._note_missing(f"{path}/{inner}{arguments[1]}" if event != "glob.glob" else path)
        else:
            source, work = self._orders["source"], self._orders["work"]
            is_source = source and (is_within(path, source) or path in self._orders["copies"])
            if event == "open" and is_source:
                self._report("read", path=path)
            self._note_live(path)
            if is_within(path, work) and not os.path.lexists(path):
                self._note_missing(path)
            elif is_within(path, self._orders["frozen"]) and not os.path.lexists(path):
                self._note_left_behind(path)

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

    def is_input(self, path: str) -> bool:
        return any(
            is_within(path, entry) or fnmatch.fnmatch(path, entry.replace("**/", "*"))
            for entry in self._orders["inputs"]
        )

    def _is_unlisted(self, path: str) -> bool:
        return (
            len(self._named) < _MOST_NAMED
            and is_within(path, self._orders["campaign"])
            and not any(is_within(path, own) for own in self._orders["own"])
            and not path.endswith((".py", ".pyc"))
            # Tools look upwards for such folders as .git.
            and not path.startswith(self._orders["campaign"] + "/.")
            and not self.is_input(path)
        )

    def _note_live(self, path: str) -> None:
        if self._is_unlisted(path) and not is_installed(os.path.dirname(path)):
            holds_inputs = any(is_within(entry, path) for entry in self._orders["inputs"])
            # Imports list the folders on their path, and the watch over imports judges those.
            if os.path.isfile(path) or not (holds_inputs or _is_import_folder(path)):
                self._name("live", path)

    def _note_missing(self, pattern: str) -> None:
        """What the campaign folder has under this name, and the working folder lacks."""
        import glob

        work, campaign = self._orders["work"], self._orders["campaign"]
        if not is_within(pattern, work):
            return
        # A search of the whole campaign folder could take long, so only its start is looked at.
        relative = re.sub(r"(^|/)\*\*.*", "", os.path.relpath(pattern, work))
        match = next(glob.iglob(f"{glob.escape(campaign)}/{relative}"), None) if relative else None
        if match and self._is_unlisted(match := os.path.normpath(match)):
            name = os.path.relpath(match, campaign)
            if not os.path.lexists(f"{work}/{name}"):
                self._name("missing", match)

    def _note_left_behind(self, path: str) -> None:
        """What a library from outside looks for beside its frozen copy, and has only at home."""
        name = outside_name(os.path.relpath(path, self._orders["frozen"]))
        if not name or name.endswith(".pyc") or len(self._named) >= _MOST_NAMED:
            return
        if os.path.exists(os.path.join(self._orders["campaign"], name)):
            self._named.add(path)
            self._report("left", path=name)

    def _name(self, kind: str, path: str) -> None:
        self._named.add(path)
        self._report(kind, path=os.path.relpath(path, self._orders["campaign"]))


def _is_import_folder(path: str) -> bool:
    import sys

    return path in sys.path_importer_cache or path in map(os.path.abspath, sys.path)
