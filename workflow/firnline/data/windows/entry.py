"""A finished windows entry, opened: what all its variants share."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.data.store import local_copy
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store
from firnline.data.windows.dates import seasons_like, times_up_to
from firnline.data.windows.fields import Side
from firnline.data.windows.index import (
    CLIMATOLOGY,
    FORCINGS,
    INDEX,
    SEASONS,
    TARGET_CLIMATOLOGY,
    Index,
    Statistics,
)
from firnline.data.windows.matched import MatchedStore
from firnline.data.windows.settings import WindowsConfig
from firnline.data.windows.splits import assign_steps, open_to_training
from firnline.data.windows.stations import StationFiles, StationStore
from firnline.data.windows.statistics import choose_seasons
from firnline.data.windows.transforms import Climatology


def open_stores(folder: KeyFolder, is_local: bool = False) -> tuple[Store, Store]:
    """Those of the inputs and of the targets, which are one without a `target_dataset`."""

    def opened(edge: Any) -> Store:
        path = folder.input(edge).path / STORE
        return Store(local_copy.copy_of(path) if is_local and path.is_dir() else path)

    inputs = folder.plan().inputs
    store = opened(inputs["dataset"])
    if inputs.get("target_dataset", inputs["dataset"]) == inputs["dataset"]:
        return store, store
    return store, MatchedStore(opened(inputs["target_dataset"]), store.header)


def entry_folder(folder: Path, index: Index | None = None) -> KeyFolder:
    """That of the entry, even for a fold or for windows that were adapted to a model."""
    entry = (index or Index.read(folder / INDEX)).entry
    return KeyFolder(Path(os.path.normpath(folder / entry)) if entry else folder)


class Series:
    """An entry's datasets as its pointers see them, and the steps of its splits."""

    def __init__(
        self,
        config: WindowsConfig,
        store: Store,
        target: Store,
        files: StationFiles | None,
        fold: int | None,
    ) -> None:
        self.config, self._dataset, self.fold = config, store.header, fold
        self.input_store, self.target_store = store, target
        self.has_targets = target.present
        self.has_inputs: np.ndarray | None = None
        self.stations: list[str] | None = None
        """Only for `per_station`, like `has_inputs`."""
        if files:
            present, self.has_inputs, self.has_targets = files.coverage
            own = StationStore(store, store.header, files.values[0], present)
            self.input_store = self.target_store = own
            self.stations = own.stations
            if target is not store:
                self.target_store = StationStore(
                    target, store.header, files.values[1], self.has_targets
                )
        self.header, self.present = self.input_store.header, self.input_store.present

    @functools.cached_property
    def steps(self) -> dict[str, np.ndarray]:
        return assign_steps(
            self.config.split,
            self._dataset,
            self.present,
            self.has_targets,
            self.stations,
            self.fold,
        )

    def in_dataset(self, store: Store, *splits: str) -> tuple[np.ndarray, np.ndarray]:
        """What splits take from the dataset of one of the two stores: a (member, time) mask of its
        steps, and a (y, x) mask of its cells."""
        steps = np.any([self.steps[name] for name in splits], axis=0) & store.present
        if not isinstance(store, StationStore):
            return steps, np.ones(store.header.lat.shape, bool)
        cells = np.zeros(store.dataset.header.lat.shape, bool)
        cells.flat[store.cells[steps.any(axis=1)]] = True
        return steps.reshape(-1, *store.dataset.present.shape).any(axis=0), cells


class OpenEntry(Series):
    def __init__(self, folder: Path, test: bool = True, is_local: bool = False) -> None:
        """Without `test`, the steps that only `evaluate` may read are closed."""
        self.path = folder
        self.index = index = Index.read(folder / INDEX)
        self.folder = entry_folder(folder, index)
        """Of the entry. `path` differs from it in a fold, and in windows adapted to a model."""
        config = WindowsConfig.model_validate(self.folder.plan().settings)
        store, target = open_stores(self.folder, is_local and not config.per_station)
        files = None
        if config.per_station:
            files = StationFiles.open(self.folder.path, len({store, target}), is_local)
        super().__init__(config, store, target, files, index.fold)
        self.seasons: np.ndarray = np.load(folder / SEASONS)
        self.forcings: np.ndarray | None = np.load(folder / FORCINGS) if index.forcings else None

        def side(own: Store, statistics: Statistics, file: str, role: str) -> Side:
            means = np.asarray(np.load(folder / file, mmap_mode="r"))
            cells = own.cells if isinstance(own, StationStore) else None
            readable = own if test else own.limited_to(own.present & self.open_steps)
            channels = self._ordered(role, own.header.channels)
            return Side(readable, statistics, Climatology(means, self.seasons_at, cells), channels)

        self.inputs = self.targets = side(
            self.input_store, index.statistics, CLIMATOLOGY, "channels"
        )
        if index.target_statistics:
            self.targets = side(
                self.target_store, index.target_statistics, TARGET_CLIMATOLOGY, "target_channels"
            )

    @property
    def sides(self) -> list[Side]:
        return [self.inputs] if self.targets is self.inputs else [self.inputs, self.targets]

    def names(self, variant: dict[str, Any]) -> dict[str, list[str]]:
        """What a model gets and gives, in order and by role."""
        every = [*self.header.channels, *self.header.static_channels]
        targets = variant.get("targets") or self.target_store.header.channels
        return {
            "inputs": self._ordered("inputs", variant.get("inputs") or every),
            "targets": self._ordered("targets", targets),
            "forcings": list(self.index.forcings or ()),
        }

    def _ordered(self, role: str, names: list[str]) -> list[str]:
        return in_order_of((self.index.order or {}).get(role, []), names)

    @functools.cached_property
    def open_steps(self) -> np.ndarray:
        return open_to_training(self.steps, self.present)

    @functools.cached_property
    def cycle(self) -> str:
        return self.index.cycle or choose_seasons(self.header, self.steps)[0]

    def seconds_at(self, times: np.ndarray) -> np.ndarray:
        """For places on the time axis, or past its end."""
        return np.asarray(times_up_to(self.header, int(times.max(initial=0)) + 1)[times])

    def seasons_at(self, times: np.ndarray) -> np.ndarray:
        header = self.header
        if (count := int(times.max(initial=0)) + 1) > len(self.seasons):
            later = times_up_to(header, count)[len(self.seasons) :]
            own = self.seasons[: len(header.times)]
            self.seasons = np.r_[
                self.seasons, seasons_like(self.cycle, header, own, later, header.calendar)
            ]
        return np.asarray(self.seasons[times])


def open_if_stored(folder: Path) -> OpenEntry | None:
    """None if its datasets were removed, as those of a model that was trained long ago may be."""
    try:
        return OpenEntry(folder)
    except (FirnlineError, FileNotFoundError):
        return None


def in_order_of(learnt: list[str], names: list[str]) -> list[str]:
    """`names`, each in the place where a model learnt it. New ones take the places left over."""
    new = (name for name in names if name not in learnt)
    places = [name if name in names else next(new, None) for name in learnt]
    return [*filter(None, places), *new]


@functools.lru_cache(maxsize=2)
def open_entry(folder: Path, test: bool, is_local: bool, stamp: int) -> OpenEntry:
    """Cheap after the first call in a process: the store stays mapped."""
    return OpenEntry(folder, test, is_local)
