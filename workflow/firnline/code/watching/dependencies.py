"""Watching what a process uses that its key may not cover: files and variables."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any, Callable

from . import events
from .commands import named_by
from .data import DataWatch
from .file_events import plain_path, with_sidecars
from .patterns import start_of
from .places import SETTINGS, is_within
from .variables import VariableWatch

# For each event, the place of the command among its arguments.
_COMMANDS = {"subprocess.Popen": 1, "os.system": 0, "os.posix_spawn": 1, "os.exec": 1}
_SEARCHES = {"pathlib.Path.glob": "", "pathlib.Path.rglob": "**/"}


class DependencyWatch:
    EVENTS = [events.ASKED, events.COPIED, events.MISSED, events.READ_MATCHES, *_COMMANDS]
    EVENTS += ["open", "os.rename", "os.listdir", "os.scandir", "glob.glob", *_SEARCHES]
    EVENTS += ["sqlite3.connect", "os.chdir", "os.putenv", "os.unsetenv"]

    def __init__(self, orders: dict[str, Any], report: Callable[..., None], file: str) -> None:
        self.data = DataWatch(orders, report, file)
        self._variables = VariableWatch(orders, report)
        self._orders = orders
        self._named: set[str] = set()

    def is_news(self, event: str, arguments: tuple[Any, ...]) -> bool:
        """False for what comes with every data file. `torch.load` asks for three variables."""
        if event == events.ASKED:
            return self._variables.is_news(*arguments)
        if event == "open" and isinstance(arguments[0], str) and not arguments[2] & events.WRITING:
            return not self.data.settled.has(arguments[0])
        return True

    def hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        # The program meets a bad path itself, and must get its own error.
        with suppress(OSError, TypeError, ValueError):
            if event == events.ASKED:
                self._variables.note(arguments[0])
            elif event == events.COPIED:
                self._variables.copied()
            elif event in ("os.putenv", "os.unsetenv"):
                self._variables.changed(os.fsdecode(arguments[0]))
            elif event == "os.chdir":
                self.data.settled.clear()
            elif event in _COMMANDS:
                folder = arguments[2] if event == "subprocess.Popen" else None
                self._hear_command(arguments[_COMMANDS[event]], os.fsdecode(folder or "."))
            else:
                self._hear_path(event, os.fsdecode(arguments[0] or "."), *arguments[1:])

    def _hear_path(self, event: str, path: str, *more: Any) -> None:
        if event == "open":
            # A bare name may be relative to an open folder, which the event leaves out.
            if more[0] is not None or "/" in path:
                self.data.opened(path, more[1])
        elif event == "sqlite3.connect":
            self.data.opened(plain_path(path), os.O_RDWR)
        elif event == "os.rename":
            self.data.writes(os.fsdecode(more[0]), is_replacing=True)
        elif event == events.MISSED:
            self.data.misses(path)
        elif event == events.READ_MATCHES:
            self.data.reads_matches(path, more[0])
        elif event == "glob.glob":
            self.data.searches(path)
        elif event in _SEARCHES:
            self.data.searches(f"{path}/{_SEARCHES[event]}{more[0]}")
        else:
            self.data.lists(path)

    def _hear_command(self, command: Any, start: str) -> None:
        words = [*map(os.fsdecode, command if isinstance(command, (list, tuple)) else [command])]
        # The argument of any other program may be a script in itself.
        is_copying = words and os.path.basename(words[0]) in ("cp", "rsync")
        text = (" " if is_copying else "\n").join(words)
        for kind, folder, name in named_by(text, start, self._is_new):
            path = os.path.join(folder, name)
            if kind == "variable":
                self._variables.note(name)
            elif kind == "output":
                self.data.writes(path, is_replacing=True)
            elif kind == "log":
                self.data.appends(path)
            elif kind == "pattern":
                self._hear_pattern(folder, os.path.normpath(name))
            elif os.path.isfile(path):
                for each in with_sidecars(path):
                    self.data.reads(each, may_write=True)
            elif name.endswith(SETTINGS) and not os.path.isabs(name):
                self.data.misses(path)

    def _hear_pattern(self, place: str, pattern: str) -> None:
        """A relative pattern starts at `place`, whose own name holds no wildcards."""
        start = start_of(pattern)
        folder = os.path.normpath(os.path.join(place, start))
        # The results change with every launch, and in a script `/*` is rarely a path.
        has_results = "**" in pattern and is_within(self._orders["outputs"], folder)
        if os.path.isdir(folder) and folder != "/" and not has_results:
            self.data.reads_matches(folder, pattern[len(start) :].lstrip("/"))

    def _is_new(self, path: str) -> bool:
        """And the user's: the start-up files of a shell or of conda ask for much of their own."""
        if path in self._named:
            return False
        self._named.add(path)
        # A look into a checkpoint's file would pass for the call's own read of it.
        source, place = self._orders["source"], os.path.abspath(path)
        if source and (is_within(place, source) or place in self._orders["copies"]):
            return False
        return not os.path.isfile(path) or self.data.is_users_file(path)
