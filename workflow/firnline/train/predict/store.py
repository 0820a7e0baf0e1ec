"""predictions.zarr: a variable for each target, which plain xarray opens."""

import os
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from firnline.core.errors import FirnlineError
from firnline.core.records.models import FORMAT
from firnline.data.store.axes import Coordinate, grid_axes, time_axis
from firnline.data.store.calendars import step_text
from firnline.data.store.layout import Header
from firnline.data.windows.reader import Windows

STORE = "predictions.zarr"
_BLOCK_BYTES = 16 << 20
_MOST_IN_BLOCK = 4096


class PredictionStore:
    """A block is the windows of one member that fall into one chunk along time."""

    def __init__(self, path: Path, data: Windows, pointers: np.ndarray) -> None:
        self._path, self._data = path, data
        header = data._entry.targets.dataset.header
        self._names = header.members
        station, member, time = self._places(pointers)
        self._members, self._times = np.unique(member), np.unique(time)
        self._stations = np.unique(station)
        if data.per_station:
            header = _of_stations(data, self._stations)
        self._grid, self._coordinates = grid_axes(header)
        self._leads = {"lead": data.horizon} if data.horizon else {}
        size = 4 * (data.horizon or 1) * len(data.targets) * header.lat.size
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
        sizes = {"member": len(self._members), "time": len(self._times)} | self._leads | self._grid
        auxiliary = " ".join(sorted(coordinates.keys() - sizes.keys()))
        for name in data.targets:
            labels = {"units": data.target.units[name], "coordinates": auxiliary}
            group.create_array(
                name,
                shape=tuple(sizes.values()),
                chunks=tuple((sizes | {"member": 1, "time": self._chunk}).values()),
                dtype="<f4",
                fill_value=np.nan,
                dimension_names=tuple(sizes),
                attributes={key: text for key, text in labels.items() if text},
            )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata")
            zarr.consolidate_metadata(self._path)

    def write(self, block: np.ndarray, forecasts: np.ndarray) -> None:
        """`forecasts` are shaped like `gather_targets`."""
        station, member, time = self._places(block)
        row, places = np.searchsorted(self._members, member[0]), np.searchsorted(self._times, time)
        first = places[0] // self._chunk * self._chunk
        group: Any = zarr.open_group(self._path, mode="r+")
        for number, name in enumerate(self._data.targets):
            array = group[name]
            stop = min(first + self._chunk, array.shape[1])
            values = np.full((stop - first, *array.shape[2:]), np.nan, np.float32)
            own = forecasts[..., number, :, :]
            if self._data.per_station:
                by_station = values.reshape(len(values), -1, len(self._stations))
                columns = np.searchsorted(self._stations, station)
                by_station[places - first, :, columns] = own.reshape(len(block), -1)
            else:
                values[places - first] = own.reshape(-1, *array.shape[2:])
            array[int(row), int(first) : int(stop)] = values
            chunk = self._path.joinpath(
                name, "c", str(row), str(first // self._chunk), *"0" * (array.ndim - 2)
            )
            if chunk.exists():  # The note that a block is done must not outlive its values.
                with chunk.open("rb") as file:
                    os.fsync(file.fileno())


def _of_stations(data: Windows, numbers: np.ndarray) -> Header:
    """The ids and positions of some of the windows' stations."""
    header, names = data._entry.inputs.dataset.header, data._entry.stations or []
    lat, lon = (each.reshape(-1, 1)[numbers] for each in (header.lat, header.lon))
    return replace(header, lat=lat, lon=lon, stations=[names[n] for n in numbers])
