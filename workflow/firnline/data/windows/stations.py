"""A dataset of stations, read as one series for each station.

With `per_station` each station of each member counts as a member of its own, on a grid of one
cell. Splits, pointers and batches then work as they do for an ensemble. The series are numbered
`station * n_members + member`.
"""

import functools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from firnline.core.errors import FirnlineError
from firnline.data.store import local_copy
from firnline.data.store.layout import Header, unbroken_steps
from firnline.data.store.reader import Store
from firnline.data.windows.cells import matching_cells
from firnline.data.windows.index import BY_STATION, COVERAGE


class Coverage(NamedTuple):
    """Masks over (series, time)."""

    present: np.ndarray
    """Some channel has a value."""
    has_inputs: np.ndarray
    """Every input of every variant has one."""
    has_targets: np.ndarray


@dataclass(frozen=True)
class StationFiles:
    """What the job of a `per_station` entry has written."""

    coverage: Coverage
    values: list[np.ndarray]
    """Of the dataset and of any `target_dataset`: (series, time, channel), mapped into memory."""

    @classmethod
    def open(cls, folder: Path, datasets: int, is_local: bool = False) -> Self:
        files = [folder / name for name in BY_STATION[:datasets]]
        try:
            if is_local:
                files = [local_copy.copy_of(file.parent) / file.name for file in files]
            values = [np.asarray(np.load(file, mmap_mode="r")) for file in files]
            masks = np.unpackbits(np.load(folder / COVERAGE), axis=-1, count=values[0].shape[1])
        except (FileNotFoundError, ValueError, EOFError) as error:
            raise FirnlineError(
                f"A file of {folder} is missing or cut short ({error}). Restore it, or delete that "
                "folder and launch again."
            ) from None
        return cls(Coverage(*masks.view(bool)), values)


def station_names(header: Header) -> list[str]:
    """Stations without ids are numbered from 0."""
    if header.grid != "points":
        raise FirnlineError(
            f"`per_station` needs stations, and this dataset has a {header.grid} grid. Remove the "
            "setting, or pick points from the grid with `derive`."
        )
    return header.stations or [str(number) for number in range(header.lat.size)]


def cells_of(header: Header, inputs: Header) -> np.ndarray:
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

    def __init__(
        self, dataset: Store, inputs: Header, values: np.ndarray, present: np.ndarray
    ) -> None:
        self.dataset, whole = dataset, dataset.header
        self.stations = station_names(inputs)
        self.cells = np.repeat(cells_of(whole, inputs), len(whole.members))
        """For each series, its cell in the dataset, or -1."""
        names = [f"{station}/{member}" for station in self.stations for member in whole.members]
        self.header = replace(
            whole,
            members=self.stations if len(whole.members) == 1 else names,
            lat=np.full((1, 1), np.nan),
            lon=np.full((1, 1), np.nan),
            area=None,
            stations=None,
            static=np.full((len(whole.static_channels), 1, 1), np.nan, np.float32),
        )
        self.path, self.n_times, self.present = dataset.path, dataset.n_times, present
        self.sharding = replace(dataset.sharding, shape=self.header.shape)
        self.values = values
        """(series, time, channel)"""
        self._views: dict[int, np.ndarray] = {}

    @functools.cached_property
    def unbroken(self) -> np.ndarray:  # type: ignore[override]
        """It is as large as a channel, and a trainer reads through `limited_to`, with its own."""
        return unbroken_steps(self.present, self.header.breaks)

    def windows(self, pointers: np.ndarray, length: int) -> np.ndarray:
        """(pointer, length, channel): a copy of the steps that end at checked pointers."""
        if length not in self._views:
            steps = self.values.reshape(-1, self.values.shape[-1])
            self._views[length] = sliding_window_view(steps, length, axis=0).transpose(0, 2, 1)
        return np.asarray(self._views[length][pointers + (1 - length)])

    def read(self, pointers: Any, length: int = 1) -> np.ndarray:
        return self.windows(self.check(pointers, length), length)[..., None, None]

    def pieces(self, pointer: int, length: int) -> list[np.ndarray]:
        """A copy, since a station's steps do not lie together."""
        return [self.read([pointer], length)[0]]
