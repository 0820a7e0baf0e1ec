"""One writer per key.

The guard is `flock`: the system frees it when its holder dies, and unlike a heartbeat it does not
mistake a suspended job for a dead one.
"""

import fcntl
import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from firnline.errors import FirnlineError

_held: set[int] = set()


def _let_go() -> None:
    """A forked child shares its parent's locks, and as an orphan would keep them for ever."""
    nothing = os.open(os.devnull, os.O_RDONLY)
    for descriptor in _held:
        os.dup2(nothing, descriptor, inheritable=False)
    os.close(nothing)


os.register_at_fork(after_in_child=_let_go)


@contextmanager
def hold(
    path: Path,
    on_wait: Callable[[str], None] | None = None,
    *,
    signed: bool = True,
    job: str | None = None,
) -> Iterator[None]:
    """Hold the guard at `path`. If it is taken, tell `on_wait` by whom, and wait.

    A signed guard says who holds it, with the batch `job` if there is one. An unsigned guard's file
    never changes.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    _held.add(descriptor)
    try:
        if not _try_lock(descriptor, fcntl.LOCK_EX, path):
            if on_wait:
                on_wait(_description(descriptor))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        me = f"process {os.getpid()} on {socket.gethostname()}"
        if signed:
            os.ftruncate(descriptor, 0)
            os.write(descriptor, (f"{me} ({job})" if job else me).encode())
        yield
    finally:
        _held.discard(descriptor)
        os.close(descriptor)


def holder(path: Path) -> str | None:
    """Who holds the guard at `path`, if anyone. Writes nothing."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None
    try:
        return None if _try_lock(descriptor, fcntl.LOCK_SH, path) else _description(descriptor)
    finally:
        os.close(descriptor)


def _try_lock(descriptor: int, kind: int, path: Path) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError as error:
        raise FirnlineError(
            f"Cannot lock {path}: {error.strerror}. Put `results:` on a file system with flock "
            "(on Lustre, one mounted with -o flock)."
        ) from None
    return True


def _description(descriptor: int) -> str:
    return os.pread(descriptor, 500, 0).decode(errors="replace") or "another process"
