"""Deleting a result, so that a kill leaves all of it or none."""

import os
import shutil
import stat
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

TRASH = ".trash"


def size_of(path: Path) -> int:
    """The bytes that deleting `path` frees. Links are not followed."""
    total, seen = 0, Counter[int]()
    for folder, _, names in () if path.is_symlink() else os.walk(path):
        for name in names:
            with suppress(OSError):  # A live job may be replacing it.
                file = os.lstat(os.path.join(folder, name))
                seen[file.st_ino] += 1
                if seen[file.st_ino] == file.st_nlink:  # No other key links to it.
                    total += file.st_size
    return total


def set_aside(path: Path) -> Path:
    """Make `path` vanish in one step, so that no launch ever finds half a result."""
    if path.parent.name == TRASH:
        return path
    aside = path.parent / TRASH / f"{path.name}-{uuid.uuid4().hex[:8]}"
    aside.parent.mkdir(exist_ok=True)
    return path.rename(aside)


def erase(aside: Path) -> None:
    if aside.is_symlink():
        aside.unlink(missing_ok=True)
        return
    shutil.rmtree(aside, ignore_errors=True)
    if aside.exists():  # A trainer may have left folders that are read-only.
        aside.chmod(stat.S_IRWXU)
        for folder, inner, _ in os.walk(aside):
            for path in (Path(folder, name) for name in inner):
                if not path.is_symlink():
                    path.chmod(stat.S_IRWXU)
        shutil.rmtree(aside)


def remove_empty_parents(asides: Iterable[Path]) -> None:
    """The caller holds the results, since a launch may be about to write there."""
    for trash in {aside.parent for aside in asides}:
        with suppress(OSError):
            trash.rmdir()
            trash.parent.rmdir()
