"""Memory for batches. Fresh pages cost as much as the copy into them, so old ones are reused."""

import collections
import math
import weakref

import numpy as np

_WORTH_KEEPING = 2**18
_spare: collections.deque[np.ndarray] = collections.deque(maxlen=4)


def empty(shape: tuple[int, ...]) -> np.ndarray:
    """Like `np.empty` for float32. Memory is reused only once no array or tensor refers to it."""
    size = math.prod(shape)
    if size < _WORTH_KEEPING:
        return np.empty(shape, np.float32)
    block = _take(size)
    # Views keep `owner` alive, since NumPy does not look for their base beyond a memoryview.
    owner = np.frombuffer(block.data, np.float32, size)
    weakref.finalize(owner, _spare.append, block).atexit = False
    return owner.reshape(shape)


def _take(size: int) -> np.ndarray:
    for _ in range(len(_spare)):
        try:
            block = _spare.popleft()
        except IndexError:  # Another thread was quicker.
            break
        if size <= block.size < 2 * size:
            return block
        _spare.append(block)
    return np.empty(size, np.float32)
