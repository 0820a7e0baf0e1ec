"""How files are first used by any process on this host, as the kernel's inotify tells.

It sees compiled code and programs in any language. On a network file system it sees all that this
host does, and nothing that other hosts do.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

# From <sys/inotify.h>.
_ACCESS, _MODIFY, _CLOSE_WRITE, _CLOSE_NOWRITE, _OPEN = 0x1, 0x2, 0x8, 0x10, 0x20
_DELETE_SELF, _OVERFLOW, _ONESHOT = 0x400, 0x4000, 0x80000000
_EVENT = struct.Struct("iIII")

OPENED = _OPEN
"""For a file that cannot be written."""
READ = _ACCESS | _CLOSE_NOWRITE
"""For a file that is yet to be written. One that is mapped into memory shows only as it closes."""
READ_OR_REPLACED = READ | _CLOSE_WRITE | _MODIFY | _DELETE_SELF
"""For a file that may be saved over. To read it after that is not to read what it held."""

_libc = ctypes.CDLL(None)


@dataclass
class FirstUse:
    """Complete once the block is over."""

    read: set[Path] = field(default_factory=set)
    replaced: set[Path] = field(default_factory=set)
    is_known: bool = True
    """False if the kernel's limits left a file unwatched."""


@functools.cache
def _queue() -> int:
    """One for the life of the process, since closing it takes longer than a short call."""
    return int(_libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))


@contextmanager
def first_use(files: Mapping[Path, int]) -> Iterator[FirstUse]:
    """Each file comes with the events that count for it. Only the first of them is kept."""
    use = FirstUse()
    if files and _queue() < 0:
        _queue.cache_clear()  # Another process may have made room since.
    watches: dict[int, list[Path]] = {}  # Hard links share one.
    for file, events in files.items():
        mask = ctypes.c_uint32(events | _ONESHOT)
        if (number := _libc.inotify_add_watch(_queue(), os.fsencode(file), mask)) < 0:
            use.is_known = False
        else:
            watches.setdefault(number, []).append(file)
    try:
        yield use
    finally:
        for number, event in _events() if watches else ():
            if event & _OVERFLOW:
                use.is_known = False
            elif event & (_MODIFY | _DELETE_SELF):
                use.replaced.update(watches.pop(number, ()))
            elif event & (_OPEN | READ | _CLOSE_WRITE):
                use.read.update(watches.pop(number, ()))
        for number in watches:
            _libc.inotify_rm_watch(_queue(), number)
        if watches:
            _events()  # Each removal is an event too.


def _events() -> list[tuple[int, int]]:
    """An event of a watched file carries no name, so all have one size."""
    data = bytearray()
    with suppress(BlockingIOError):
        while True:
            data += os.read(_queue(), 1 << 16)
    return [(number, event) for number, event, _, _ in _EVENT.iter_unpack(data)]
