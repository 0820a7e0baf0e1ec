"""Following a shell script's `cd`, so as to know where its relative names start."""

from __future__ import annotations

import os
import re

UNKNOWN = "\0"
"""Stands for a part of a line that only the shell can expand."""

_CHANGE = re.compile(
    r"""(?:^|[({"'|]|\b(?:do|else|if|then)\s)\s*(cd|pushd|popd)(?![^\s)])(?:\s+-[LPe-]\b)*\s*"""
    r"""(?:--\s+)?((?:"[^"]*"|'[^']*'|[^\s"'()|&<>])*)"""
)


class ShellFolder:
    """Where the target of a `cd` is unknown, it goes back to the start."""

    def __init__(self, start: str) -> None:
        self.start = self.now = self.previous = os.path.abspath(start)
        self._pushed: list[str] = []
        self._subshells: list[str] = []

    def follow(self, line: str) -> None:
        """`line` is one command, with its variables expanded."""
        change = _CHANGE.search(line)
        position = change.start(1) if change else 0
        self._follow_brackets(line[:position])
        if change:
            self._change(change[1], re.sub("[\"']", "", change[2]))
        self._follow_brackets(line[position:])

    def _follow_brackets(self, text: str) -> None:
        for bracket in re.findall("[()]", text):
            if bracket == "(":
                self._subshells.append(self.now)
            elif self._subshells:
                self.now = self._subshells.pop()

    def _change(self, command: str, target: str) -> None:
        if command == "pushd":
            self._pushed.append(self.now)
        if command == "popd":
            target = self._pushed.pop() if self._pushed else self.now
        elif target == "-":
            target = self.previous
        elif not target or re.search(f"[$`{UNKNOWN}]", target):
            target = self.start
        self.previous = self.now
        self.now = os.path.normpath(os.path.join(self.now, os.path.expanduser(target)))
