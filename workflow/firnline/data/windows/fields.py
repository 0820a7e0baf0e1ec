"""One dataset as windows see it: its values, statistics and climatology."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from firnline.core.errors import FirnlineError, suggest
from firnline.data.store.reader import Store
from firnline.data.windows.index import Statistics
from firnline.data.windows.pointers import Places, places_of, within_member
from firnline.data.windows.stations import StationStore
from firnline.data.windows.transforms import Climatology, Pipeline, StationPipeline
from firnline.data.windows.weights import area_weights


class Side(NamedTuple):
    """The inputs' or the targets'."""

    store: Store
    statistics: Statistics
    climatology: Climatology
    channels: list[str]
    """In the order in which a trainer gets them."""

    @property
    def dataset(self) -> Store:
        """With all its stations in each step, even under `per_station`."""
        return self.store.dataset if isinstance(self.store, StationStore) else self.store


class Fields:
    def __init__(self, side: Side) -> None:
        store, statistics, climatology, channels = side
        self._store, self._statistics, self._climatology = store, statistics, climatology
        self._pipelines: dict[tuple[tuple[str, ...], str], Pipeline] = {}
        header, physical = store.header, statistics["none"]
        self.channels: list[str] = list(channels)
        """Those of the dataset, without its static fields."""
        self.units: dict[str, str] = dict(header.units)
        self.grid: str = header.grid
        """regular, curvilinear, or points for stations and plain series."""
        self.lat: np.ndarray = header.lat.copy()
        """(y, x) on every grid, like `lon` and `weights`. NaN if the sources do not say."""
        self.lon: np.ndarray = header.lon.copy()
        self.mean: dict[str, float] = {name: m.mean for name, m in physical.items()}
        """By channel, over the training steps and in physical units, like `std`."""
        self.std: dict[str, float] = {name: m.std for name, m in physical.items()}

    @functools.cached_property
    def weights(self) -> np.ndarray:
        """Each cell's area, with mean 1."""
        header = self._store.header
        return area_weights(header.grid, header.lat, header.lon, header.area)

    def frames(self, pointers: Any, channels: Sequence[str] | None = None) -> np.ndarray:
        """The physical values at steps: float32 (*pointers.shape, channel, y, x)."""
        steps = within_member(pointers, self._store.n_times)
        channels = self.channels if channels is None else list(channels)
        if channels == self._store.header.channels:
            values = self._store.read(steps.ravel())
        else:
            values = self._pipeline(_known(channels, self.units)).read(steps.ravel(), 1)
        return values.reshape(*steps.shape, *values.shape[2:])

    def climatology(self, pointers: Any, channels: Sequence[str] | None = None) -> np.ndarray:
        """The training mean for the season of each step, shaped like `frames`."""
        return self._climatology_at(places_of(pointers, self._store.header.shape), channels)

    def _climatology_at(self, places: Places, channels: Sequence[str] | None) -> np.ndarray:
        stored = self._store.header.channels
        numbers = [stored.index(name) for name in _known(channels or self.channels, stored)]
        return self._climatology.at(places, numbers)

    def _pipeline(self, names: Sequence[str], transform: Any = "none", own: Any = None) -> Pipeline:
        if (key := (tuple(names), str(transform))) not in self._pipelines:
            kind = StationPipeline if isinstance(self._store, StationStore) else Pipeline
            self._pipelines[key] = kind(
                self._store, names, transform, self._statistics, self._climatology, own
            )
        return self._pipelines[key]


def _known(names: Sequence[str], known: Any) -> Sequence[str]:
    for name in names:
        if name not in known:
            raise FirnlineError(f"The dataset has no channel '{name}'. {suggest(name, known)}")
    return names
