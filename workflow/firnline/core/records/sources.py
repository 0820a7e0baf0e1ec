"""Files that a result is made from, which are fingerprinted and never copied."""

import importlib.util
import json
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from firnline.core import files
from firnline.core.checksums import file_sha256, tree_checksums, tree_sha256
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder

PACKAGE = "package:"


class SourceFile(NamedTuple):
    """A file as a launch saw it. A Zarr store counts as one file."""

    name: str
    """Relative to the campaign folder, absolute, or `package:NAME/...` in an installed package."""
    size: int
    stamp: int
    """The modification time in nanoseconds; for a folder, the sum of its files' times."""
    member: str | None = None


def portable(path: str, campaign: Path) -> str:
    """`path` in the spelling that survives a move of the campaign folder."""
    if path.startswith(PACKAGE):
        return path
    path = os.path.normpath(path)
    return "." if path == str(campaign) else path.removeprefix(f"{campaign}/")


def locate(name: str, campaign: Path) -> Path:
    if not name.startswith(PACKAGE):
        return campaign / name
    package, _, rest = name.removeprefix(PACKAGE).partition("/")
    spec = importlib.util.find_spec(package) if package.isidentifier() else None
    if spec is None or not spec.submodule_search_locations:
        raise FirnlineError(f"'{name}' needs the Python package {package}. Install it.")
    return Path(next(iter(spec.submodule_search_locations)), rest)


def measure(path: Path | str) -> tuple[int, int]:
    """The size and stamp of a file or folder."""
    status = os.stat(path)
    if not stat.S_ISDIR(status.st_mode):
        return status.st_size, status.st_mtime_ns
    inside = [os.stat(f"{path}/{name}") for name in files.walk_files(path, follow_links=True)]
    return sum(s.st_size for s in inside), sum(s.st_mtime_ns for s in inside) % 2**63


def checksum(path: Path) -> str:
    if path.is_dir():
        return tree_sha256(tree_checksums(path, follow_links=True))
    return file_sha256(path)


def require_unchanged(source: SourceFile, campaign: Path, sha256: str | None = None) -> None:
    """Refuse a file that changed since launch. With its checksum known, a `touch` is no change."""
    path = locate(source.name, campaign)
    try:
        if measure(path) == (source.size, source.stamp) or (sha256 and checksum(path) == sha256):
            return
    except FileNotFoundError:
        raise FirnlineError(
            f"{path} was there at launch and is gone. Put it back, or launch again without it."
        ) from None
    raise FirnlineError(
        f"{path} changed after this job was launched. Launch again: the new content gets a new key."
    )


def write_listing(folder: KeyFolder, sources: Iterable[SourceFile]) -> None:
    files.create_once(folder.path / "sources.json", json.dumps(list(sources)).encode())


def read_listing(folder: KeyFolder) -> list[SourceFile]:
    path = folder.path / "sources.json"
    return [SourceFile(*row) for row in files.read_json(path)] if path.exists() else []


def write_checksums(folder: KeyFolder, checksums: Mapping[str, str]) -> None:
    files.create_once(folder.path / "checksums.json", files.json_bytes(checksums))


def read_checksums(folder: KeyFolder) -> dict[str, str]:
    """The SHA-256 of each source by name; empty until a job has read them all."""
    path = folder.path / "checksums.json"
    return files.read_json(path) if path.exists() else {}
