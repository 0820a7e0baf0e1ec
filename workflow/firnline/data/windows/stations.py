"""A dataset of stations, read as one series for each station.

With `per_station` each station of each member counts as a member of its own, on a grid of one
cell. Splits, pointers and batches then work as they do for an ensemble. The series are numbered
`station * n_members + member`.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firnline.core.errors import FirnlineError
from firnline.data.store.layout import Header, unbroken_steps
from firnline.data.store.reader import Store
from firnline.data.windows.cells import matching_cells
from firnline.data.windows.settings import WindowsConfig

_CHUNK_BYTES = 16 << 20
_MOST_REGROUPED_BYTES = 512 << 20
"""Each process that reads a dataset up to this size holds a copy of it, by station."""
_REGROUPED_STEPS = 128


class Coverage(NamedTuple):
    """Masks over (series, time)."""

    present: np.ndarray
    """Some channel has a value."""
    has_inputs: np.ndarray
    """Every input of every variant has one."""
    has_targets: np.ndarray


def station_names(header: Header) -> list[str]:
    """Stations without ids are numbered from 0."""
    if header.grid != "points":
        raise FirnlineError(
            f"`per_station` needs stations, and this dataset has a {header.grid} grid. Remove the "
            "setting, or pick points from the grid with `derive`."
        )
    return header.stations or [str(number) for number in range(header.lat.size)]


def measure_coverage(config: WindowsConfig, inputs: Store, targets: Store) -> Coverage:
    """Reads both datasets once."""

    def masks(store: Store, *choices: list[list[str]] | None) -> list[np.ndarray]:
        channels, cells = store.header.channels, _cells_of(store.header, inputs.header)
        needed = [
            np.isin(channels, np.concatenate(choice) if choice else channels) for choice in choices
        ]
        found = np.zeros((1 + len(choices), len(cells), store.present.size), bool)
        pointers = np.flatnonzero(store.present)
        size = max(1, _CHUNK_BYTES // store.sharding.step_bytes)
        for chunk in np.split(pointers, range(size, len(pointers), size)):
            values = store.read(chunk).reshape(len(chunk), len(channels), -1)
            known = ~np.isnan(values)[:, :, cells] & (cells >= 0)
            found[0][:, chunk] = known.any(axis=1).T
            for mask, is_needed in zip(found[1:], needed, strict=True):
                mask[:, chunk] = known[:, is_needed].all(axis=1).T
        return list(found.reshape(len(found), -1, store.n_times))

    if targets is inputs:
        return Coverage(*masks(inputs, config.inputs, config.targets))
    present, has_inputs = masks(inputs, config.inputs)
    return Coverage(present, has_inputs, masks(targets, config.targets)[1])


def _cells_of(header: Header, inputs: Header) -> np.ndarray:
    """For each station of the inputs' dataset, its cell in `header`, or -1."""
    names, own = station_names(inputs), station_names(header)
    cells = matching_cells(inputs, header)
    if cells.max() < 0:
        raise FirnlineError(
            f"`target_dataset` has the stations {', '.join(own[:5])}, and the dataset "
            f"{', '.join(names[:5])}. Give them the same ids."
        )
    return cells


class StationStore(Store):
    """The series of `dataset`, for the stations of the inputs' dataset."""

    def __init__(self, dataset: Store, inputs: Header, present: np.ndarray) -> None:
        self.dataset, whole = dataset, dataset.header
        self.stations = station_names(inputs)
        self.cells = np.repeat(_cells_of(whole, inputs), len(whole.members))
        """For each series, its cell in the dataset."""
        names = [f"{station}/{member}" for station in self.stations for member in whole.members]
        self.header = replace(
            whole,
            members=self.stations if len(whole.members) == 1 else names,
            lat=np.full((1, 1), np.nan),
            lon=np.full((1, 1), np.nan),
            stations=None,
            static=np.full((len(whole.static_channels), 1, 1), np.nan, np.float32),
        )
        self.path, self.n_times, self.present = dataset.path, dataset.n_times, present
        self.sharding = replace(dataset.sharding, shape=self.header.shape)
        self.unbroken = unbroken_steps(present, whole.breaks)
        self._values, self._starts = dataset.flat()
        self._views: dict[int, np.ndarray] = {}

    def windows(self, pointers: np.ndarray, length: int, channels: list[int]) -> np.ndarray:
        """(pointer, channel, length): a copy of the steps that end at checked pointers."""
        series, last = np.divmod(pointers[:, None], self.n_times)
        if 4 * math.prod(self.header.shape) > _MOST_REGROUPED_BYTES:
            return self._picked(series, last + np.arange(1 - length, 1), channels)
        if length not in self._views:
            self._views[length] = sliding_window_view(self._regrouped, length, axis=-1)
        return np.asarray(self._views[length][series, np.array(channels, int), last + (1 - length)])

    @functools.cached_property
    def _regrouped(self) -> np.ndarray:
        """(series, channel, time). In the store a station's values lie far apart, and picking them
        takes three times as long."""
        n_series, n_times, n_channels = self.header.shape[:3]
        regrouped = np.empty((n_series, n_channels, n_times), np.float32)
        series = np.arange(n_series)[:, None]
        for start in range(0, n_times, _REGROUPED_STEPS):
            times = np.arange(start, min(start + _REGROUPED_STEPS, n_times))
            regrouped[..., start : times[-1] + 1] = self._picked(series, times, range(n_channels))
        return regrouped

    def _picked(self, series: np.ndarray, times: np.ndarray, channels: Sequence[int]) -> np.ndarray:
        whole = self.dataset.header
        offsets = self._starts[series % len(whole.members) * self.n_times + times]
        offsets += self.cells[series]
        picked = np.empty((len(series), len(channels), offsets.shape[1]), np.float32)
        for place, channel in enumerate(channels):
            picked[:, place] = self._values[channel * whole.lat.size :].take(offsets)
        return picked

    def read(self, pointers: Any, length: int = 1) -> np.ndarray:
        channels = list(range(len(self.header.channels)))
        windows = self.windows(self.check(pointers, length), length, channels)
        return np.ascontiguousarray(windows.transpose(0, 2, 1))[..., None, None]

    def pieces(self, pointer: int, length: int) -> list[np.ndarray]:
        """A copy, since a station's steps do not lie together."""
        return [self.read([pointer], length)[0]]
