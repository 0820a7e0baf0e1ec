"""The reads that tell nothing new. A call may make millions, so they are known by a lookup."""

from __future__ import annotations

from typing import Iterator

from .patterns import LEVELS

_MOST_QUICK = 10_000


class Settled:
    """Endings of file names, by their folder as the program spells it."""

    def __init__(self) -> None:
        self.quick: dict[str, tuple[str, ...]] = {}
        """The answers of `has` for the first folders, each without its last slash."""
        self._endings: dict[tuple[str, int], tuple[str, ...]] = {}
        """By a folder, and by how many levels below it the files' own folders lie."""

    def add(self, given: str, ending: str, depth: int = 0) -> None:
        """The files like this one, whatever the names of their last `depth` folders."""
        *_, key = (key for key in _places(given) if key[1] <= depth)
        if ending not in (endings := self._endings.get(key, ())):
            self._endings[key] = (*endings, ending)

    def has(self, given: str) -> bool:
        for key in _places(given):
            if given.endswith(endings := self._endings.get(key, ())):
                # An empty name would be that of both the root and the working folder.
                if (folder := given.rpartition("/")[0]) and len(self.quick) < _MOST_QUICK:
                    self.quick[folder] = tuple({*self.quick.get(folder, ()), *endings})
                return True
        return False

    def clear(self) -> None:
        self.quick.clear()
        self._endings.clear()


def _places(given: str) -> Iterator[tuple[str, int]]:
    """A file's folder, and those above it as far as each name is a step down. `..` is not."""
    folder = given[: given.rfind("/") + 1]
    for depth in range(LEVELS):
        yield folder, depth
        above, slash, name = folder[:-1].rpartition("/")
        if not name or name[0] == ".":
            return
        folder = above + slash
