"""Undoing HDF5's shuffle filter, which stores a chunk's values by byte: all first bytes come first.

NumPy would move one byte at a time. Blosc has the same filter in vector instructions, and applies
nothing else to a block that was stored without compression. The layout of such a block is in
c-blosc's README_CHUNK_FORMAT.rst.
"""

import struct

import numpy as np
from numcodecs import blosc

_BLOCK_BYTES = 2**18
"""So that a block stays in the processor's cache."""
_HEADER = struct.Struct("<4B5i")
_FORMAT, _CODEC_FORMAT = 2, 1
_SHUFFLED_AND_UNSPLIT = 0x11


def unshuffle(planes: np.ndarray, into: np.ndarray) -> None:
    """`planes[n]` holds byte n of each value, and is shaped like `into`."""
    if into.nbytes <= _BLOCK_BYTES:
        _unshuffle_block(planes, into)
    elif len(into) == 1:
        unshuffle(planes[:, 0], into[0])
    else:
        rows = max(1, _BLOCK_BYTES * len(into) // into.nbytes)
        for at in range(0, len(into), rows):
            unshuffle(planes[:, at : at + rows], into[at : at + rows])


def _unshuffle_block(planes: np.ndarray, into: np.ndarray) -> None:
    size, packed = into.nbytes, np.empty(_HEADER.size + into.nbytes, np.uint8)
    form = _FORMAT, _CODEC_FORMAT, _SHUFFLED_AND_UNSPLIT, into.itemsize
    sizes = size, size, len(packed)  # Of the result, of its one block, and of what is packed.
    block = _HEADER.size - 4, size  # It starts with its length, which is the header's last number.
    _HEADER.pack_into(packed.data, 0, *form, *sizes, *block)
    packed[_HEADER.size :].reshape(planes.shape)[...] = planes
    if into.flags.c_contiguous:
        blosc.decompress(packed, into)
    else:
        into[...] = np.frombuffer(blosc.decompress(packed), into.dtype).reshape(into.shape)
