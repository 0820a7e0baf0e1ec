"""A copy of a store on the node's own disk, for file systems that dislike random reads.

Each process that reads a copy holds a shared lock on it. A copy that nobody holds is removed when
a reader exits, and when another is made.
"""

import atexit
import os
import shutil
import tempfile
import warnings
from pathlib import Path

from firnline.core.checksums import digest
from firnline.core.config.values import size_text
from firnline.core.errors import FirnlineError
from firnline.core.files import walk_files
from firnline.core.locking import guard, locks

SCRATCH_VARIABLE = "FIRNLINE_STAGE_DIR"

_held: dict[Path, int] = {}


def _root() -> Path:
    scratch = os.environ.get(SCRATCH_VARIABLE) or tempfile.gettempdir()
    return Path(scratch, f"firnline-stage-{os.getuid()}")


def copy_of(store: Path) -> Path:
    """This node's copy of `store`, made now if there is none; `store` itself if none fits."""
    root = _root()
    written = max(file.stat().st_mtime_ns for file in store.iterdir() if file.is_file())
    copy = root / digest([str(store), written])[:16]
    if copy in _held:
        return copy
    root.mkdir(mode=0o700, parents=True, exist_ok=True)
    if root.lstat().st_uid != os.getuid():
        raise FirnlineError(f"{root} belongs to someone else. Set ${SCRATCH_VARIABLE} elsewhere.")
    with guard.hold(root / "guard"):
        if locks.are_refused(root / "guard"):  # Only a lock tells that a copy is in use.
            warnings.warn(
                f"{root} has no file locks, so the store is read where it is. Set "
                f"${SCRATCH_VARIABLE} to a local disk.",
                stacklevel=2,
            )
            return store
        if not copy.exists():
            _remove_unused(root)
            size = sum((store / name).stat().st_size for name in walk_files(store))
            if size > (free := shutil.disk_usage(root).free):
                warnings.warn(
                    f"The store needs {size_text(size)} and {root} has {size_text(free)} free, so "
                    f"it is read where it is. Set ${SCRATCH_VARIABLE} to a larger local disk.",
                    stacklevel=2,
                )
                return store
            shutil.copytree(store, copy.with_suffix(".tmp"), copy_function=shutil.copyfile)
            copy.with_suffix(".tmp").rename(copy)
        _held[copy] = _open_lock(copy)
        locks.take(_held[copy], copy, shared=True, wait=True)
    return copy


def _open_lock(copy: Path) -> int:
    """A folder cannot carry a record lock, so one of its files does."""
    return os.open(copy / "zarr.json", os.O_RDWR | os.O_CREAT, 0o600)


@atexit.register
def _leave() -> None:
    if _held:
        release()


def release() -> None:
    """Give up this process's copies, and remove every copy on this node that nobody reads."""
    roots = {_root(), *(copy.parent for copy in _held)}
    while _held:
        os.close(_held.popitem()[1])
    for root in filter(Path.is_dir, roots):
        with guard.hold(root / "guard"):
            _remove_unused(root)


def _remove_unused(root: Path) -> None:
    for copy in filter(Path.is_dir, list(root.iterdir())):
        descriptor = _open_lock(copy)
        try:
            is_unused = locks.take(descriptor, copy)
        finally:
            os.close(descriptor)
        if is_unused:  # And stays so, since a new reader needs the root's guard.
            # Renamed first, so that a kill cannot leave half a copy under a whole one's name.
            shutil.rmtree(copy.rename(copy.with_suffix(".tmp")))
