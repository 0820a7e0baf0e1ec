"""Reading the zlib chunks of a large NetCDF 4 file with libdeflate, which is twice as fast."""

import functools
import itertools
import math
from collections.abc import Iterator
from typing import Any

import deflate
import h5py
import numpy as np

from firnline.data.ingest.shuffle import unshuffle
from firnline.data.ingest.variables import Index
from firnline.data.store import buffers

_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_SMALLEST_BYTES = 2**13
"""For smaller chunks, the loop over them costs more than it saves."""
_KEPT_BYTES = 2**25


@functools.cache
def keep_freed_memory() -> None:
    """Each chunk is inflated into new memory, and fresh pages cost half as much as inflating.
    The NetCDF library also takes 8 MB for a moment, each time that it opens a large file.

    glibc keeps twice the largest block that was ever freed, up to 32 MB: see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)


def _overlaps(part: slice, size: int, length: int) -> Iterator[tuple[int, slice, slice, bool]]:
    """For each chunk that `part` of an axis meets: where the chunk starts, where they overlap in
    the chunk and in `part`, and whether that is all that the chunk holds."""
    for at in range(part.start - part.start % size, part.stop, size):
        first, stop = max(at, part.start), min(at + size, part.stop)
        is_all = (first, stop) == (at, min(at + size, length))
        yield at, slice(first - at, stop - at), slice(first - part.start, stop - part.start), is_all


class ZlibChunks:
    """One variable. Chunks that a read uses in part are kept, since the next may want the rest."""

    def __init__(self, stored: Any, shuffled: bool) -> None:
        self._stored, self._shuffled, self._shape = stored, shuffled, stored.shape
        self._sizes, self._dtype = stored.get_create_plist().get_chunk(), stored.dtype
        self._bytes = math.prod(self._sizes) * self._dtype.itemsize
        self._kept: dict[tuple[int, ...], bytearray] = {}

    @classmethod
    def of(cls, file: h5py.File, name: str, shape: tuple[int, ...]) -> "ZlibChunks | None":
        """None where NetCDF might see other values than HDF5, or they are stored in another way."""
        variable = file.get(name)
        if not isinstance(variable, h5py.Dataset) or variable.shape != shape or len(shape) < 2:
            return None
        # Such as integers that use only some of their bits, which the library shifts into place.
        if variable.dtype.kind not in "iuf" or variable.id.get_type() != h5py.h5t.py_create(
            np.dtype(variable.dtype.str)
        ):
            return None
        settings = variable.id.get_create_plist()
        filters = [settings.get_filter(n)[0] for n in range(settings.get_nfilters())]
        if filters not in ([_DEFLATE], [_SHUFFLE, _DEFLATE]):
            return None
        chunks = cls(variable.id, _SHUFFLE in filters)
        return chunks if chunks._bytes >= _SMALLEST_BYTES else None

    def read(self, index: Index) -> np.ndarray | None:
        """None if a chunk was never written, or was stored without its filters."""
        shape = tuple(part.stop - part.start for part in index)
        is_single = self._dtype.itemsize == 4
        values = (
            buffers.empty(shape).view(self._dtype) if is_single else np.empty(shape, self._dtype)
        )
        for overlaps in itertools.product(*map(_overlaps, index, self._sizes, self._shape)):
            corner, inside, outside, is_all = zip(*overlaps, strict=True)
            if not self._copy(corner, inside, values[outside], keep=not all(is_all)):
                return None
        return values

    def forget(self) -> None:
        self._kept.clear()

    def _copy(self, corner: tuple[int, ...], inside: Index, into: np.ndarray, keep: bool) -> bool:
        """A part of one chunk. False if the library must read it."""
        content = self._kept.get(corner) or self._inflate(corner)
        if content is None:
            return False
        if self._shuffled:
            planes = np.frombuffer(content, np.uint8).reshape(self._dtype.itemsize, *self._sizes)
            unshuffle(planes[:, *inside], into)
        else:
            into[...] = np.frombuffer(content, self._dtype).reshape(self._sizes)[inside]
        if keep and (len(self._kept) + 1) * self._bytes <= _KEPT_BYTES:
            self._kept[corner] = content
        return True

    def _inflate(self, corner: tuple[int, ...]) -> bytearray | None:
        try:
            skipped, packed = self._stored.read_direct_chunk(corner)
        except (RuntimeError, OSError):
            return None
        # HDF5 may store the chunks at an array's edge without filters, and not mark them so.
        if skipped or len(packed) == self._bytes:
            return None
        try:
            return deflate.zlib_decompress(packed, self._bytes)
        except deflate.DeflateError:
            raise ValueError("its compressed values cannot be unpacked") from None
