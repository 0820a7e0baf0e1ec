"""From the catalogue of all files to the plan of the store, or to all reasons against one."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from firnline.errors import FirnlineError
from firnline.ingest.catalogue import Catalogue
from firnline.ingest.findings import Files
from firnline.ingest.layout import Layout
from firnline.ingest.listing import natural
from firnline.ingest.overlaps import Overlap, compare, find_overlaps, read_static
from firnline.ingest.timeline import Timeline, build_timeline
from firnline.store.calendars import date_text, period_bounds
from firnline.store.layout import Header
from firnline.store.shards import Sharding


@dataclass(frozen=True)
class Survey:
    """All that the jobs which write a store need to know."""

    header: Header
    sharding: Sharding
    layout: Layout
    shards: list[tuple[int, int]]
    """The member and number of each shard that has data."""
    digests: np.ndarray
    """The SHA-256 of each file that the scan read whole, and zeros for the others."""
    hashed_by: np.ndarray
    """For each of those others, the place in `shards` of the one whose writer checksums it."""
    warnings: list[str]


def make_survey(catalogue: Catalogue, cpus: int) -> Survey:
    """Raises one FirnlineError for all the problems of an archive."""
    config, problems = catalogue.config, catalogue.problems
    catalogue.check()
    static = read_static(catalogue, cpus)
    rows, calendar, grid = catalogue.rows(), catalogue.calendar(), catalogue.grid
    rows = rows[rows["selection"] >= 0]
    if not (len(rows) and calendar and grid):
        problems.refuse()
    assert calendar and grid

    members = sorted(catalogue.members, key=natural)
    wanted = [(name, level) for name in config.variables for level in (None, *config.levels)]
    channels = [channel for channel in wanted if channel in catalogue.channels]
    rows["member"] = np.argsort([catalogue.members[name] for name in members])[rows["member"]]
    rows["channel"] = np.argsort([catalogue.channels[c] for c in channels])[rows["channel"]]
    rows = rows[np.argsort(rows["member"], kind="stable")]
    names = [name if level is None else f"{name}_{level:g}" for name, level in channels]
    for name, count in Counter([*names, *config.static]).items():
        if count > 1:
            problems.note(f"Two channels would be called {name}. Leave one out.")

    timeline = _timeline(catalogue, rows, calendar)
    if timeline is None:
        problems.note(f"No step lies within `period: {config.period}`. Widen it.")
        problems.refuse()
    assert timeline
    layout = _layout(catalogue, rows, timeline)
    lat, lon = grid.planes()
    units = [catalogue.units.get((name, False), "") for name, _ in channels]
    units += [catalogue.units.get((name, True), "") for name in config.static]
    header = Header(
        members=members,
        times=timeline.times,
        calendar=calendar,
        step_seconds=timeline.step_seconds,
        breaks=timeline.breaks,
        channels=names,
        static_channels=list(config.static),
        units=dict(zip(names + config.static, units, strict=True)),
        grid=grid.kind,
        lat=lat,
        lon=lon,
        stations=list(grid.stations) if grid.stations else None,
        static=np.array([static[n] for n in config.static if n in static], np.float32),
        synthetic=catalogue.synthetic,
    )
    sharding = Sharding.choose(header.shape)
    shards, hashed_by = _check_members(catalogue, header, layout, sharding, cpus)
    problems.refuse()
    warnings = [*timeline.warnings, *catalogue.warnings.messages()]
    return Survey(header, sharding, layout, shards, catalogue.digests, hashed_by, warnings)


def _timeline(catalogue: Catalogue, rows: np.ndarray, calendar: str) -> Timeline | None:
    clocks = list(catalogue.clocks)
    distinct: dict[bytes, None] = {}
    order = np.lexsort((rows["channel"], rows["member"]))
    changes = np.diff(rows["member"][order]) | np.diff(rows["channel"][order])
    for group in np.split(rows["clock"][order], np.flatnonzero(changes) + 1):
        stamps = np.unique(np.frombuffer(b"".join(clocks[c] for c in np.unique(group)), np.int64))
        distinct[stamps.tobytes()] = None
    period = catalogue.config.period
    series = [np.frombuffer(stamps, np.int64) for stamps in distinct]
    return build_timeline(series, calendar, period_bounds(period, calendar) if period else None)


def _layout(catalogue: Catalogue, rows: np.ndarray, timeline: Timeline) -> Layout:
    places = timeline.place(np.frombuffer(b"".join(catalogue.clocks), np.int64))
    starts = np.cumsum([0, *(len(clock) // 8 for clock in catalogue.clocks)])
    spans = [extreme.reduceat(places, starts[:-1]) for extreme in (np.minimum, np.maximum)]
    addresses = list(catalogue.addresses)
    return Layout(rows, addresses, catalogue.selections, places, starts, np.stack(spans, 1))


def _check_members(
    catalogue: Catalogue, header: Header, layout: Layout, sharding: Sharding, cpus: int
) -> tuple[list[tuple[int, int]], np.ndarray]:
    """Go through each member's steps. Returns `Survey.shards` and `Survey.hashed_by`."""
    shards: list[tuple[int, int]] = []
    overlaps: list[Overlap] = []
    hashed_by = np.full(len(catalogue.digests), -1)
    times, sound = range(len(header.times)), not catalogue.problems
    for member, name in enumerate(header.members):
        found, repeats = layout.steps(member, times)
        rows = layout.rows[found.row]
        numbers, place = np.unique(found.time // sharding.steps, return_inverse=True)
        unclaimed = hashed_by[rows["file"]] < 0
        hashed_by[rows["file"][unclaimed]] = len(shards) + place[unclaimed]
        shards += [(member, number) for number in numbers.tolist()]
        if repeats.any():
            overlaps += find_overlaps(layout, member, times, header.lat.size)
        held = np.bincount(found.time[~repeats], minlength=1)
        if sound and held.max() < len(header.channels):
            catalogue.problems.note(_incomplete(catalogue, header, name, rows, found.time))
        elif partial := np.count_nonzero((held > 0) & (held < len(header.channels))):
            catalogue.warnings.add(
                "Steps that lack some of the channels count as absent.",
                f"member {name} ({partial} steps)",
            )
    _check_overlaps(catalogue, header, layout, overlaps, cpus)
    unused = np.flatnonzero(hashed_by < 0)
    hashed_by[unused] = np.arange(len(unused)) % max(1, len(shards))
    hashed_by[catalogue.digests.any(axis=1)] = -1
    return shards, hashed_by


def _incomplete(
    catalogue: Catalogue, header: Header, member: str, rows: np.ndarray, times: np.ndarray
) -> str:
    lines = []
    for number, channel in enumerate(header.channels):
        mine, files = rows["channel"] == number, Files()
        if not mine.any():
            lines.append(f"\n    {channel}: in no file")
            continue
        for file in np.unique(rows["file"][mine]):
            files.add(catalogue.archive.name(file))
        first, last = (date_text(t, header.calendar) for t in header.times[times[mine][[0, -1]]])
        lines.append(f"\n    {channel}: {first} to {last}, in {files}")
    return (
        f"Member {member} has no step with all channels. Add the missing files, or leave it out "
        f"with `members:`.{''.join(lines)}"
    )


def _check_overlaps(
    catalogue: Catalogue, header: Header, layout: Layout, overlaps: list[Overlap], cpus: int
) -> None:
    archive, rule = catalogue.archive, catalogue.config.overlap

    def names(overlap: Overlap) -> list[str]:
        rows = layout.rows[list(overlap.rows)]
        return [archive.name(row["file"], layout.addresses[row["address"]][0]) for row in rows]

    if overlaps:
        frames = sum(len(overlap.times) for overlap in overlaps)
        outcome = "They were equal" if rule == "refuse" else f"The {rule} of each was kept"
        for name in (name for overlap in overlaps for name in names(overlap)):
            catalogue.warnings.add(f"{frames} frame(s) occur more than once. {outcome}.", name)
    if rule != "refuse":
        return
    told = set()
    for found in compare(archive, layout, overlaps, cpus):
        if isinstance(found, FirnlineError):
            catalogue.problems.note(str(found))
        elif (pair := tuple(names(found.overlap))) not in told:
            told.add(pair)
            row = layout.rows[found.overlap.rows[0]]
            who = f"{pair[0]} holds" if pair[0] == pair[1] else f"{pair[0]} and {pair[1]} hold"
            how = "in their masks" if np.isnan(found.largest) else f"by up to {found.largest:.4g}"
            catalogue.problems.note(
                f"{who} two versions of {header.channels[row['channel']]} for member "
                f"{header.members[row['member']]} at "
                f"{date_text(header.times[found.times[0]], header.calendar)}, which differ {how}. "
                "Choose with `overlap: first` or `overlap: last`; or, if they are different "
                "members, put {member} in the pattern."
            )
