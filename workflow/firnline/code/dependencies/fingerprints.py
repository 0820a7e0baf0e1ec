"""Fingerprints of files and variables, which tell of a change and give away nothing."""

import fnmatch
import glob
import hashlib
import hmac
import os
import re
import secrets
import stat
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from firnline.core.checksums import file_sha256
from firnline.core.files import scratch_name

KEY_FILE = "dependencies.key"
# Hidden files, and the lock of an LMDB, which every reader changes.
_NO_DATA = r"\.|lock\.mdb$"


@dataclass(frozen=True)
class Listing:
    """The files behind a path or a glob pattern, as they are now."""

    folders: dict[str, str]
    """The names in each, joined by NUL, since there may be millions."""
    count: int
    size: int
    shape: str
    """A hash of the names and sizes."""
    stamp: int
    """The sum of their modification times."""
    changed: float
    """The latest time at which one was made or changed."""

    def files(self) -> Iterator[str]:
        for folder, names in self.folders.items():
            yield from (folder + name for name in names.split("\0"))


def list_files(path: str, is_pattern: bool, before: float | None = None) -> Listing:
    """With `before`, only those that were last modified before that time."""
    above, _, last = path.rpartition("/")
    matches = re.compile(rf"(?!{_NO_DATA}){fnmatch.translate(last)}").match if is_pattern else None
    folders: dict[str, str] = {}
    shape, count, size, stamp, changed = hashlib.sha256(), 0, 0, 0, 0.0
    for folder in sorted(glob.glob(f"{above}/", recursive=True)) if is_pattern else [f"{above}/"]:
        with suppress(OSError), _opened(folder) as descriptor:
            wanted = sorted(filter(matches, os.listdir(folder))) if matches else [last]
            names, sizes = [], array("q")
            for name in wanted:
                try:
                    status = os.stat(name, dir_fd=descriptor)
                except OSError:  # It is gone, or a broken link.
                    continue
                if stat.S_ISREG(status.st_mode) and (before is None or status.st_mtime < before):
                    names.append(name)
                    sizes.append(status.st_size)
                    stamp += status.st_mtime_ns
                    if status.st_ctime > changed:
                        changed = status.st_ctime
            if names:
                folders[folder] = "\0".join(names)
                shape.update(os.fsencode(f"{folder}\0{folders[folder]}\0") + sizes.tobytes())
                count, size = count + len(names), size + sum(sizes)
    return Listing(folders, count, size, shape.hexdigest()[:16], stamp % 2**63, changed)


@contextmanager
def _opened(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


class Hasher:
    """A plain hash of a password could be guessed. These need a key that is kept from readers."""

    def __init__(self, results: Path, *, may_write: bool = False) -> None:
        self._file = results / KEY_FILE
        self._may_write = may_write

    def of_value(self, name: str, value: str | None) -> str | None:
        return None if value is None else self._hashed(f"{name}={value}")

    def of_content(self, listing: Listing) -> str | None:
        """None if a file cannot be read."""
        try:
            checksums = [file_sha256(name) for name in listing.files()]
        except OSError:
            return None
        return self._hashed(" ".join(checksums))

    def _hashed(self, text: str) -> str:
        return hmac.new(self._key, os.fsencode(text), "sha256").hexdigest()[:32]

    @cached_property
    def _key(self) -> bytes:
        if not self._file.exists():
            if not self._may_write:
                return b""  # It was lost, so nothing will match.
            self._create_key()
        return self._file.read_bytes()

    def _create_key(self) -> None:
        """Those who may write the results may read it, since their launches need it."""
        scratch = scratch_name(self._file)
        scratch.touch(0o600)
        scratch.write_text(secrets.token_hex())
        writers = self._file.parent.stat().st_mode & 0o022
        scratch.chmod(0o400 | writers << 1)
        with suppress(FileExistsError):
            os.link(scratch, self._file)
        scratch.unlink()
