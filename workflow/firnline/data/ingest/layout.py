"""Which step of which file goes where in the store."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from firnline.data.ingest.grids import Selection
from firnline.data.ingest.series import Address


@dataclass(frozen=True)
class Steps:
    """Steps of some series, as columns of equal length."""

    row: np.ndarray
    step: np.ndarray
    """Within the series."""
    time: np.ndarray
    """Within the store."""

    def __getitem__(self, index: np.ndarray | slice) -> "Steps":
        return Steps(self.row[index], self.step[index], self.time[index])

    def __len__(self) -> int:
        return len(self.row)

    def runs(self, *keys: np.ndarray) -> Iterator[np.ndarray]:
        """The places of each group of steps that agree in `keys`, sorted by them."""
        order = np.lexsort(keys[::-1])
        changes = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
        return iter(np.split(order, np.flatnonzero(changes) + 1) if len(self) else ())


@dataclass(frozen=True)
class Layout:
    rows: np.ndarray
    """A row for each series, by member and then in the order of the files."""
    addresses: list[tuple[str, Address]]
    selections: list[Selection]
    places: np.ndarray
    """The store's time step, or -1, for each stamp of each clock; a clock is a list of stamps."""
    clock_starts: np.ndarray
    clock_spans: np.ndarray
    """Each clock's first and last time step."""
    station_rows: np.ndarray | None
    """With a file for each station: the start and stop of each one's rows in the store."""
    padding: Mapping[int, np.ndarray] = field(default_factory=dict)
    """By row, the steps without values that another series has too. They are passed over."""

    def place(self, values: np.ndarray, station: int, frames: np.ndarray, at: np.ndarray) -> None:
        """Put one series' `frames` into (step, y, x) `values`, at these steps."""
        if self.station_rows is None:
            values[at] = frames
        else:
            values[at, slice(*self.station_rows[station]), 0] = frames.reshape(len(frames), -1)

    @functools.cached_property
    def _members(self) -> np.ndarray:
        return self.rows["member"].copy()  # Searching a column would copy it each time.

    def channels_held(self, found: Steps, times: range) -> np.ndarray:
        """For each time, how many channels these steps have."""
        channels = self.rows["channel"][found.row]
        held = np.zeros((channels.max(initial=0) + 1, len(times)), bool)
        held[channels, found.time - times.start] = True
        return np.asarray(held.sum(axis=0))

    def length(self, row: int) -> int:
        """The number of steps in a series."""
        clock = self.rows["clock"][row]
        return int(self.clock_starts[clock + 1] - self.clock_starts[clock])

    def steps(self, member: int, times: range) -> tuple[Steps, np.ndarray]:
        """All that the sources have for these times, sorted by channel, station, time and file.

        With it comes a mask of the steps that repeat all but the file of the one before.
        """
        first, stop = np.searchsorted(self._members, np.array([member, member + 1], np.int32))
        clocks = self.rows["clock"][first:stop]
        spans = self.clock_spans[clocks]
        touching = np.flatnonzero((spans[:, 0] < times.stop) & (spans[:, 1] >= times.start))
        starts = self.clock_starts[clocks[touching]]
        counts = self.clock_starts[clocks[touching] + 1] - starts
        step = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        time = self.places[np.repeat(starts, counts) + step]
        found = Steps(np.repeat(first + touching, counts), step, time)
        for row in self.padding.keys() & (first + touching).tolist() if self.padding else ():
            time[(found.row == row) & np.isin(step, self.padding[row])] = -1
        found = found[(time >= times.start) & (time < times.stop)]
        channel = self.rows["channel"][found.row].astype(np.int64) << 32
        channel |= self.rows["station"][found.row]
        order = np.lexsort((found.time, channel))
        found, repeats = found[order], np.zeros(len(order), bool)
        repeats[1:] = (np.diff(channel[order]) == 0) & (np.diff(found.time) == 0)
        return found, repeats
