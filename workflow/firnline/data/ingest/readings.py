"""Stations' readings that came as rows, and their copy on disk.

Rows cannot be read in part, as arrays can. So they are parsed once, by the scan, and *spooled*:
written to the job's folder as plain arrays, from which the store is then filled.
"""

import contextlib
import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.grids import Grid, Selection
from firnline.data.store.calendars import date_text

SPOOLED = "\0"
"""Stands for the part of a file where its values are read from their copy."""
_REGULAR = 8
"""So many long distances in a row are longer steps, and no gaps."""


class Readings(NamedTuple):
    """What one file holds of one station."""

    station: str
    """Empty if only the file's name can tell."""
    position: tuple[float, float] | None
    calendar: str
    units: Mapping[str, str]
    times: np.ndarray
    """Seconds since 1970, rising."""
    values: Mapping[str, np.ndarray]
    summed: bool = False
    method: str = ""
    """Both as in `Series`, where the file describes its variable."""


class Tiles(NamedTuple):
    """The address of spooled values: float32 (step, station) arrays, `width` stations at a time."""

    spool: str
    offset: int
    steps: int
    stations: int = 1
    width: int = 1
    chunk_steps: int = 1


class Spooled(NamedTuple):
    """`Readings` on disk: each variable of `units` as float32, and then uneven times as int64."""

    station: str
    position: tuple[float, float] | None
    calendar: str
    units: Mapping[str, str]
    spool: str
    offset: int
    steps: int
    span: tuple[int, int]
    step: int
    """The longest distance between its times that is no gap, or 0 if it has one time."""
    clock: bytes
    """A hash of its times, or nothing if they are evenly spaced."""
    summed: bool
    method: str

    def address(self, variable: str) -> Tiles:
        before = 4 * list(self.units).index(variable)
        return Tiles(self.spool, self.offset + before * self.steps, self.steps)

    def times(self, folder: Path) -> np.ndarray:
        if not self.clock:
            return np.arange(self.span[0], self.span[1] + 1, self.step or 1)
        offset = self.offset + 4 * len(self.units) * self.steps
        return np.fromfile(folder / self.spool, np.int64, self.steps, offset=offset)

    def read_into(self, values: np.ndarray, folder: Path, variable: str) -> None:
        with open(f"{folder}/{self.spool}", "rb", buffering=0) as file:
            if (
                os.preadv(file.fileno(), [values.data], self.address(variable).offset)
                < values.nbytes
            ):
                raise FirnlineError(f"{file.name} is cut short. Launch again.")


class Gauge(NamedTuple):
    """What one file holds of one station, on disk."""

    file: int
    station: str
    readings: Spooled


def by_station(
    grid: Grid,
    stations: np.ndarray,
    times: np.ndarray,
    calendar: str,
    values: Mapping[str, np.ndarray],
    units: Mapping[str, str],
    overlap: str,
) -> list[Readings]:
    """Sort rows. `stations` has each row's place in `grid`, and `overlap` is the setting."""
    found, names = [], grid.stations or [""]
    groups: Sequence[slice | np.ndarray] = [slice(None)]
    if len(names) > 1:
        order = np.argsort(stations, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(stations[order])) + 1)
    for rows in groups:
        place, own_times = stations[rows][0], times[rows]
        own = {name: column[rows].astype(np.float32) for name, column in values.items()}
        lat, lon = float(grid.lat[place]), float(grid.lon[place])
        position = None if np.isnan(lat + lon) else (lat, lon)
        readings = Readings(names[place], position, calendar, units, own_times, own)
        rises = (own_times[1:] > own_times[:-1]).all()
        found.append(readings if rises else _in_order(readings, overlap))
    return found


def _in_order(readings: Readings, overlap: str) -> Readings:
    """With each time once. An empty cell does not contradict a value."""
    times, at = np.unique(readings.times, return_inverse=True)
    values = {}
    for name, column in readings.values.items():
        rows = np.flatnonzero(~np.isnan(column))[:: 1 if overlap == "last" else -1]
        values[name] = kept = np.full(len(times), np.nan, np.float32)
        kept[at[rows]] = column[rows]  # The last to be written wins.
        differing = rows[kept[at[rows]] != column[rows]]
        if differing.size and overlap == "refuse":
            row = differing.min()
            whose = f" of station {readings.station}" if readings.station else ""
            mend = "Keep one, or choose with `overlap: first` or `overlap: last`."
            if len(times) < 0.9 * len(column) and len(column) - len(times) > 1:
                mend = (  # Choosing would throw away whole series.
                    "Dates repeat throughout. If the rows are of different stations, name their "
                    "column as in `axes: {station: NAME}`. If they are of different times of "
                    "day, name the column that has those as in `axes: {time: NAME}`."
                )
            raise FirnlineError(
                f"Two rows give {name}{whose} on {date_text(times[at[row]], readings.calendar)}, "
                f"as {kept[at[row]]:g} and {column[row]:g}. {mend}"
            )
    return readings._replace(times=times, values=values)


class Spool(contextlib.ExitStack):
    """A file that arrays are added to. Nothing relies on it before the survey is saved."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    @functools.cached_property
    def _file(self) -> BinaryIO:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        return self.enter_context(self._path.open("wb", buffering=2**18))

    def write(self, array: np.ndarray) -> None:
        self._file.write(np.ascontiguousarray(array).data)

    def add(self, readings: Readings) -> Spooled:
        station, position, calendar, units, times, values, summed, method = readings
        where, distances = (self._path.name, self._file.tell(), len(times)), np.diff(times)
        for name in units:
            self.write(values[name])
        step, clock = int(distances[0]) if len(distances) else 0, b""
        if (distances != step).any():
            step, clock = _longest_step(distances), hashlib.sha256(times.tobytes()).digest()
            self.write(times)
        span = int(times[0]), int(times[-1])
        return Spooled(
            station, position, calendar, units, *where, span, step, clock, summed, method
        )


def _longest_step(distances: np.ndarray) -> int:
    count = min(_REGULAR, len(distances))
    runs = [distances[n : len(distances) - count + 1 + n] for n in range(count)]
    return int(np.min(runs, axis=0).max())


class SpoolReader:
    clipped = False

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, address: Tiles, steps: np.ndarray, selection: Selection) -> np.ndarray:
        first, count = int(steps.min()), int(np.ptp(steps)) + 1
        wanted, tiles = selection.box[0], []
        start = wanted.start - wanted.start % address.width
        with (self._folder / address.spool).open("rb") as file:
            for station in range(start, wanted.stop, address.width):
                width = min(address.width, address.stations - station)
                file.seek(address.offset + 4 * (station * address.steps + first * width))
                tile = np.frombuffer(file.read(4 * count * width), np.float32)
                tiles.append(tile.reshape(count, width))
        values = np.hstack(tiles)[:, wanted.start - start : wanted.stop - start, None]
        return selection.take(values if (np.diff(steps) == 1).all() else values[steps - first])

    def precision(self, address: Tiles) -> float:
        return 0.0
