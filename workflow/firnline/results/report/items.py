"""The files of a report, and where they are kept between reports."""

import hashlib
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from firnline.core.checksums import digest
from firnline.core.files import json_bytes, read_json, replace_file
from firnline.core.records.models import FORMAT

_INDEX = "index.json"


@dataclass(frozen=True)
class Item:
    title: str
    suffix: str
    content: bytes

    @property
    def file_name(self) -> str:
        return f"{re.sub(r'[^a-z0-9]+', '-', self.title.lower())}.{self.suffix}"


Stored = list[tuple[str, Path]]
"""Each item's title and file."""


@dataclass(frozen=True)
class Shelf:
    results: Path
    spare: Path
    """Stands in for `results` where that is read-only or full."""

    def put(self, place: str, items: Iterable[Item]) -> Stored:
        return [(item.title, self._write(place, item)) for item in items]

    def _write(self, place: str, item: Item) -> Path:
        # A report of a campaign that was never launched must not make its results folder.
        with suppress(OSError):
            if self.results.is_dir():
                return _update(self.results / place / item.file_name, item.content)
        return _update(self.spare / place / item.file_name, item.content)

    def cached(self, place: str, cause: Any, draw: Callable[[], Iterable[Item]]) -> Stored:
        """Draw again only if `cause` or the drawing code has changed."""
        stamp = digest([cause, _drawing_code()])
        for folder in (self.results / place, self.spare / place):
            with suppress(OSError, ValueError, KeyError, TypeError):
                index = read_json(folder / _INDEX)
                if index["stamp"] == stamp and all(
                    _sha256((folder / name).read_bytes()) == sha256
                    for _, name, sha256 in index["items"]
                ):
                    return [(title, folder / name) for title, name, _ in index["items"]]
        items = list(draw())
        listed = [(item.title, item.file_name, _sha256(item.content)) for item in items]
        index = {"format": FORMAT, "stamp": stamp, "items": listed}
        return self.put(place, [*items, Item("index", "json", json_bytes(index))])[:-1]


def _update(file: Path, content: bytes) -> Path:
    if not file.is_file() or file.read_bytes() != content:
        replace_file(file, content, durable=False)
    return file


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@cache
def _drawing_code() -> list[str]:
    return [_sha256(file.read_bytes()) for file in sorted(Path(__file__).parent.glob("*.py"))]
