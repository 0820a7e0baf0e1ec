"""Reading the zlib chunks of a large NetCDF 4 file with libdeflate, which is twice as fast."""

import itertools
import math
from typing import Any

import h5py
import numpy as np

from firnline.data.ingest.variables import Index
from firnline.data.store import buffers

_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_SMALLEST_BYTES = 2**13
"""For smaller chunks, the loop over them costs more than it saves."""
_KEPT_BYTES = 2**25


class ZlibChunks:
    """One variable. Chunks that a read uses in part are kept, since the next may want the rest."""

    def __init__(self, stored: Any, shuffled: bool) -> None:
        self._stored, self._shuffled = stored, shuffled
        self._sizes, self._dtype = stored.get_create_plist().get_chunk(), stored.dtype
        self._bytes = math.prod(self._sizes) * self._dtype.itemsize
        self._kept: dict[tuple[int, ...], np.ndarray] = {}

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
        corners = (
            range(part.start - part.start % size, part.stop, size)
            for part, size in zip(index, self._sizes, strict=True)
        )
        for corner in itertools.product(*corners):
            inside, outside = [], []
            for at, size, part in zip(corner, self._sizes, index, strict=True):
                first, stop = max(at, part.start), min(at + size, part.stop)
                inside.append(slice(first - at, stop - at))
                outside.append(slice(first - part.start, stop - part.start))
            target, chunk = values[tuple(outside)], self._kept.get(corner)
            whole = target.shape == self._sizes
            if chunk is None:
                in_place = whole and target.flags.c_contiguous
                chunk = target if in_place else np.empty(self._sizes, self._dtype)
                if not self._inflate(corner, chunk):
                    return None
                if not whole and (len(self._kept) + 1) * self._bytes <= _KEPT_BYTES:
                    self._kept[corner] = chunk
            if chunk is not target:
                target[...] = chunk[tuple(inside)]
        return values

    def _inflate(self, corner: tuple[int, ...], into: np.ndarray) -> bool:
        import deflate

        try:
            skipped, packed = self._stored.read_direct_chunk(corner)
        except (RuntimeError, OSError):
            return False
        # HDF5 may store the chunks at an array's edge without filters, and not mark them so.
        if skipped or len(packed) == self._bytes:
            return False
        try:
            content = np.frombuffer(deflate.zlib_decompress(packed, self._bytes), np.uint8)
        except deflate.DeflateError:
            raise ValueError("its compressed values cannot be unpacked") from None
        items = into.reshape(-1).view(np.uint8).reshape(-1, self._dtype.itemsize)
        if self._shuffled:
            for byte, plane in enumerate(content.reshape(items.shape[::-1])):
                items[:, byte] = plane
        else:
            items[...] = content.reshape(items.shape)
        return True
