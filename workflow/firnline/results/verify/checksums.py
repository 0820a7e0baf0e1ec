"""Comparing files with their recorded checksums, each file once and several at a time."""

from collections.abc import Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from firnline.core.files import walk_files
from firnline.core.records.sources import checksum

_READERS = 8
_BATCH = 1024

Kind = Literal["changed", "lost", "added", "unreadable", "linked"]


@dataclass(frozen=True)
class Finding:
    kind: Kind
    path: Path
    detail: str = ""


class Checksums:
    def __init__(self) -> None:
        self._known: dict[Path, str | OSError] = {}

    def __len__(self) -> int:
        return len(self._known)

    def compare(self, recorded: Mapping[Path, str], detail: str = "") -> Iterator[Finding]:
        due = [path for path in recorded if path not in self._known]
        for start in range(0, len(due), _BATCH):
            batch = due[start : start + _BATCH]
            with ThreadPoolExecutor(_READERS) as pool:
                self._known.update(zip(batch, pool.map(_checksum, batch), strict=True))
        for path, sha256 in recorded.items():
            found = self._known[path]
            if isinstance(found, FileNotFoundError | NotADirectoryError):
                yield Finding("lost", path, detail)
            elif isinstance(found, OSError):
                yield Finding("unreadable", path, found.strerror or str(found))
            elif found != sha256:
                yield Finding("changed", path, detail)


def added_files(
    folder: Path, known: Container[str], detail: str = "", *, follow_links: bool = False
) -> Iterator[Finding]:
    try:
        names = list(walk_files(folder, follow_links=follow_links)) if folder.is_dir() else []
    except OSError as error:
        yield Finding("unreadable", folder, error.strerror or str(error))
        return
    for name in names:
        if name not in known:
            yield Finding("added", folder / name, detail)


def loose_links(folder: Path, run: Path, detail: str) -> Iterator[Finding]:
    """No checksum covers a link, so it must lead to a file that the run's records do cover."""
    for path in sorted(folder.rglob("*")) if folder.is_dir() else ():
        if path.is_symlink() and not path.exists():
            yield Finding("lost", path, f"{detail}; it links to {path.readlink()}")
        elif path.is_symlink() and not path.resolve().is_relative_to(run.resolve()):
            yield Finding("linked", path, f"{detail}; no record tells what {path.resolve()} held")


def _checksum(path: Path) -> str | OSError:
    try:
        return checksum(path)
    except OSError as error:
        return error
