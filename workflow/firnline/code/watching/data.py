"""Watching the files that no key covers: those that a call reads, writes, or fails to find."""

from __future__ import annotations

import glob
import json
import os
import re
import stat
from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable

from . import outputs
from .patterns import Patterns, may_match, start_of, suffix_of, widened
from .places import (
    SETTINGS,
    calling_frame,
    is_installed,
    is_of_the_machine,
    is_users_code,
    is_within,
    outside_name,
)
from .settled import Settled

_MOST_WRITTEN = 100
_MOST_LISTED = 500
_MOST_MISSING = 20
_MOST_HASHED = 1 << 30
_HDF5 = (".h5", ".hdf", ".hdf5", ".he5", ".nc", ".nc4")
# Where libraries keep their own state, and what they look for in the folders above.
_OF_LIBRARIES = re.compile(
    r"/\.[^/]+/|/\.git\w*$|/\.\w*(rc|profile)$|/profile\.d/|/(pyproject\.toml|setup\.cfg)$|\.(lock|pid)$"
)
_DATA = (".csv", ".grib", ".nc", ".npy", ".parquet", ".tif")


class DataWatch:
    def __init__(self, orders: dict[str, Any], report: Callable[..., None], file: str) -> None:
        self.settled = Settled()
        self._orders = orders
        self._report = report
        self._file = file
        self._results = os.path.dirname(orders["outputs"])
        self._inputs = {*orders["inputs"], *map(os.path.realpath, orders["inputs"])}
        self._seen: set[str] = set()
        self._patterns = Patterns()
        self._written: set[str] = set()
        self._listed: set[str] = set()
        self._missing: set[str] = set()
        self._informed_process = 0
        self._hashed = 0
        self._searched = ""

    def opened(self, given: str, flags: int) -> None:
        if flags & os.O_TRUNC:
            self.writes(given, is_replacing=True)
        elif flags & (os.O_WRONLY | os.O_RDWR):
            self.writes(given, is_replacing=False)
            if flags & os.O_APPEND:
                self.appends(given)
            if flags & os.O_RDWR:  # Often nothing is written, and then it was only read.
                self.reads(given, may_write=True)
        else:
            self.reads(given)

    def appends(self, given: str) -> None:
        if len(self._written) < _MOST_WRITTEN and (path := self._unlisted(given)):
            self._report("appended", path=path)

    def reads(self, given: str, *, may_write: bool = False) -> None:
        path = os.path.abspath(given)
        if (level := self._patterns.level_of(path)) is not None:
            self.settled.add(given, suffix_of(path), level)
        elif is_of_the_machine(os.path.dirname(path)) and not self._is_own(path):
            self.settled.add(given, "")
        elif path.endswith(".py") and calling_frame().f_globals.get("__name__") == "tokenize":
            return  # For the lines of a traceback or a warning.
        elif path not in self._seen and not self._is_in_source(path):
            self._seen.add(path)
            self._note_read(path, may_write)

    def _note_read(self, path: str, may_write: bool) -> None:
        try:
            status = os.stat(path)
        except OSError:
            self.misses(path)
            return
        if not stat.S_ISREG(status.st_mode):
            return
        outside = self._unlisted(path)
        if outside and self._informed_process != os.getpid():
            self._catch_up()
        level = self._patterns.add(path)
        if not outside or status.st_ctime >= self._orders["start"]:  # The call has made it.
            return
        facts = {"size": status.st_size, "stamp": status.st_mtime_ns, "may_write": may_write}
        self._report("file", path=outside, **facts)
        if level is not None:
            self._report("files", pattern=widened(outside)[: level + 1][-1])

    def reads_matches(self, folder: str, pattern: str) -> None:
        outside = self._unlisted(folder)
        if outside and self._unlisted(os.path.join(folder, pattern)):  # That may be an input.
            self._report("files", pattern=f"{glob.escape(outside)}/{pattern}")

    def _catch_up(self) -> None:
        """With the call's other processes. A DataLoader starts new ones for every epoch."""
        self._informed_process = os.getpid()
        with suppress(OSError, ValueError), open(self._file, encoding="utf-8") as lines:
            for event in (json.loads(line) for line in lines if line.startswith('{"kind": "file')):
                if event["kind"] == "files":
                    self._patterns.found.add(event["pattern"])
                elif event["path"] not in self._seen:
                    self._seen.add(event["path"])
                    self._patterns.add(event["path"])

    def writes(self, given: str, *, is_replacing: bool) -> None:
        # A file that was read is always told of, or its change would be taken for another's.
        if len(self._written) >= _MOST_WRITTEN and os.path.abspath(given) not in self._seen:
            return
        if not (path := self._unlisted(given) or self._shared_in_results(given)):
            return
        if path in self._written:
            return
        self._written.add(path)
        self._report("written", path=path, **self._before_writing(path, is_replacing))
        if is_replacing and not os.path.isdir(path):
            outputs.claim(self._orders["outputs"], self._orders["writer"], path)

    def _before_writing(self, path: str, is_replacing: bool) -> dict[str, Any]:
        """HDF5 renews the time of a file that it may write, and `pd.HDFStore` may by default."""
        facts = {"modified": self._orders["start"]}
        with suppress(OSError):
            status = os.stat(path)
            facts["modified"] = status.st_mtime
            is_old = status.st_ctime < self._orders["start"]
            fits = self._hashed + status.st_size <= _MOST_HASHED
            if path.endswith(_HDF5) and is_old and fits and not is_replacing:
                self._hashed += status.st_size
                facts["checksum"] = outputs.checksum(path)
        return facts

    def _shared_in_results(self, given: str) -> str | None:
        """Such as a file beside a function's frozen `__file__`, which all its runs share."""
        path = os.path.realpath(given)
        is_shared = is_within(path, self._results) and not is_within(path, self._orders["folder"])
        return path if is_shared and "/__pycache__/" not in path else None

    def lists(self, given: str) -> None:
        path = os.path.abspath(given)
        if path == self._searched:  # The search has said more exactly what it wants from it.
            self._searched = ""
            if os.path.exists(path):
                return
        is_import = calling_frame().f_globals.get("__name__", "").startswith("importlib")
        if is_import or len(self._listed) >= _MOST_LISTED or path in self._listed:
            return
        self._listed.add(path)
        if not os.path.exists(path):
            self.misses(path)
        elif (outside := self._unlisted(path)) and not is_of_the_machine(outside):
            self._report("listed", folder=outside)

    def searches(self, given: str) -> None:
        """`given` is a glob pattern."""
        pattern = os.path.abspath(given)
        start = start_of(pattern)
        if outside := self._unlisted(start):
            self._report("searched", pattern=outside + pattern[len(start) :])
            self._searched = start if "*" in pattern else ""
        elif (name := self._live_name(pattern)) and not name.endswith(".py"):
            # A search of the whole campaign folder could take long, so only its start is used.
            name = re.sub(r"(^|/)\*\*.*|^\*$", "", name)
            live = f"{glob.escape(self._orders['campaign'])}/{name}"
            if name and (match := next(glob.iglob(live), None)):
                self._note_missing(match, pattern)

    def misses(self, given: str) -> None:
        path = os.path.abspath(given)
        if name := self._live_name(path):
            self._note_missing(os.path.join(self._orders["campaign"], name), glob.escape(path))
        elif path.endswith(SETTINGS) and is_users_code(self._orders) and self._unlisted(path):
            self._report("absent", path=path)

    def _live_name(self, path: str) -> str | None:
        """What a path in the working folder or the frozen copy stands for, from the campaign."""
        if not self._is_own(path):
            return None
        frozen = self._orders["frozen"]
        name = os.path.relpath(path, frozen if is_within(path, frozen) else self._orders["work"])
        return outside_name(name) or name

    def _note_missing(self, live: str, sought: str) -> None:
        """`sought` is a glob pattern, and `live` what it would find outside a job."""
        live = os.path.normpath(live)
        if len(self._missing) >= _MOST_MISSING or live.endswith(".pyc"):
            return
        if is_within(live, self._results) or self._is_of_libraries(live):
            return
        if _holds_anything(live) and not any(glob.iglob(sought)):
            self._missing.add(live)
            self._report("missing", path=live, sought=sought, is_users=is_users_code(self._orders))

    def is_users_file(self, path: str) -> bool:
        return self._is_own(os.path.realpath(path)) or bool(self._unlisted(path))

    def _unlisted(self, given: str) -> str | None:
        """The full path, unless it is the job's, the machine's or an input."""
        path = os.path.abspath(given)
        real = os.path.realpath(path)
        if self._is_own(real) or path.endswith(".pyc"):
            return None
        listed = os.path.join(self._orders["campaign"], self._live_name(path) or path)
        if self.is_input(os.path.normpath(listed)) or self.is_input(real):
            return None
        folder = os.path.dirname(real)
        is_code = path.endswith(".py") or folder.endswith("/bin")
        if is_of_the_machine(folder) or (is_code and is_installed(folder)):
            return None
        if self._is_of_libraries(real) and ("/.git" in real or not is_users_code(self._orders)):
            return None
        return real if self._is_own(path) else path

    def _is_of_libraries(self, path: str) -> bool:
        # The campaign itself may lie in a hidden folder.
        shared = os.path.commonpath([path, self._orders["campaign"]]).rstrip("/")
        return bool(_OF_LIBRARIES.search(path[len(shared) :])) and not path.endswith(_DATA)

    def _is_own(self, path: str) -> bool:
        """Whether it is Firnline's. Users keep files of their own in the results folder too."""
        if not path.startswith(self._results + "/"):
            return any(is_within(path, own) for own in self._orders["own"])
        parts = path[len(self._results) + 1 :].split("/")
        return parts[0] == "frozen" or _is_key_folder("/".join([self._results, *parts[:3]]))

    def _is_in_source(self, path: str) -> bool:
        return bool(self._orders["source"]) and is_within(path, self._orders["source"])

    def is_input(self, path: str) -> bool:
        return any(is_within(path, entry) or may_match(path, entry) for entry in self._inputs)


@lru_cache(maxsize=1000)
def _is_key_folder(folder: str) -> bool:
    return os.path.exists(f"{folder}/plan.json")


def _holds_anything(path: str) -> bool:
    if not os.path.isdir(path):
        return os.path.exists(path)
    with suppress(OSError), os.scandir(path) as entries:
        return any(entries)
    return False
