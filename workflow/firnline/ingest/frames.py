"""Putting a member's steps together from the files that hold them."""

import itertools
from typing import NamedTuple

import numpy as np

from firnline.ingest.archive import Archive
from firnline.ingest.series import Reader
from firnline.ingest.survey import Survey


class _Ahead(NamedTuple):
    row: int
    start: int
    values: np.ndarray


class Frames:
    """Where a file's chunks span many steps, it reads ahead within `spare_bytes` of memory.

    Otherwise each shard would decompress the same chunks again.
    """

    def __init__(self, archive: Archive, survey: Survey, spare_bytes: int) -> None:
        self._archive, self._layout, self._shape = archive, survey.layout, survey.sharding.shape
        longest = max(address.chunk_steps for _, address in survey.layout.addresses)
        self.reach = min(longest, spare_bytes // survey.sharding.step_bytes)
        """The most steps that are read ahead."""
        self._ahead: dict[int, _Ahead] = {}
        self.clipped: set[int] = set()
        """The channels in which a valid range has masked values."""

    def read(self, member: int, times: range) -> tuple[np.ndarray, np.ndarray]:
        """The values at these times, and for each time whether the sources have every channel."""
        layout = self._layout
        found, repeats = layout.steps(member, times)
        last_wins = self._archive.config.overlap == "last"
        found = found[~(np.roll(repeats, -1) if last_wins else repeats)]
        values = np.full((len(times), *self._shape[2:]), np.nan, "<f4")

        def origin(run: np.ndarray) -> tuple[int, str]:
            row = layout.rows[found.row[run[0]]]
            return int(row["file"]), layout.addresses[row["address"]][0]

        for (file, part), runs in itertools.groupby(found.runs(found.row), origin):
            with self._archive.open(file, part) as reader:
                for run in runs:
                    row = int(found.row[run[0]])
                    frames = self._series(reader, row, found.step[run])
                    channel = int(layout.rows["channel"][row])
                    values[found.time[run] - times.start, channel] = frames
                    if reader.clipped:
                        self.clipped.add(channel)
                        reader.clipped = False
        return values, np.bincount(found.time - times.start, minlength=len(times)) == self._shape[2]

    def _series(self, reader: Reader, row: int, steps: np.ndarray) -> np.ndarray:
        layout, facts = self._layout, self._layout.rows[row]
        address, channel = layout.addresses[facts["address"]][1], int(facts["channel"])
        selection = layout.selections[facts["selection"]]
        if address.chunk_steps <= len(steps) and channel not in self._ahead:
            return reader.read(address, steps, selection)
        if (np.diff(steps) != 1).any():
            return reader.read(address, steps, selection)
        first, stop, parts = int(steps[0]), int(steps[-1]) + 1, []
        while first < stop:
            held = self._ahead.pop(channel, None)
            if not (held and held.row == row and 0 <= first - held.start < len(held.values)):
                del held
                chunk_end = first + address.chunk_steps - first % address.chunk_steps
                end = max(stop, min(chunk_end, first + self.reach, layout.length(row)))
                held = _Ahead(row, first, reader.read(address, np.arange(first, end), selection))
            parts.append(held.values[first - held.start : stop - held.start].copy())
            first += len(parts[-1])
            if first < held.start + len(held.values):
                self._ahead[channel] = held
        return np.concatenate(parts)
