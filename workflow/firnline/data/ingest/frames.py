"""Putting a member's steps together from the files that hold them."""

import contextlib
import itertools
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from firnline.data.ingest.archive import Archive
from firnline.data.ingest.arrays import ArrayReader
from firnline.data.ingest.layout import Steps
from firnline.data.ingest.series import Reader
from firnline.data.ingest.survey import Survey
from firnline.data.ingest.totals import amounts


class _Ahead(NamedTuple):
    row: int
    start: int
    values: np.ndarray


class _LatestFile(contextlib.ExitStack):
    """Keeps a NetCDF file or Zarr store open until another source is wanted."""

    def __init__(self, archive: Archive) -> None:
        super().__init__()
        self._archive = archive
        self._origin: tuple[int, str] | None = None
        self._reader: Reader | None = None

    def reader(self, file: int, part: str) -> Reader:
        if self._origin == (file, part) and isinstance(self._reader, ArrayReader):
            self._reader.forget_chunks()
        else:
            self._origin = self._reader = None
            self.close()
            self._reader = self.enter_context(self._archive.open(file, part))
            self._origin = file, part
        return self._reader


class Frames:
    """Where a file's chunks span many steps, it reads ahead within `spare_bytes` of memory.

    Otherwise each shard would decompress the same chunks again.
    """

    def __init__(self, archive: Archive, survey: Survey, spare_bytes: int) -> None:
        self._archive, self._layout, self._shape = archive, survey.layout, survey.sharding.shape
        self._totals = survey.totals
        longest = max(address.chunk_steps for _, address in survey.layout.addresses)
        self.reach = min(longest, spare_bytes // survey.sharding.step_bytes)
        """The most steps that are read ahead."""
        self._ahead: dict[tuple[int, int], _Ahead] = {}
        self.clipped: set[int] = set()
        """The channels in which a valid range has masked values."""

    def steps(self, member: int, times: range) -> Steps:
        """Those that the store takes."""
        found, repeats = self._layout.steps(member, times)
        last_wins = self._archive.config.overlap == "last"
        return found[~(np.roll(repeats, -1) if last_wins else repeats)]

    def blocks(
        self, member: int, times: range, size: int
    ) -> Generator[tuple[np.ndarray, np.ndarray], None, None]:
        """The values of `size` times at once, and whether the sources have every channel then."""
        found = self.steps(member, times)
        with _LatestFile(self._archive) as source:
            for at in range(0, len(times), size):
                yield self._read(source, found, times[at : at + size])

    def _read(
        self, source: _LatestFile, found: Steps, times: range
    ) -> tuple[np.ndarray, np.ndarray]:
        layout, shape = self._layout, (len(times), *self._shape[2:])
        found = found[(found.time >= times.start) & (found.time < times.stop)]
        complete = layout.channels_held(found, times) == shape[1]
        has_gaps = ~complete | (layout.station_rows is not None)
        values = None  # Even unused, an array would push the others into fresh pages.
        latest: dict[tuple[int, int], tuple[int, int, np.ndarray]] = {}

        def blank() -> np.ndarray:
            block = np.empty(shape, "<f4")
            block[has_gaps] = np.nan
            return block

        def origin(run: np.ndarray) -> tuple[int, str]:
            row = layout.rows[found.row[run[0]]]
            return int(row["file"]), layout.addresses[row["address"]][0]

        for (file, part), runs in itertools.groupby(found.runs(found.row), origin):
            reader = source.reader(file, part)
            for run in runs:
                row, at = int(found.row[run[0]]), found.time[run] - times.start
                frames = self._series(reader, row, found.step[run])
                channel, station = (int(layout.rows[n][row]) for n in ("channel", "station"))
                if channel in self._totals.signed:
                    totals, held = frames, latest.get((channel, station))
                    frames = self._amounts(reader, found[run], totals, held)
                    latest[channel, station] = row, found.step[run[-1]], totals[-1].copy()
                    if layout.station_rows is None:  # The total before may be in no file.
                        complete[at[np.isnan(frames).all(axis=(1, 2))]] = False
                if frames[:, None].shape == shape:
                    values = np.ascontiguousarray(frames[:, None], "<f4")
                else:
                    values = blank() if values is None else values
                    layout.place(values[:, channel], station, frames, at)
                if reader.clipped:
                    self.clipped.add(channel)
                    reader.clipped = False
        return (blank() if values is None else values), complete

    def _amounts(
        self,
        reader: Reader,
        own: Steps,
        totals: np.ndarray,
        held: tuple[int, int, np.ndarray] | None,
    ) -> np.ndarray:
        """`own` are steps of one series, and `held` is the last total of the series before."""
        layout, row = self._layout, int(own.row[0])
        links, before = self._totals.links[row][own.step], np.full_like(totals, np.nan)
        follows = np.r_[False, (links["row"][1:] == row) & (links["step"][1:] == own.step[:-1])]
        before[follows] = totals[np.roll(follows, -1)]
        if held and (links["row"][0], links["step"][0]) == held[:2]:
            before[0], follows[0] = held[2], True
        if (rest := (links["row"] >= 0) & ~follows).any():
            before[rest] = self._archive.gather(layout, links["row"][rest], links["step"][rest])[0]
        facts = layout.rows[row]
        rough = reader.precision(layout.addresses[facts["address"]][1])
        return amounts(totals, before, links["rule"], self._totals.signed[facts["channel"]], rough)

    def _series(self, reader: Reader, row: int, steps: np.ndarray) -> np.ndarray:
        layout, facts = self._layout, self._layout.rows[row]
        address, lane = layout.addresses[facts["address"]][1], (facts["channel"], facts["station"])
        selection = layout.selections[facts["selection"]]
        if address.chunk_steps == 1 or (np.diff(steps) != 1).any():
            return reader.read(address, steps, selection)
        first, stop, parts = int(steps[0]), int(steps[-1]) + 1, []
        while first < stop:
            held = self._ahead.pop(lane, None)
            if not (held and held.row == row and 0 <= first - held.start < len(held.values)):
                del held
                chunk_end = stop + -stop % address.chunk_steps
                end = min(chunk_end, stop + self.reach, layout.length(row))
                held = _Ahead(row, first, reader.read(address, np.arange(first, end), selection))
            parts.append(held.values[first - held.start : stop - held.start])
            first += len(parts[-1])
            if left := held.start + len(held.values) - first:
                self._ahead[lane] = held
            if left < len(steps) < len(held.values):
                # A view would keep all of it alive, and the next read could not reuse its memory.
                parts[-1] = parts[-1].copy()
        return np.concatenate(parts) if len(parts) > 1 else parts[0]
