"""Zarr cannot tell a chunk that a copy lost from one that was left out for holding only fill."""

import math

import numpy as np

from firnline.data.ingest.variables import Variable

_SAMPLED_CHUNKS = 64
_SAMPLED_CELLS = 2**24


def value_of_lost_chunks(data: Variable) -> float | None:
    """What chunks without a file would be read as. None if that is NaN, or is their true value."""
    fill = data.absent_as()
    if fill is None or np.isnan(value := data.packing.decode(np.array([fill], data.dtype))[0]):
        return None
    return None if value == 0 and _is_often_zero(data) else float(value)


def _is_often_zero(data: Variable) -> bool:
    """As rain and sea ice are, of which whole chunks are rightly left out."""
    sizes = [data.chunk_size(dim) for dim in data.dims]
    counts = [-(-length // size) for length, size in zip(data.shape, sizes, strict=True)]
    most = np.clip(_SAMPLED_CELLS // math.prod(sizes), 4, _SAMPLED_CHUNKS)
    shares, largest, smallest = [], 0.0, np.inf
    for number in np.unique(np.linspace(0, math.prod(counts) - 1, most).astype(int)):
        places = zip(np.unravel_index(number, counts), sizes, data.shape, strict=True)
        index = tuple(slice(at * size, min((at + 1) * size, end)) for at, size, end in places)
        values = data.packing.decode(data.raw(index))
        others = values[(values != 0) & ~np.isnan(values)]
        shares.append(np.count_nonzero(values == 0) / values.size)
        largest, smallest = others.max(initial=largest), others.min(initial=smallest)
    is_empty = np.array(shares) == 1
    if any(0.9 <= share < 1 for share in shares):
        return True
    # A copy that broke off lacks one stretch, whereas dry days are scattered.
    return bool(0 < smallest < largest / 10 and np.count_nonzero(np.diff(is_empty)) > 4)
