"""How files are first used by any process on this host, as the kernel's inotify tells.

It sees compiled code and programs in any language. On a network file system it sees all that this
host does, and nothing that other hosts do.
"""

import ctypes
import functools
import os
import struct
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from firnline.code.watching.unheard import Unheard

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


class _Watches:
    """Those that have had no event yet."""

    def __init__(self, events: Mapping[Path, int]) -> None:
        self.use = FirstUse()
        self._events = events
        self._files: dict[int, list[Path]] = {}  # By the watch's number. Hard links share one.

    def add(self, files: Iterable[Path]) -> None:
        for file in files:
            mask = ctypes.c_uint32(self._events[file] | _ONESHOT)
            if (number := _libc.inotify_add_watch(_queue(), os.fsencode(file), mask)) < 0:
                self.use.is_known = False
            else:
                self._files.setdefault(number, []).append(file)

    def remove(self, files: Collection[Path]) -> list[Path]:
        """Returns the files that were still unused, and are no longer watched."""
        numbers = [n for n, own in self._files.items() if any(file in files for file in own)]
        for number in numbers:
            self._note_events()  # Each removal is an event too, and the queue has a limit.
            _libc.inotify_rm_watch(_queue(), number)
        if numbers:
            self._note_events()
        return [file for number in numbers for file in self._files.pop(number, ())]

    def _note_events(self) -> None:
        for number, event in _events():
            if event & _OVERFLOW:
                self.use.is_known = False
            elif event & (_MODIFY | _DELETE_SELF):
                self.use.replaced.update(self._files.pop(number, ()))
            elif event & (_OPEN | READ | _CLOSE_WRITE):
                self.use.read.update(self._files.pop(number, ()))


_active: list[_Watches] = []


@contextmanager
def first_use(files: Mapping[Path, int]) -> Iterator[FirstUse]:
    """Each file comes with the events that count for it. Only the first of them is kept."""
    if files and _queue() < 0:
        _queue.cache_clear()  # Another process may have made room since.
    watches = _Watches(files)
    watches.add(files)
    _active.append(watches)
    try:
        yield watches.use
    finally:
        _active.pop().remove(files)


@contextmanager
def own_reading(files: Iterable[Path]) -> Iterator[None]:
    """What Firnline reads of these files in the block does not pass for the trainer's reading."""
    unused = _active[-1].remove(set(files)) if _active else []
    try:
        with Unheard():
            yield
    finally:
        if unused:
            _active[-1].add(unused)


def _events() -> list[tuple[int, int]]:
    """An event of a watched file carries no name, so all have one size."""
    data = bytearray()
    with suppress(BlockingIOError):
        while True:
            data += os.read(_queue(), 1 << 16)
    return [(number, event) for number, event, _, _ in _EVENT.iter_unpack(data)]
