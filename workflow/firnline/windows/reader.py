"""Windows as trainers and notebooks read them.

A pointer names a step as `member * n_times + time`, and a window by its last input step. The
window's target is the step `pointer + lead`. Masked cells are NaN, in inputs and in targets.
"""

import functools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import cftime
import numpy as np
from torch.utils.data import Dataset

from firnline.config.windows import WindowsConfig, is_reference
from firnline.errors import FirnlineError, suggest
from firnline.freezing.frozen import FrozenCode
from firnline.records.layout import KeyFolder
from firnline.storage.checksums import digest
from firnline.store import local_copy
from firnline.store.calendars import EPOCH
from firnline.store.layout import STORE
from firnline.store.reader import Store
from firnline.windows.index import CLIMATOLOGY, INDEX, SEASONS, Index, Stretches, Variant
from firnline.windows.splits import open_to_training
from firnline.windows.transforms import Climatology, Pipeline, users_function
from firnline.windows.weights import area_weights


def open_windows(path: str | os.PathLike[str], **variant: Any) -> "Windows":
    """Open results/windows/NAME/KEY or its manifest. Settings such as `length=4` pick a variant."""
    folder = Path(path).expanduser()
    return open_variant(folder.parent if folder.is_file() else folder, variant, test=True)


def open_variant(
    folder: Path, variant: dict[str, Any], *, test: bool, is_local: bool = False, seed: int = 0
) -> "Windows":
    """Cheap after the first call in a process: the store stays mapped."""
    return Windows(Path(folder).resolve(), variant, test, is_local, seed)


@dataclass(frozen=True)
class _Shared:
    """What all variants of a windows entry share."""

    index: Index
    store: Store
    climatology: Climatology
    weights: np.ndarray


@functools.lru_cache(maxsize=2)
def _open_entry(folder: Path, test: bool, is_local: bool, stamp: int) -> _Shared:
    index = Index.read(folder / INDEX)
    path = Path(os.path.normpath(folder / index.dataset / STORE))
    store = Store(local_copy.copy_of(path) if is_local and path.is_dir() else path)
    means = np.asarray(np.load(folder / CLIMATOLOGY, mmap_mode="r"))
    header = store.header
    if not test:
        split = WindowsConfig.model_validate(KeyFolder(folder).plan().settings).split
        store = store.limited_to(open_to_training(split, header, store.present))
    weights = area_weights(header.grid, header.lat, header.lon)
    return _Shared(index, store, Climatology(means, np.load(folder / SEASONS)), weights)


def _choose(variants: list[Variant], wanted: dict[str, Any]) -> Variant:
    known = variants[0].settings
    for name in wanted.keys() - known.keys():
        raise FirnlineError(f"These windows have no setting '{name}'. {suggest(name, known)}")

    def same(have: Any, want: Any) -> bool:
        return want == have or (isinstance(want, str | tuple) and have in ([want], list(want)))

    found = [v for v in variants if all(same(v.settings[k], want) for k, want in wanted.items())]
    if len(found) == 1:
        return found[0]
    axes = [k for k in known if any(v.settings[k] != known[k] for v in variants)] or list(wanted)
    choices = "; ".join(", ".join(f"{k}={v.settings[k]!r}" for k in axes) for v in variants)
    asked = f" with {wanted}" if wanted else ""
    raise FirnlineError(f"There are {len(found)} variants{asked}. Choose one of: {choices}.")


class Windows:
    """One variant of a windows entry. It pickles as a reference to its folder."""

    def __init__(
        self, folder: Path, variant: dict[str, Any], test: bool, is_local: bool, seed: int
    ) -> None:
        if not (folder / INDEX).is_file():
            raise FirnlineError(
                f"{folder} holds no finished windows over a dataset. Name a folder "
                "results/windows/NAME/KEY, or the manifest in it."
            )
        entry = _open_entry(folder, test, is_local, (folder / INDEX).stat().st_mtime_ns)
        chosen, header = _choose(entry.index.variants, variant), entry.store.header
        self._entry, self._reference = entry, (folder, chosen.settings, test, is_local, seed)

        self.variant: dict[str, Any] = chosen.model_dump()["settings"]
        self.identity: str = digest([entry.index.identity, self.variant])[:16]
        """The same wherever these windows lie, and different for any others."""
        self.length: int = self.variant["length"]
        self.lead: int = self.variant["lead"]
        self.channels: list[str] = list(header.channels)
        """Those of the dataset, without its static fields."""
        self.inputs: list[str] = self.variant.get("inputs") or [
            *header.channels,
            *header.static_channels,
        ]
        self.targets: list[str] = self.variant.get("targets") or list(header.channels)
        self.units: dict[str, str] = dict(header.units)
        self.members: list[str] = list(header.members)
        self.n_times: int = len(header.times)
        self.step: timedelta = timedelta(seconds=header.step_seconds)
        """From one step to the next. A month counts as a twelfth of 365.25 days."""
        self.grid: str = header.grid
        """regular, curvilinear, or points for stations and plain series."""
        self.lat: np.ndarray = header.lat.copy()
        """(y, x) on every grid, like `lon` and `weights`. NaN if the sources do not say."""
        self.lon: np.ndarray = header.lon.copy()
        self.weights: np.ndarray = entry.weights.copy()
        """Each cell's area, with mean 1."""
        self.synthetic: bool = header.synthetic
        physical = entry.index.statistics["none"]
        self.mean: dict[str, float] = {name: m.mean for name, m in physical.items()}
        """By channel, over the training steps and in physical units, like `std`."""
        self.std: dict[str, float] = {name: m.std for name, m in physical.items()}

        transform, function = self.variant["transform"], None
        if is_reference(transform):
            key = KeyFolder(folder)
            loaded = FrozenCode.of(key.results, key.plan()).load(transform)
            function = users_function(loaded, transform, header.channels)
        self._inputs = self._pipeline(self.inputs, transform, function)
        self._targets = self._pipeline(self.targets, transform, function)

        self.train = Split(self, "train", chosen.train, seed, stride=self.variant["stride"])
        self.val = Split(self, "val", entry.index.val, seed, shift=-self.lead)
        self._test = Split(self, "test", entry.index.test, seed, shift=-self.lead) if test else None

    @property
    def test(self) -> "Split":
        if self._test is None:
            raise FirnlineError(
                "The test split is open only to `evaluate`, which runs once, on the winner. "
                "Score a generation on `trial.data.val`."
            )
        return self._test

    def gather(self, pointers: Any) -> np.ndarray:
        """The transformed inputs of windows: float32 (batch, length, input, y, x)."""
        return self._inputs.read(pointers, self.length)

    def gather_targets(self, pointers: Any) -> np.ndarray:
        """The transformed targets of windows: float32 (batch, target, y, x)."""
        return self._targets.read(np.asarray(pointers) + self.lead, 1)[:, 0]

    def physical(self, targets: Any, pointers: Any) -> np.ndarray:
        """Undo the transform of the targets, or forecasts, of the windows at `pointers`."""
        return self._targets.invert(targets, np.asarray(pointers) + self.lead)

    def frames(self, pointers: Any, channels: Sequence[str] | None = None) -> np.ndarray:
        """The physical values at steps: float32 (*pointers.shape, channel, y, x)."""
        steps = np.asarray(pointers)
        if channels is None or list(channels) == self.channels:
            values = self._entry.store.read(steps.ravel())
        else:
            values = self._pipeline(self._known(channels, self.units)).read(steps.ravel(), 1)
        return values.reshape(*steps.shape, *values.shape[2:])

    def climatology(self, pointers: Any, channels: Sequence[str] | None = None) -> np.ndarray:
        """The training mean for the season of each step, shaped like `frames`."""
        climatology = self._entry.climatology
        names = self._known(channels or self.channels, self.channels)
        rows = climatology.rows(np.asarray(pointers))[..., None]
        return climatology.means[rows, [self.channels.index(name) for name in names]]

    def dates(self, pointers: Any) -> np.ndarray:
        """The cftime date of each step."""
        header = self._entry.store.header
        seconds = header.times[np.asarray(pointers) % self.n_times]
        return np.asarray(cftime.num2date(seconds, EPOCH, header.calendar))

    def _pipeline(self, names: Sequence[str], transform: Any = "none", own: Any = None) -> Pipeline:
        entry = self._entry
        statistics = entry.index.statistics
        return Pipeline(entry.store, names, transform, statistics, entry.climatology, own)

    @staticmethod
    def _known(names: Sequence[str], known: Any) -> Sequence[str]:
        for name in names:
            if name not in known:
                raise FirnlineError(f"The dataset has no channel '{name}'. {suggest(name, known)}")
        return names

    def __reduce__(self) -> tuple[Any, ...]:
        return Windows, self._reference

    def __repr__(self) -> str:
        return f"<Windows {self.variant}: {len(self.train)} train, {len(self.val)} val>"


class Split(Dataset[tuple[np.ndarray, np.ndarray]]):
    """The windows of one split. Items and batches are (inputs, targets), as NumPy arrays."""

    def __init__(
        self,
        windows: Windows,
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
        return pointers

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
            order = np.random.default_rng(entropy).permutation(order)
        return (order[at : at + size] for at in range(0, len(order), size))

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
        from firnline.windows.ray_data import pointer_dataset

        return pointer_dataset(next(self.pointer_batches(len(self), shuffle=shuffle, seed=seed)))

    def _read(self, pointers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._windows.gather(pointers), self._windows.gather_targets(pointers)

    def __len__(self) -> int:
        return len(self.pointers)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        inputs, targets = self._read(self.pointers[[int(index)]])
        return inputs[0], targets[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self._windows, self.name), {"_passes": self._passes}
