"""predictions.zarr: a variable for each target, which plain xarray opens."""

import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from firnline.core.errors import FirnlineError
from firnline.core.records.models import FORMAT
from firnline.data.store.axes import Coordinate, grid_axes, time_axis
from firnline.data.store.calendars import step_text
from firnline.data.windows.reader import Windows

STORE = "predictions.zarr"
_BLOCK_BYTES = 16 << 20
_MOST_IN_BLOCK = 4096


class PredictionStore:
    """A block is the windows of one member that fall into one chunk along time."""

    def __init__(self, path: Path, data: Windows, pointers: np.ndarray) -> None:
        self._path, self._data = path, data
        member, time = np.divmod(pointers, data.n_times)
        self._members, self._times = np.unique(member), np.unique(time)
        self._grid, self._coordinates = grid_axes(data._entry.targets.store.header)
        self._leads = {"lead": data.horizon} if data.horizon else {}
        size = 4 * (data.horizon or 1) * len(data.targets) * data.target.lat.size
        self._chunk = int(np.clip(_BLOCK_BYTES // size, 1, min(_MOST_IN_BLOCK, len(self._times))))
        chunks = np.searchsorted(self._times, time) // self._chunk
        self.blocks = np.split(pointers, np.flatnonzero(np.diff(member) | np.diff(chunks)) + 1)

    def create(self, attributes: dict[str, Any]) -> None:
        data, entry = self._data, self._data._entry
        seconds = entry.seconds_at(self._times + data.lead)
        coordinates: dict[str, Coordinate] = {
            "member": (("member",), np.array(data.members, object)[self._members], {}),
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
        member, time = np.divmod(block, self._data.n_times)
        row, places = np.searchsorted(self._members, member[0]), np.searchsorted(self._times, time)
        first = places[0] // self._chunk * self._chunk
        group: Any = zarr.open_group(self._path, mode="r+")
        for number, name in enumerate(self._data.targets):
            array = group[name]
            stop = min(first + self._chunk, array.shape[1])
            values = np.full((stop - first, *array.shape[2:]), np.nan, np.float32)
            values[places - first] = forecasts[..., number, :, :].reshape(-1, *array.shape[2:])
            array[int(row), int(first) : int(stop)] = values
            chunk = self._path.joinpath(
                name, "c", str(row), str(first // self._chunk), *"0" * (array.ndim - 2)
            )
            if chunk.exists():  # The note that a block is done must not outlive its values.
                with chunk.open("rb") as file:
                    os.fsync(file.fileno())
