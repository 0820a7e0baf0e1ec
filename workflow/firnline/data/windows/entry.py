"""A finished windows entry, opened: what all its variants share."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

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


class OpenEntry:
    def __init__(self, folder: Path, test: bool = True, is_local: bool = False) -> None:
        """Without `test`, the steps that only `evaluate` may read are closed."""
        self.folder = KeyFolder(folder)
        self.index = index = Index.read(folder / INDEX)
        self.config = WindowsConfig.model_validate(self.folder.plan().settings)
        store, target = open_stores(self.folder, is_local)
        self.header, self.present = store.header, store.present
        self._has_target = target.present
        self.seasons: np.ndarray = np.load(folder / SEASONS)
        self.forcings: np.ndarray | None = np.load(folder / FORCINGS) if index.forcings else None

        def side(own: Store, statistics: Statistics, file: str) -> Side:
            means = np.asarray(np.load(folder / file, mmap_mode="r"))
            readable = own if test else own.limited_to(own.present & self.open_steps)
            return Side(readable, statistics, Climatology(means, self.seasons_at))

        self.inputs = self.targets = side(store, index.statistics, CLIMATOLOGY)
        if index.target_statistics:
            self.targets = side(target, index.target_statistics, TARGET_CLIMATOLOGY)

    def names(self, variant: dict[str, Any]) -> dict[str, list[str]]:
        every = [*self.header.channels, *self.header.static_channels]
        return {
            "inputs": variant.get("inputs") or every,
            "targets": variant.get("targets") or list(self.targets.store.header.channels),
            "forcings": list(self.index.forcings or ()),
        }

    @functools.cached_property
    def steps(self) -> dict[str, np.ndarray]:
        return assign_steps(self.config.split, self.header, self.present, self._has_target)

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


@functools.lru_cache(maxsize=2)
def open_entry(folder: Path, test: bool, is_local: bool, stamp: int) -> OpenEntry:
    """Cheap after the first call in a process: the store stays mapped."""
    return OpenEntry(folder, test, is_local)
