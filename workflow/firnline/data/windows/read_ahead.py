"""Bringing the next batch's pages into memory while the trainer works on this one."""

import mmap
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise

import numpy as np

from firnline.core.errors import FirnlineError

WORTH_A_THREAD = 4 << 20
"""Bytes of a batch. A smaller one comes with the pages that the system reads ahead by itself."""


def with_read_ahead(
    batches: Sequence[np.ndarray], pieces: Callable[[int], list[np.ndarray]]
) -> Iterator[np.ndarray]:
    """`pieces` gives the mapped arrays that a pointer's window reads.

    One thread touches their pages. It copies and computes nothing, so the order of all that the
    trainer does stays as it is, and the only memory is the system's own cache.
    """
    leaving = threading.Event()

    def touch(batch: np.ndarray) -> None:
        with suppress(FirnlineError):  # Reading the batch will tell.
            for pointer in batch.tolist():
                for piece in () if leaving.is_set() else pieces(pointer):
                    flat = piece.reshape(-1)
                    # Unlike a strided sum, this lets go of the interpreter however small it is.
                    flat.take(np.arange(0, flat.size, mmap.PAGESIZE // flat.itemsize))

    for batch, following in pairwise(batches):
        thread = threading.Thread(target=touch, args=(following,), daemon=True)
        thread.start()
        try:
            yield batch
        except BaseException:
            leaving.set()
            raise
        finally:
            thread.join()
    yield batches[-1]
