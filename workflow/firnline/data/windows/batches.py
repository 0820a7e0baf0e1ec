"""The windows of one split, one by one and in batches."""

import functools
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from torch.utils.data import Dataset

from firnline.core.errors import FirnlineError
from firnline.data.windows.index import Stretches
from firnline.data.windows.pointers import Pointers
from firnline.data.windows.read_ahead import ReadAhead

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

WORTH_TOUCHING = 4 << 20
"""Bytes of a batch. A smaller one comes with the pages that the system reads ahead by itself."""


class _Pass(Iterator[np.ndarray]):
    """Unlike a generator, it can be shared by threads, and saved in a checkpoint halfway."""

    def __init__(self, batches: list[Any], touch: Callable[[np.ndarray], None] | None) -> None:
        self._batches, self._taken = batches, 0
        self._loop, self._lock = iter(ReadAhead(batches, touch)), threading.Lock()

    def __next__(self) -> np.ndarray:
        with self._lock:
            self._taken += 1
            return next(self._loop)

    def __reduce__(self) -> tuple[Any, ...]:
        return iter, (self._batches[self._taken :],)


class Split(Dataset[tuple[np.ndarray, np.ndarray]]):
    """The windows of one split. Items and batches are (inputs, targets), as NumPy arrays."""

    def __init__(
        self,
        windows: "Windows",
        name: str,
        stretches: Stretches,
        seed: int,
        shift: int = 0,
        stride: int = 1,
    ) -> None:
        self.name = name
        self._windows, self._seed, self._stride = windows, seed, stride
        self._stretches = [range(first + shift, stop + shift) for first, stop in stretches]
        self._passes = 0

    def stretches(self) -> list[range]:
        """Runs of consecutive pointers, each in one member and free of gaps, whatever `stride`."""
        return list(self._stretches)

    @functools.cached_property
    def pointers(self) -> np.ndarray:
        """The int64 pointer of each window, in order."""
        runs = [np.arange(r.start, r.stop, self._stride, dtype=np.int64) for r in self._stretches]
        pointers = np.concatenate(runs)
        pointers.flags.writeable = False
        return Pointers.of(pointers, self._windows.n_times)

    def pointer_batches(
        self, size: int, *, shuffle: bool | None = None, seed: int | None = None
    ) -> Iterator[np.ndarray]:
        """The pointers of one pass of `batches`."""
        if size < 1:
            raise FirnlineError(f"A batch holds at least one window, not {size}.")
        order = self.pointers
        if self.name == "train" if shuffle is None else shuffle:
            entropy = [self._seed, self._passes] if seed is None else [seed, 0]
            self._passes += seed is None
            order = Pointers.of(
                np.random.default_rng(entropy).permutation(np.asarray(order)), self._windows.n_times
            )
        batches: list[Any] = [order[at : at + size] for at in range(0, len(order), size)]
        is_large = size * self._windows._window_bytes >= WORTH_TOUCHING
        touches = is_large and not self._windows.per_station  # Stations share all their pages.
        return _Pass(batches, self._windows._touch if touches else None)

    def batches(
        self, size: int, *, shuffle: bool | None = None, seed: int | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """One pass over the windows; the last batch may be short.

        Training windows are shuffled: anew for each pass, in orders that follow from the trial's
        seed, or in the one order that `seed` gives.
        """
        return map(self._read, self.pointer_batches(size, shuffle=shuffle, seed=seed))

    def to_ray(self, *, shuffle: bool | None = None, seed: int | None = None) -> Any:
        """One pass as a Ray dataset with the column `pointer`, to `gather` where it is used."""
        from firnline.data.windows.ray_data import pointer_dataset

        return pointer_dataset(next(self.pointer_batches(len(self), shuffle=shuffle, seed=seed)))

    def _read(self, pointers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._windows._prepared(self._windows._read_both, pointers)

    def __len__(self) -> int:
        return len(self.pointers)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        inputs, targets = self._read(self.pointers[[int(index)]])
        return inputs[0], targets[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._windows, self.name), {"_passes": self._passes}
