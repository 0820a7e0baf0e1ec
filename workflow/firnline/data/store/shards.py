"""The bytes of `fields`: Zarr v3 shards that are also plain arrays.

A shard holds consecutive steps of one member as little-endian float32 in C order, then the offset
and length of each chunk of steps, then the CRC32C of that index. No chunk is left out, so that a
step's place follows from its number. NaN fills up the last chunk of the time axis. A shard in which
the member has no data at all has no file.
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

from firnline.core.errors import FirnlineError

_USUAL_BYTES = 32 * 2**20
_SMALL_BYTES = 2**17
_CHUNK_BYTES = 4 * 2**20
_YEAR = 365.25 * 86400
_MOST_SHARDS = 16384  # Linux allows a process 65,530 mappings.


@dataclass(frozen=True)
class Sharding:
    shape: tuple[int, ...]
    """(member, time, channel, y, x)"""
    steps: int
    """Per shard."""
    chunk_steps: int = 1
    """Per chunk, which is what Zarr reads at once. It divides `steps`."""

    @classmethod
    def choose(cls, shape: tuple[int, ...], step_seconds: float = 0) -> Self:
        """At most a year in each shard, so that a growing dataset keeps nearly all of them."""
        members, times = shape[:2]
        size = cls(shape, 1).step_bytes
        year = int(_YEAR // step_seconds) if step_seconds else times
        steps = max(1, min(_USUAL_BYTES // size, max(year, _SMALL_BYTES // size)))
        while -(-times // steps) > max(1, _MOST_SHARDS // members):
            steps *= 2
        steps = min(times, steps)
        chunks = -(-steps // max(1, _CHUNK_BYTES // size))
        chunk_steps = -(-steps // chunks)
        return cls(shape, chunks * chunk_steps, chunk_steps)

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

    def padding(self, number: int) -> int:
        """How many steps of NaN follow a shard's own."""
        return -len(self.span(number)) % self.chunk_steps

    def _value_bytes(self, number: int) -> int:
        return (len(self.span(number)) + self.padding(number)) * self.step_bytes

    def index(self, number: int) -> bytes:
        size = self.chunk_steps * self.step_bytes
        count = self._value_bytes(number) // size
        table = np.full((self.steps // self.chunk_steps, 2), 2**64 - 1, "<u8")
        table[:count, 0] = np.arange(count) * size
        table[:count, 1] = size
        return table.tobytes() + google_crc32c.value(table.tobytes()).to_bytes(4, "little")

    def file_bytes(self, number: int) -> int:
        return self._value_bytes(number) + 16 * (self.steps // self.chunk_steps) + 4

    def map(self, store: Path, member: int, number: int) -> np.ndarray:
        """A shard as a read-only (time, channel, y, x) array, after checking its index."""
        path, index = store / self.name(member, number), self.index(number)
        count = len(self.span(number))
        size = count * self.step_bytes
        fix = "Restore it from a backup, or delete the dataset's folder and launch again."
        try:
            with path.open("rb") as file:
                if os.pread(file.fileno(), len(index) + 1, self._value_bytes(number)) != index:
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
