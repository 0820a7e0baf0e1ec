"""The bytes of `fields`: Zarr v3 shards that are also plain arrays.

A shard holds consecutive steps of one member as little-endian float32 in C order, then the offset
and length of each step, then the CRC32C of that index. No step is left out, so that a step's place
follows from its number. A shard in which the member has no data at all has no file.
"""

import ctypes
import mmap
import os
import weakref
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import google_crc32c
import numpy as np

from firnline.errors import FirnlineError

_USUAL_BYTES = 32 * 2**20
_SMALL_BYTES = 2**20
_MOST_SHARDS = 16384  # Linux allows a process 65,530 mappings.


@dataclass(frozen=True)
class Sharding:
    shape: tuple[int, ...]
    """(member, time, channel, y, x)"""
    steps: int
    """Per shard."""

    @classmethod
    def choose(cls, shape: tuple[int, ...]) -> Self:
        members, times = shape[:2]
        size = cls(shape, 1).step_bytes
        steps = min(_USUAL_BYTES // size, max(512, _SMALL_BYTES // size))
        fewest = -(-times // max(1, _MOST_SHARDS // members))
        return cls(shape, min(times, max(steps, fewest)))

    @property
    def step_bytes(self) -> int:
        return 4 * self.shape[2] * self.shape[3] * self.shape[4]

    @property
    def per_member(self) -> int:
        return -(-self.shape[1] // self.steps)

    def span(self, number: int) -> range:
        """The time steps in each member's shard of this number."""
        return range(number * self.steps, min((number + 1) * self.steps, self.shape[1]))

    def name(self, member: int, number: int) -> str:
        return f"fields/c/{member}/{number}/0/0/0"

    def index(self, number: int) -> bytes:
        count = len(self.span(number))
        table = np.full((self.steps, 2), 2**64 - 1, "<u8")
        table[:count, 0] = np.arange(count) * self.step_bytes
        table[:count, 1] = self.step_bytes
        return table.tobytes() + google_crc32c.value(table.tobytes()).to_bytes(4, "little")

    def file_bytes(self, number: int) -> int:
        return len(self.span(number)) * self.step_bytes + 16 * self.steps + 4

    def map(self, store: Path, member: int, number: int) -> np.ndarray:
        """A shard as a read-only (time, channel, y, x) array, after checking its index."""
        path, index = store / self.name(member, number), self.index(number)
        count = len(self.span(number))
        size = count * self.step_bytes
        fix = "Restore it from a backup, or delete the dataset's folder and launch again."
        try:
            with path.open("rb") as file:
                if os.pread(file.fileno(), len(index) + 1, size) != index:
                    raise FirnlineError(f"{path} is cut short or was rewritten. {fix}")
                return _map(file.fileno(), size).reshape(count, *self.shape[2:])
        except FileNotFoundError:
            raise FirnlineError(f"{path} is missing. {fix}") from None


_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]


def _map(descriptor: int, size: int) -> np.ndarray:
    # Python's own mmap keeps each file open, and a store may have more shards than `ulimit -n`.
    address = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
    if address == ctypes.c_void_p(-1).value:
        cause = os.strerror(ctypes.get_errno())
        raise FirnlineError(
            f"Cannot map the store into memory: {cause}. Lift `ulimit -v`, or set `stage: true` "
            "if this file system cannot map files."
        )
    memory = (ctypes.c_char * size).from_address(address)
    weakref.finalize(memory, _libc.munmap, address, size).atexit = False
    return np.frombuffer(memoryview(memory).toreadonly(), "<f4")
