"""One writer per key.

A guard is a lock, which does not mistake a suspended job for a dead one, and behind it a heartbeat,
for file systems whose locks do not reach other nodes, or that have none.
"""

import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from firnline.core.locking import heartbeat, locks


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

    @cache
    def tell_once() -> None:
        if on_wait:
            on_wait(_signature(path))

    with locks.locked(path, tell_once) as descriptor, heartbeat.beating(path, tell_once):
        me = f"process {os.getpid()} on {socket.gethostname()}"
        if signed:
            os.ftruncate(descriptor, 0)
            os.write(descriptor, (f"{me} ({job})" if job else me).encode())
        yield


def holder(path: Path) -> str | None:
    """Who holds the guard at `path`, if anyone. Writes nothing."""
    is_held = locks.is_locked(path) or any(map(heartbeat.is_beating, heartbeat.heartbeats(path)))
    return _signature(path) if is_held else None


def process_here(holder: str) -> int | None:
    """The id of the process that `holder` names, if that is on this host."""
    match = re.match(r"process (\d+) on (\S+)", holder)
    return int(match[1]) if match and match[2] == socket.gethostname() else None


def remove(path: Path) -> None:
    """Delete a guard that nobody will take again."""
    with suppress(OSError):
        for file in (*heartbeat.heartbeats(path), path):
            file.unlink()


def _signature(path: Path) -> str:
    try:
        return path.read_text(errors="replace")[:500] or "another process"
    except FileNotFoundError:
        return "another process"
