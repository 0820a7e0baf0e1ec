"""From the spooled readings of all files to series.

Stations that share a clock are joined, so that each variable is one series however many there are.
Otherwise each station's readings are series of their own, and are checked as any files are.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.archive import Archive
from firnline.data.ingest.findings import Files
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.listing import natural
from firnline.data.ingest.readings import Gauge, Spooled, Tiles
from firnline.data.ingest.series import Series, is_named_as_sum
from firnline.data.ingest.stations import likeness
from firnline.data.ingest.tiles import Lane, write_tiles
from firnline.data.ingest.timing import timing_of
from firnline.data.store.calendars import DAY, period_bounds
from firnline.data.store.units import canonical


class Found(NamedTuple):
    file: int
    name: str
    """Of its files, for messages."""
    station: str
    """Empty if the series has all stations."""
    series: Series


def series_of(archive: Archive, gauges: Sequence[Gauge], others: set[str]) -> Iterator[Found]:
    """`others` are the stations of the dataset's other series, with '' for files that have all."""
    config = archive.config
    if config.period:
        start, stop = period_bounds(config.period, gauges[0].readings.calendar)
        # A running total needs the step before the period.
        start -= 32 * DAY if config.deaccumulate else 0
        gauges = [g for g in gauges if g.readings.span[1] >= start and g.readings.span[0] < stop]
    gauges = _spelt_alike(archive, gauges, others)
    named = {bool(gauge.station) for gauge in gauges}
    if len(named) > 1:
        file = next(gauge.file for gauge in gauges if not gauge.station)
        raise FirnlineError(
            f"{archive.name(file)} names no stations, and other files do. Name its column as in "
            "`axes: {station: NAME}`, or leave it out."
        )
    # Each gauge's total starts again in its own time, so those are kept apart.
    joins = any(named) and ("" in others or not (others or config.deaccumulate))
    if joins and (joined := _joined(archive, gauges)):
        yield from joined
    elif any(named) and "" in others:
        raise FirnlineError(
            "The stations of the tables differ in their steps, units or positions, or their files "
            "overlap. Make a dataset of the tables alone to see where."
        )
    else:
        for file, station, readings in gauges:
            grid, times = _grid([readings.position], None), readings.times(archive.unpacked)
            for variable in readings.units:
                series = _series(
                    archive, readings, variable, times, grid, readings.address(variable)
                )
                yield Found(file, archive.name(file), station, series)


def _spelt_alike(archive: Archive, gauges: Sequence[Gauge], others: set[str]) -> list[Gauge]:
    """Give one name to a station that the files of different variables spell differently."""
    alike: dict[str, dict[str, list[Gauge]]] = defaultdict(dict)
    for station in sorted(others):
        alike[likeness(station)][station] = []
    for gauge in gauges:
        alike[likeness(gauge.station)].setdefault(gauge.station, []).append(gauge)
    renamed: dict[str, str] = {}
    for spellings in (each for each in alike.values() if len(each) > 1):
        pairs = [
            (a, b)
            for one, other in itertools.combinations(spellings.values(), 2)
            for a, b in itertools.product(one, other)
            if a.readings.units.keys() & b.readings.units.keys()
        ]
        if not pairs:
            name = max(spellings, key=lambda name: (name in others, len(name)))
            renamed |= dict.fromkeys(spellings, name)
        elif not any(_share_a_date(archive, a, b) for a, b in pairs):
            a, b = pairs[0]
            raise FirnlineError(
                f"'{a.station}' in {archive.name(a.file)} and '{b.station}' in "
                f"{archive.name(b.file)} have no date in common, and look like one station. Spell "
                "it in one way; or, if they are two, let more than case or zeros tell them apart."
            )
    return [gauge._replace(station=renamed.get(gauge.station, gauge.station)) for gauge in gauges]


def _share_a_date(archive: Archive, one: Gauge, other: Gauge) -> bool:
    times, others = (gauge.readings.times(archive.unpacked) for gauge in (one, other))
    return bool(np.isin(times, others).any())


def _grid(positions: Sequence[tuple[float, float] | None], names: tuple[str, ...] | None) -> Grid:
    lat, lon = np.array([position or (np.nan, np.nan) for position in positions]).T.copy()
    return Grid("points", lat, lon, names, located=any(positions))


def _series(
    archive: Archive, like: Spooled, variable: str, times: np.ndarray, grid: Grid, address: Tiles
) -> Series:
    config, units = archive.config, like.units[variable]
    known_units = units or (config.units or {}).get(variable, "")
    summed = like.summed or is_named_as_sum(variable, known_units)
    timing = timing_of(times) if summed or variable in (config.deaccumulate or ()) else None
    facts = (variable, None, "", None, times, like.calendar, units, grid, address)
    return Series(*facts, timing=timing, summed=summed, method=like.method)


def _joined(archive: Archive, gauges: Sequence[Gauge]) -> list[Found] | None:
    """None if joining would hide something in which the files differ."""
    positions: dict[str, tuple[float, float] | None] = {}
    lanes: dict[tuple[str | None, str], list[Gauge]] = defaultdict(list)
    for gauge in gauges:
        position = positions[gauge.station] = (
            positions.get(gauge.station) or gauge.readings.position
        )
        if gauge.readings.position not in (None, position):
            return None
        for variable in gauge.readings.units:
            lanes[archive.sources[gauge.file].member, variable].append(gauge)
    names = tuple(sorted(positions, key=natural))
    grid, clocks = _grid([positions[name] for name in names], names), {}
    joined = []
    for (_, variable), lane in lanes.items():
        given = (archive.config.units or {}).get(variable, "")
        kinds = {
            (canonical(g.readings.units[variable] or given), g.readings.calendar) for g in lane
        }
        key = frozenset(map(_clock, lane))
        if key not in clocks:
            clocks[key] = _shared_clock(archive, lane)
        if len(kinds) > 1 or (times := clocks[key]) is None or _overlaps(lane):
            return None
        joined.append(Lane(variable, lane, times))
    found = []
    for whole, address in zip(joined, write_tiles(archive.unpacked, joined, names), strict=True):
        files, first = Files(), whole.gauges[0]
        for gauge in whole.gauges:
            files.add(archive.name(gauge.file))
        series = _series(archive, first.readings, whole.variable, whole.times, grid, address)
        found.append(Found(first.file, str(files), "", series))
    return found


def _clock(gauge: Gauge) -> Hashable:
    """Equal for gauges with equal times."""
    return gauge.readings.span, gauge.readings.steps, gauge.readings.clock


def _overlaps(lane: Sequence[Gauge]) -> bool:
    spans = sorted((gauge.station, *gauge.readings.span) for gauge in lane)
    return any(a[0] == b[0] and b[1] <= a[2] for a, b in itertools.pairwise(spans))


def _shared_clock(archive: Archive, lane: Sequence[Gauge]) -> np.ndarray | None:
    """All times of these gauges. None if some have longer steps, or stamp theirs differently."""
    distinct = {_clock(gauge): gauge.readings for gauge in lane}.values()
    times = lane[0].readings.times(archive.unpacked)
    # Those that reach furthest come first, so that most others add nothing.
    latest = max(distinct, key=lambda readings: readings.span[1])
    for readings in (latest, *sorted(distinct, key=lambda readings: readings.span)):
        own, at = readings.times(archive.unpacked), np.searchsorted(times, readings.span[0])
        if not np.array_equal(times[at : at + len(own)], own):
            times = np.sort(np.r_[times, own], kind="stable")
            times = times[np.r_[True, np.diff(times) > 0]]
    longest = max(gauge.readings.step for gauge in lane)
    # February is a tenth shorter than January.
    return times if len(times) < 2 or np.diff(times).min() >= 0.9 * longest else None
