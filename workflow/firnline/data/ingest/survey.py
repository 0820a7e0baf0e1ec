"""From the catalogue of all files to the plan of the store, or to all reasons against one."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from firnline.core.checks.acceptance import Checks
from firnline.core.checks.datasets import MISSING_CODE, UNCLEAR_DATES
from firnline.core.errors import FirnlineError
from firnline.data.ingest.areas import find_areas
from firnline.data.ingest.attributes import match_attributes
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.consistency import check_step_lengths, check_units
from firnline.data.ingest.extremes import customary_codes, describe_codes, ends_of
from firnline.data.ingest.findings import Files, Findings
from firnline.data.ingest.layout import Layout
from firnline.data.ingest.listing import natural
from firnline.data.ingest.overlaps import Overlap, compare, find_overlaps, find_padding, read_static
from firnline.data.ingest.settings import lead_text
from firnline.data.ingest.timeline import Timeline, build_timeline
from firnline.data.ingest.timing import NONE, TIMING
from firnline.data.ingest.totals import Totals, find_totals
from firnline.data.store.calendars import date_text, period_bounds
from firnline.data.store.layout import Header
from firnline.data.store.shards import Sharding


@dataclass(frozen=True)
class Survey:
    """All that the jobs which write a store need to know."""

    header: Header
    sharding: Sharding
    layout: Layout
    totals: Totals
    variables: list[str]
    methods: list[set[str]]
    """Both by channel. See `Catalogue.methods`."""
    shards: list[tuple[int, int]]
    """The member and number of each shard that has data."""
    digests: np.ndarray
    """The SHA-256 of each file that the scan or an earlier key read, and zeros for the others."""
    hashed_by: np.ndarray
    """For each of those others, the place in `shards` of the one whose writer checksums it."""
    warnings: list[str]


def make_survey(catalogue: Catalogue, checks: Checks, cpus: int) -> Survey:
    """Raises one error for all the problems of an archive, or else one for all doubts."""
    config, problems = catalogue.config, catalogue.problems
    catalogue.redate()
    area = find_areas(catalogue)
    catalogue.check()
    static = read_static(catalogue, cpus)
    rows, calendar = catalogue.rows(), catalogue.calendar()
    rows = rows[rows["selection"] >= 0]
    if not (len(rows) and calendar):
        problems.refuse()
    grid, station_rows = catalogue.cells.joined(list(catalogue.stations))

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

    timeline = timeline_of(catalogue, rows, calendar)
    if timeline is None:
        limits = (f"`{k}: {v}`" for k in ("period", "leads") if (v := getattr(config, k)))
        problems.note(f"No step lies within {' and '.join(limits) or 'the files'}. Widen it.")
        problems.refuse()
    assert timeline
    layout = _layout(catalogue, rows, timeline, station_rows)
    lat, lon = grid.planes()
    if catalogue.lead_name and config.overlap == "refuse" and not problems:
        layout = replace(layout, padding=find_padding(catalogue, layout, lat.size))
    fixed = np.full((len(config.static), *lat.shape), np.nan, np.float32)
    for (name, station), values in static.items():
        layout.place(fixed, station, values, np.array([config.static.index(name)]))
    matched = match_attributes(catalogue.attributes, grid.stations, problems, catalogue.warnings)
    for name, column in matched.items():
        own = fixed[config.static.index(name)]
        np.copyto(own, column[:, None], where=~np.isnan(column[:, None]))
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
        area=area,
        stations=list(grid.stations) if grid.stations else None,
        static=fixed,
        synthetic=catalogue.synthetic,
    )
    sharding = Sharding.choose(header.shape, header.step_seconds)
    shards, hashed_by = _check_members(catalogue, header, layout, sharding, cpus)
    if problems:  # Misdated steps overlap, so a doubt may name the cause.
        for doubt in catalogue.doubts.get(UNCLEAR_DATES, Findings()).messages():
            problems.note(doubt)
    problems.refuse()
    variables = [name for name, _ in channels]
    check_step_lengths(catalogue, layout, variables, timeline.step_seconds)
    check_units(catalogue, layout, variables)
    for name, field in zip(config.static, fixed, strict=True):
        if codes := customary_codes(*ends_of(field[None])):
            declared = (config.missing or {}).get(name, ())
            catalogue.doubts[MISSING_CODE].note(describe_codes(name, codes, declared))
    totals = find_totals(catalogue, layout, variables, timeline.step_seconds, grid.kind == "points")
    catalogue.doubts.refuse(checks)
    warnings = [*timeline.warnings, *catalogue.warnings.messages()]
    methods, digests = [catalogue.methods[name] for name in variables], catalogue.digests
    return Survey(
        header, sharding, layout, totals, variables, methods, shards, digests, hashed_by, warnings
    )


def timeline_of(catalogue: Catalogue, rows: np.ndarray, calendar: str) -> Timeline | None:
    clocks = list(catalogue.clocks.times)
    distinct: dict[bytes, None] = {}
    lanes = np.stack([rows["station"], rows["channel"], rows["member"]])
    order = np.lexsort(lanes)
    changes = np.diff(lanes[:, order]).any(axis=0)
    for group in np.split(rows["clock"][order], np.flatnonzero(changes) + 1):
        stamps = np.unique(np.frombuffer(b"".join(clocks[c] for c in np.unique(group)), np.int64))
        distinct[stamps[stamps != NONE].tobytes()] = None
    period = catalogue.config.period
    series = [np.frombuffer(stamps, np.int64) for stamps in distinct]
    return build_timeline(series, calendar, period_bounds(period, calendar) if period else None)


def _layout(
    catalogue: Catalogue, rows: np.ndarray, timeline: Timeline, station_rows: np.ndarray | None
) -> Layout:
    clocks, selections = catalogue.clocks.times, catalogue.cells.selections
    places = timeline.place(np.frombuffer(b"".join(clocks), np.int64))
    starts = np.cumsum([0, *(len(clock) // 8 for clock in clocks)])
    first = np.minimum.reduceat(np.where(places < 0, len(timeline.times), places), starts[:-1])
    spans = np.stack([first, np.maximum.reduceat(places, starts[:-1])], 1)
    return Layout(rows, list(catalogue.addresses), selections, places, starts, spans, station_rows)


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
        held = layout.channels_held(found, times)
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
    told, timing = set(), list(catalogue.clocks.timing)

    def leads_differ(overlap: Overlap) -> bool:
        numbers = layout.rows["timing"][list(overlap.rows)]
        if numbers.min() < 0:
            return False
        a, b = (np.frombuffer(timing[n], TIMING)["lead"] for n in numbers)
        return bool(a[0] != NONE != b[0] and (a[overlap.steps[0]] != b[overlap.steps[1]]).any())

    for found in compare(archive, layout, overlaps, cpus):
        if isinstance(found, FirnlineError):
            catalogue.problems.note(str(found))
        elif leads_differ(found.overlap):
            catalogue.problems.add(_overlapping_leads(catalogue, layout), names(found.overlap)[0])
            return
        elif (pair := tuple(names(found.overlap))) not in told:
            told.add(pair)
            row = layout.rows[found.overlap.rows[0]]
            who = f"{pair[0]} holds" if pair[0] == pair[1] else f"{pair[0]} and {pair[1]} hold"
            how = "in their masks" if np.isnan(found.largest) else f"by up to {found.largest:.4g}"
            catalogue.problems.note(
                f"{who} two versions of {header.channels[row['channel']]} for member "
                f"{header.members[row['member']]} at "
                f"{date_text(header.times[found.times[0]], header.calendar)}, which differ {how}. "
                + _overlap_advice(layout, found.overlap, header.lat.size)
            )


def _overlap_advice(layout: Layout, overlap: Overlap, cells: int) -> str:
    """`overlap` is not offered where it would drop a whole file, or might splice two gauges."""
    rows = layout.rows[list(overlap.rows)]
    one, other = layout.clock_spans[rows["clock"]]
    is_within = (one[0] - other[0]) * (one[1] - other[1]) <= 0
    if (is_within or cells == 1) and rows["file"][0] != rows["file"][1]:
        return (
            "If they are different stations, members or dates, put {station}, {member} or {date} "
            "in the pattern. If one file replaces the other, leave that out, or see `overlap` in "
            "the docs."
        )
    return (
        "If they are different stations or members, put {station} or {member} in the pattern. If "
        "they are versions of one series, choose with `overlap: first` or `overlap: last`."
    )


def _overlapping_leads(catalogue: Catalogue, layout: Layout) -> str:
    timing, found, limit = list(catalogue.clocks.timing), set(), np.inf
    rows = layout.rows[layout.rows["timing"] >= 0]
    lanes = np.stack([rows["member"], rows["channel"]], 1)
    for lane in np.unique(lanes, axis=0):
        own = rows[(lanes == lane).all(axis=1)]
        times, leads = (
            np.concatenate(parts)
            for parts in (
                [layout.places[slice(*layout.clock_starts[n : n + 2])] for n in own["clock"]],
                [np.frombuffer(timing[n], TIMING)["lead"] for n in own["timing"]],
            )
        )
        pairs = np.unique(np.c_[times, leads][(times >= 0) & (leads != NONE)], axis=0)
        found.update(pairs[:, 1].tolist())
        again = pairs[1:, 1][np.diff(pairs[:, 0]) == 0]
        limit = min(limit, again.min()) if len(again) else limit
    first, last = min(found), max(lead for lead in found if lead < limit)
    if catalogue.config.deaccumulate and limit in found and first < 1:
        first, last = (
            min(lead for lead in found if lead > 0),
            int(limit),
        )  # No total has a lead of 0.
    return (
        f"Forecasts overlap: their {len(found)} leads ('{catalogue.lead_name}', "
        f"{lead_text(min(found))} to {lead_text(max(found))}) give several values for one date. "
        f"Choose leads that do not, as in `leads: [{lead_text(first)}, {lead_text(last)}]`, or "
        "choose by their order in the files with `overlap: first` or `overlap: last`."
    )
