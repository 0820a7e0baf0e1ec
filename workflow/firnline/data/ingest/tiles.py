"""Turning readings that were spooled by station into tiles, which are quick to read by step."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firnline.core.checksums import digest
from firnline.data.ingest.readings import Gauge, Spooled, Tiles
from firnline.data.store import buffers

_TILE_CELLS = 2**19


class Lane(NamedTuple):
    """The gauges that have one variable of one member, and all their times."""

    variable: str
    gauges: Sequence[Gauge]
    times: np.ndarray


def write_tiles(folder: Path, lanes: Sequence[Lane], stations: Sequence[str]) -> list[Tiles]:
    """Each spool is removed once it has been read, so that its disk and pages serve the tiles."""
    width = max(1, _TILE_CELLS // max(len(lane.times) for lane in lanes))
    tiles = [
        Tiles(_name(lane, stations), 0, len(lane.times), len(stations), width) for lane in lanes
    ]
    by_station = [_by_station(lane) for lane in lanes]
    unread = Counter(gauge.readings.spool for lane in lanes for gauge in lane.gauges)
    for at in range(0, len(stations), width):
        for lane, held, address in zip(lanes, by_station, tiles, strict=True):
            columns = [held[station] for station in stations[at : at + width]]
            with (folder / address.spool).open("ab" if at else "wb") as file:
                file.write(_tile(folder, lane, columns).data)
            for readings in itertools.chain.from_iterable(columns):
                unread[readings.spool] -= 1
                if not unread[readings.spool]:
                    (folder / readings.spool).unlink()
    return tiles


def _name(lane: Lane, stations: Sequence[str]) -> str:
    places = [(g.station, g.readings.spool, g.readings.offset) for g in lane.gauges]
    return digest([lane.variable, stations, places])[:24]


def _by_station(lane: Lane) -> dict[str, list[Spooled]]:
    found: dict[str, list[Spooled]] = defaultdict(list)
    for gauge in lane.gauges:
        found[gauge.station].append(gauge.readings)
    return found


def _tile(folder: Path, lane: Lane, columns: Sequence[Sequence[Spooled]]) -> np.ndarray:
    variable, _, times = lane
    values = buffers.empty((len(columns), len(times)))
    values.fill(np.nan)
    for row, column in zip(values, columns, strict=True):
        for readings in column:
            first, last = times.searchsorted(readings.span)
            if last - first + 1 == readings.steps:
                readings.read_into(row[first : last + 1], folder, variable)
            else:
                readings.read_into(own := np.empty(readings.steps, "f4"), folder, variable)
                row[times.searchsorted(readings.times(folder))] = own
    by_step = buffers.empty((len(times), len(columns)))
    by_step[:] = values.T
    return by_step
