"""File locks. The system frees one when its holder dies, and keeps it while that is suspended.

They are record locks (`fcntl`), which hold across nodes on GPFS, where `flock` does not.
"""

import errno
import fcntl
import os
import struct
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from firnline.core.errors import FirnlineError

CURES = (
    "On GPFS, fcntl locks hold across nodes, unless the mount is an NFS export of it. Mount Lustre "
    "with `-o flock`, not `localflock` or `noflock`. On BeeGFS set `tuneUseGlobalFileLocks = "
    "true`. Mount NFS without `nolock` and with `local_lock=none`. Or put `results:` elsewhere."
)

# Linux's locks of an open file. Many builds of Python lack their names.
_OFD_SETLK, _OFD_SETLKW = 37, 38

# How a file system without locks answers. 524 is the kernel's own ENOTSUPP.
_REFUSALS = (errno.ENOSYS, errno.EOPNOTSUPP, errno.ENOLCK, 524)

_held: set[int] = set()


class NoLocks(FirnlineError):
    """The file system has none."""


def _let_go() -> None:
    """A forked child shares its parent's locks, and as an orphan would keep them for ever."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    for descriptor in _held:
        os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


os.register_at_fork(after_in_child=_let_go)


def _lock(descriptor: int, shared: bool, wait: bool) -> None:
    # Not `lockf`, whose lock is lost when the process closes any descriptor of the file.
    if sys.platform == "linux":
        whole_file = struct.pack("hhqqi4x", fcntl.F_RDLCK if shared else fcntl.F_WRLCK, 0, 0, 0, 0)
        fcntl.fcntl(descriptor, _OFD_SETLKW if wait else _OFD_SETLK, whole_file)
    else:  # Only Linux has record locks that belong to an open file.
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)


def take(descriptor: int, path: Path, *, shared: bool = False, wait: bool = False) -> bool:
    """False if another holds it. What was taken lasts until the descriptor is closed."""
    try:
        _lock(descriptor, shared, wait)
    except (BlockingIOError, PermissionError):
        return False
    except OSError as error:
        kind = NoLocks if error.errno in _REFUSALS else FirnlineError
        raise kind(f"Cannot lock {path}: {error.strerror}. {CURES}") from None
    return True


@contextmanager
def locked(path: Path, on_wait: Callable[[], None] | None = None) -> Iterator[int]:
    """Hold the lock of `path`, and give its descriptor. If it is taken, call `on_wait` and wait.

    Where locks are refused it enters at once, as where they stay on one node. So the caller needs
    a second line of defence, such as a guard's heartbeat.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    _held.add(descriptor)
    try:
        with suppress(NoLocks):
            if not take(descriptor, path):
                if on_wait:
                    on_wait()
                if not take(descriptor, path, wait=True):
                    raise FirnlineError(f"Cannot lock {path}: permission denied. {CURES}")
        yield descriptor
    finally:
        _held.discard(descriptor)
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    """Writes nothing."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not take(descriptor, path, shared=True)
    except NoLocks:
        return False
    finally:
        os.close(descriptor)


def are_refused(path: Path) -> bool:
    """By the file system that this file is on."""
    with path.open("rb") as file:
        try:
            take(file.fileno(), path, shared=True)
        except NoLocks:
            return True
    return False
