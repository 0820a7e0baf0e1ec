"""CF's ragged arrays, in which the readings of all stations lie along one dimension."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.axes import AxisFinder
from firnline.data.ingest.packing import Packing
from firnline.data.ingest.readings import Readings, by_station
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.timing import Dates
from firnline.data.ingest.variables import Group, Variable


def ragged_index(data: Variable, file: Mapping[str, Variable]) -> Variable | None:
    """The variable that counts each station's readings, or that gives each reading's station."""
    for v in file.values():
        counts = v.text("sample_dimension") in data.dims
        if counts or ("instance_dimension" in v.attrs and set(v.dims) <= set(data.dims)):
            return v
    return None


def read_ragged(
    data: Variable,
    index: Variable,
    scope: Group,
    dates: Dates,
    packing: Packing,
    config: DatasetConfig,
) -> tuple[list[Readings], bool]:
    """With whether the valid range masked what look like measurements."""
    kind = str(scope.attrs.get("featureType", "timeSeries"))
    if kind.lower() != "timeseries" or len(data.dims) > 1 or dates.dims != data.long_dims:
        raise FirnlineError(
            f"{data.name} is a ragged array ({kind}) that is no plain series for each station. "
            "Save it as a table with a column each for station, date and value."
        )
    numbers = np.atleast_1d(index.values)
    if "sample_dimension" in index.attrs:
        dim = index.dims[0]
        stations = np.repeat(np.arange(len(numbers)), np.nan_to_num(numbers).astype(int))
        rows = np.arange(len(stations))
    else:
        dim, rows = index.text("instance_dimension"), np.flatnonzero(~np.isnan(numbers))
        stations = numbers[rows].astype(int)
    size = next((v.size_of(dim) for v in scope.variables.values() if dim in v.dims), 0)
    if not 0 < len(rows) <= data.shape[0] or stations.min() < 0 or stations.max() >= size:
        raise FirnlineError(f"{index.name} does not fit the size of {data.name}. Fetch it again.")
    along_stations = replace(data, dims=(dim,), shape=(size,))
    others = {name: v for name, v in scope.variables.items() if v is not data}
    grid = AxisFinder(along_stations, others, config).find(()).grid
    grid = replace(grid, stations=grid.stations or tuple(map(str, range(size))))
    times = dates.timing["time"].ravel()[rows]
    unpacked, clipped = packing.unpack(data.raw((slice(0, data.shape[0]),)))
    values, units = {data.name: unpacked[rows]}, {data.name: data.text("units")}
    return by_station(grid, stations, times, dates.calendar, values, units, config.overlap), clipped
