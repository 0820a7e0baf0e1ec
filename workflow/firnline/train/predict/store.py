"""predictions.zarr: a variable for each target, which plain xarray opens."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import zarr

from firnline.core.errors import FirnlineError
from firnline.core.records.models import FORMAT
from firnline.data.store.axes import Coordinate, grid_axes, time_axis
from firnline.data.store.calendars import step_text
from firnline.data.store.layout import Header
from firnline.data.windows.reader import Windows
from firnline.data.windows.stations import station_names

STORE = "predictions.zarr"
_BLOCK_BYTES = 16 << 20
_MOST_IN_BLOCK = 4096


class Places(NamedTuple):
    """Where the windows of a block lie along the store's axes."""

    member: int
    dates: np.ndarray
    stations: np.ndarray
    """0 without `per_station`."""


class PredictionStore:
    """A block is the windows of one of the dataset's members that fall into one chunk along time.

    An ensemble has each block once for each of its realizations.
    """

    def __init__(
        self, path: Path, data: Windows, pointers: np.ndarray, realizations: int | None = None
    ) -> None:
        self._path, self._data = path, data
        self._ensemble = {"realization": realizations} if realizations else {}
        self.realizations = realizations or 1
        header = data._entry.targets.dataset.header
        self._names = header.members
        station, member, time = self._places(pointers)
        self._members, self._times = np.unique(member), np.unique(time)
        self._stations = np.unique(station)
        if data.per_station:
            header = _of_stations(data, self._stations)
        self._grid, self._coordinates = grid_axes(header)
        self.stations: list[str] = station_names(header) if "station" in self._grid else []
        self.n_dates = len(self._times)
        self._leads = {"lead": data.horizon} if data.horizon else {}
        size = 4 * (data.horizon or 1) * len(data.targets) * header.lat.size
        size *= self.realizations
        self._chunk = int(np.clip(_BLOCK_BYTES // size, 1, min(_MOST_IN_BLOCK, len(self._times))))
        chunks = np.searchsorted(self._times, time) // self._chunk
        order = np.lexsort((chunks, member))
        starts = np.flatnonzero(np.diff(member[order]) | np.diff(chunks[order])) + 1
        self.blocks = np.split(pointers[order], starts)

    def _places(self, pointers: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The station, member and time of each. Without `per_station` the station is 0."""
        series, time = np.divmod(pointers, self._data.n_times)
        station, member = np.divmod(series, len(self._names))
        return station, member, time

    def places_of(self, block: np.ndarray) -> Places:
        station, member, time = self._places(block)
        return Places(
            int(np.searchsorted(self._members, member[0])),
            np.searchsorted(self._times, time),
            np.searchsorted(self._stations, station),
        )

    def create(self, attributes: dict[str, Any]) -> None:
        data, entry = self._data, self._data._entry
        seconds = entry.seconds_at(self._times + data.lead)
        coordinates: dict[str, Coordinate] = {
            "member": (("member",), np.array(self._names, object)[self._members], {}),
            "time": time_axis(seconds, entry.header.calendar),
            **self._coordinates,
        }
        if data.horizon:
            step = step_text(entry.header.step_seconds)
            about = {"long_name": f"steps of {step} after the last input; `time` is the first's"}
            coordinates["lead"] = ("lead",), data.lead + np.arange(data.horizon), about
        for name, count in self._ensemble.items():
            coordinates[name] = (name,), np.arange(count), {"standard_name": name}
        if clash := sorted(coordinates.keys() & set(data.targets)):
            raise FirnlineError(f"The target {clash[0]} has an axis's name. Rename it by `derive`.")
        facts = {"Conventions": "CF-1.11", "format": FORMAT, "first_lead": data.lead}
        group = zarr.create_group(self._path, overwrite=True, attributes=facts | attributes)
        for name, (dimensions, values, described) in coordinates.items():
            group.create_array(
                name,
                shape=values.shape,
                dtype=str if values.dtype == object else values.dtype,
                dimension_names=dimensions,
                attributes=described,
                config={"write_empty_chunks": True},
            )[...] = values
        sizes = self._ensemble | {"member": len(self._members), "time": len(self._times)}
        sizes |= self._leads | self._grid
        chunks = {"realization": 1, "member": 1, "time": self._chunk}
        auxiliary = " ".join(sorted(coordinates.keys() - sizes.keys()))
        for name in data.targets:
            labels = {"units": data.target.units[name], "coordinates": auxiliary}
            group.create_array(
                name,
                shape=tuple(sizes.values()),
                chunks=tuple(chunks.get(axis, size) for axis, size in sizes.items()),
                dtype="<f4",
                fill_value=np.nan,
                dimension_names=tuple(sizes),
                attributes={key: text for key, text in labels.items() if text},
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(self._path)

    def write(
        self, block: np.ndarray, forecasts: np.ndarray, targets: list[str], realization: int
    ) -> None:
        """`forecasts` are shaped like `gather_targets`, with these targets."""
        member, dates, stations = self.places_of(block)
        row = (realization, member) if self._ensemble else (member,)
        number = int(dates[0]) // self._chunk
        first, stop = number * self._chunk, min((number + 1) * self._chunk, self.n_dates)
        group: Any = zarr.open_group(self._path, mode="r+")
        for place, name in enumerate(targets):
            array = group[name]
            frame = array.shape[len(row) + 1 :]
            values = np.full((stop - first, *frame), np.nan, np.float32)
            own = forecasts[..., place, :, :]
            if self._data.per_station:
                by_station = values.reshape(len(values), -1, len(self._stations))
                by_station[dates - first, :, stations] = own.reshape(len(block), -1)
            else:
                values[dates - first] = own.reshape(-1, *frame)
            array[*row, first:stop] = values
            chunk = self._path.joinpath(name, "c", *map(str, (*row, number, *[0] * len(frame))))
            if chunk.exists():  # The note that a block is done must not outlive its values.
                with chunk.open("rb") as file:
                    os.fsync(file.fileno())

    def read(self, block: np.ndarray, target: str) -> np.ndarray:
        """(realization, window, lead, cell). An axis that the store lacks has the size 1."""
        member, dates, stations = self.places_of(block)
        first, stop = int(dates.min()), int(dates.max()) + 1
        array = zarr.open_array(self._path / target, mode="r")
        row = (slice(None), member) if self._ensemble else (member,)
        shape = self.realizations, stop - first, self._data.horizon or 1, -1
        values = np.reshape(array[*row, first:stop], shape)
        if self._data.per_station:
            return np.moveaxis(values[:, dates - first, :, stations], 0, 1)[..., None]
        return np.asarray(values[:, dates - first])


def _of_stations(data: Windows, numbers: np.ndarray) -> Header:
    """The ids and positions of some of the windows' stations."""
    header, names = data._entry.inputs.dataset.header, data._entry.stations or []
    lat, lon = (each.reshape(-1, 1)[numbers] for each in (header.lat, header.lon))
    return replace(header, lat=lat, lon=lon, stations=[names[n] for n in numbers])
