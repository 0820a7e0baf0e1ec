"""Naming the files that were read: one by one while they are few, and then by glob patterns."""

from __future__ import annotations

import fnmatch
import glob
import os
import re

_MOST_SINGLE = 250
_MOST_SIBLINGS = 32
LEVELS = 4


def suffix_of(path: str) -> str:
    """Empty for a number, as in the name of a Zarr chunk."""
    suffix = os.path.splitext(path)[1]
    return suffix if suffix[1:2].isalpha() and suffix[1:].isalnum() else ""


def start_of(pattern: str) -> str:
    """The folder above its first wildcard."""
    return os.path.dirname(re.split(r"[*?[]", pattern)[0])


def may_match(path: str, pattern: str) -> bool:
    """Looser than a search, since a `*` here also spans folders."""
    return fnmatch.fnmatch(path, pattern.replace("**/", "*"))


def widened(path: str) -> list[str]:
    """For /a/b/c/1.nc: /a/b/c/*.nc, /a/b/*/*.nc and /a/*/*/*.nc."""
    return _wider(glob.escape(path))


def _wider(pattern: str) -> list[str]:
    parts, last = pattern.split("/"), "*" + suffix_of(pattern)
    levels = range(1, min(LEVELS, len(parts) - 2) + 1)
    return ["/".join([*parts[:-level], *["*"] * (level - 1), last]) for level in levels]


class Patterns:
    def __init__(self) -> None:
        self.found: set[str] = set()
        self._count = 0
        self._below: dict[str, set[str]] = {}

    def covers(self, path: str) -> bool:
        return self.level_of(path) is not None

    def level_of(self, path: str) -> int | None:
        """The place in `widened` of the broadest pattern that has this file."""
        wider = widened(path) if self.found else []
        return max((n for n, pattern in enumerate(wider) if pattern in self.found), default=None)

    def broadest(self) -> set[str]:
        """Those that no other includes."""
        return {each for each in self.found if self.found.isdisjoint({*_wider(each)} - {each})}

    def add(self, path: str) -> int | None:
        """If this file is one too many: the place in `widened` of the pattern that now has it."""
        self._count += 1
        narrower = path
        for level, pattern in enumerate(widened(path)):
            below = self._below.setdefault(pattern, set())
            below.add(narrower)
            if self._count > _MOST_SINGLE and len(below) > _MOST_SIBLINGS:
                self.found.add(pattern)
                return level
            narrower = pattern
        return None
