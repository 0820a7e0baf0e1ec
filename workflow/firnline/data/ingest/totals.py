"""Running totals: which earlier total to take from each, to get the amount in its step."""

import enum
from dataclasses import dataclass, replace

import numpy as np

from firnline.core.checks.datasets import MISSING_CODE, RUNNING_TOTALS, UNCLEAR_RESTARTS
from firnline.core.errors import FirnlineError
from firnline.data.ingest.archive import Archive
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.extremes import customary_codes, describe_codes, ends_of
from firnline.data.ingest.layout import Layout
from firnline.data.ingest.restarts import Sample, changes, has_fallen, noise
from firnline.data.ingest.timing import NONE, TIMING
from firnline.data.store.calendars import DAY

_SAMPLED_ROWS = 64
_SAMPLED_CELLS = 2**21
_SAMPLED_STATIONS = 8
MOST_GAUGES = 4096
"""More points than this are a model's mesh."""


class Rule(enum.IntEnum):
    UNKNOWN = 0
    """The total before is in no file."""
    OWN = 1
    """The total began with this step."""
    LESS = 2
    LESS_UNLESS_FALLEN = 3
    """The files do not say when totals start again, so the field must show it."""
    ONLY_ZERO = 4
    """Unknown, unless the total is still zero."""


LINK = np.dtype([("row", "i4"), ("step", "i4"), ("rule", "i1")])
"""Where the total before a step is, and what to do with it."""


@dataclass(frozen=True)
class Totals:
    links: dict[int, np.ndarray]
    """By row, a link for each of its steps."""
    signed: dict[int, bool]
    """For each channel of totals, whether its amounts can be negative."""

    def of(self, rows: np.ndarray, steps: np.ndarray) -> np.ndarray:
        pairs = zip(rows.tolist(), steps.tolist(), strict=True)
        return np.array([self.links[row][step] for row, step in pairs], LINK)


def amounts(
    totals: np.ndarray, before: np.ndarray, rules: np.ndarray, signed: bool, precision: float
) -> np.ndarray:
    """`before` is NaN where the rule needs no earlier total."""
    size, lost, _ = changes(before, totals, precision)
    own = (rules == Rule.OWN) | (
        (rules == Rule.LESS_UNLESS_FALLEN) & has_fallen(size, lost, signed)
    )
    own |= (rules == Rule.ONLY_ZERO) & ~(np.abs(totals) > 2 * precision).any(axis=(1, 2))
    found = np.where(own[:, None, None], totals, totals - before)
    if not signed:
        found[(found < 0) & (found >= -noise(totals, precision))] = 0
    return found


@dataclass(frozen=True)
class _Lane:
    """All steps of one member, channel and station, also those that the store leaves out."""

    row: np.ndarray
    step: np.ndarray
    timing: np.ndarray
    kept: np.ndarray

    def previous(self, since: np.ndarray, seconds: float, last_wins: bool) -> np.ndarray:
        """The place of the step before each with the same `since`, or -1."""
        time, places = self.timing["time"], np.arange(len(since))
        order = np.lexsort((-places if last_wins else places, time, since))
        new = np.r_[True, (np.diff(time[order]) != 0) | (np.diff(since[order]) != 0)]
        before = np.empty_like(order)
        before[order] = order[new][np.maximum(np.cumsum(new) - 2, 0)]
        # Where files overlap, a total goes on from its own file's.
        follows = (self.step > 0) & (np.roll(time, 1) == time[before])
        before = np.where(follows & (np.roll(since, 1) == since), places - 1, before)
        return np.where(
            (since[before] == since) & _is_step(time - time[before], seconds), before, -1
        )


def _is_step(distances: np.ndarray, seconds: float) -> np.ndarray:
    slack = seconds / (4 if seconds > 4 * DAY else 12)  # Months and dekads differ in length.
    return (distances > 0) & (np.abs(distances - seconds) <= slack) if seconds else distances > 0


def _lanes(layout: Layout, channel: int) -> list[np.ndarray]:
    rows = np.flatnonzero((layout.rows["channel"] == channel) & (layout.rows["timing"] >= 0))
    keys = layout.rows["member"][rows].astype(np.int64) << 32 | layout.rows["station"][rows]
    order = np.argsort(keys, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(rows) else []


def _lane(layout: Layout, timing: list[bytes], rows: np.ndarray) -> _Lane:
    own = [np.frombuffer(timing[number], TIMING) for number in layout.rows["timing"][rows]]
    row = np.repeat(rows, [len(each) for each in own])
    step = np.concatenate([np.arange(len(each)) for each in own])
    kept = layout.places[layout.clock_starts[layout.rows["clock"][row]] + step] >= 0
    joined = np.frombuffer(
        b"".join(timing[number] for number in layout.rows["timing"][rows]), TIMING
    )
    for number in layout.padding.keys() & rows.tolist():
        blank, joined = (row == number) & np.isin(step, layout.padding[number]), joined.copy()
        joined["time"][blank], kept[blank] = NONE, False
    return _Lane(row, step, joined, kept)


def _sample(
    archive: Archive, layout: Layout, lane: _Lane, seconds: float, sure: bool, whole: bool = False
) -> tuple[Sample, list[float]]:
    """Look at a lane's first steps, or at the `whole` lane. Also gives its codes for "no data".

    Unless it is `sure` to hold totals, the look is shorter.
    """
    sample, codes = Sample(seconds or DAY), []
    before = lane.previous(lane.timing["start"], seconds, archive.config.overlap == "last")
    pairs = np.flatnonzero((before >= 0) & (lane.kept | sure))
    pairs = pairs[np.argsort(lane.timing["time"][pairs], kind="stable")]
    pairs = pairs if whole else pairs[: 2400 if sure else 400]
    # A band across the middle of a large grid says as much as all of it.
    bands = []
    for chosen in layout.selections:
        axis = "columns" if chosen.transposed else "rows"
        first = max(0, (len(getattr(chosen, axis)) - _SAMPLED_ROWS) // 2)
        band = getattr(chosen, axis)[first : first + _SAMPLED_ROWS]
        bands.append(chosen if whole else replace(chosen, **{axis: band}))
    banded = replace(layout, selections=bands)
    most = max(2, _SAMPLED_CELLS // (bands[0].rows.size * bands[0].columns.size))
    size = most if whole else 12
    while len(pairs):
        now, pairs, size = pairs[: min(size, most)], pairs[min(size, most) :], 2 * size
        needed, at = np.unique(np.r_[before[now], now], return_inverse=True)
        values, rough = archive.gather(banded, lane.row[needed], lane.step[needed])
        sample.add(lane.timing["time"][now], values[at[: len(now)]], values[at[len(now) :]], rough)
        if sure:  # Differences would hide a code from the later look at the stored values.
            codes += [code for code in customary_codes(*ends_of(values)) if not 0 < code < 999]
            is_done = sample.is_enough and not whole
        else:
            is_done = sample.rules_out_totals or (sample.is_enough and sample.has_shrunk)
        if is_done:
            break
    return sample, list(dict.fromkeys(codes))


def _links(lane: _Lane, declared: bool, sample: Sample, seconds: float, last: bool) -> np.ndarray:
    timing, restarts = lane.timing, [] if declared else sample.restarts()
    told = declared & (timing["lower"] != NONE)
    time, since = timing["time"], np.where(told, timing["lower"], timing["start"])
    before = lane.previous(since, seconds, last)
    # A signed total can fall without a restart, so a fall counts only if nothing else tells.
    watched = ~told & ~(sample.signed & (bool(restarts) | (since != NONE)))
    rule = np.select(
        [
            ((since != NONE) & _is_step(time - since, seconds)) | np.isin(time % DAY, restarts),
            before >= 0,
            since != NONE,
            _is_step(time - timing["epoch"], seconds) & (time == time.min()) & (not restarts),
        ],
        [Rule.OWN, np.where(watched, Rule.LESS_UNLESS_FALLEN, Rule.LESS), Rule.UNKNOWN, Rule.OWN],
        Rule.ONLY_ZERO,
    )
    links, used = np.empty(len(time), LINK), np.isin(rule, (Rule.LESS, Rule.LESS_UNLESS_FALLEN))
    links["row"], links["step"] = (np.where(used, of[before], -1) for of in (lane.row, lane.step))
    links["rule"] = rule
    return links


def find_totals(
    catalogue: Catalogue, layout: Layout, names: list[str], seconds: float, points: bool
) -> Totals:
    """`names` has the variable of each channel, and `points` says that the grid is a list."""
    totals, timing = Totals({}, {}), list(catalogue.clocks.timing)
    for channel, name in enumerate(names):
        lanes = _lanes(layout, channel)
        if name not in (catalogue.config.deaccumulate or ()):
            _check_no_totals(catalogue, layout, name, lanes, seconds)
            continue
        is_shared = catalogue.clocks.share_starts(name)
        if is_shared and catalogue.methods[name] == {"mean"}:
            raise FirnlineError(f"{name} is no sum over time. Take it out of `deaccumulate`.")
        learnt: dict[int, tuple[Sample, bool]] = {}  # Each gauge may be emptied at its own hour.
        for rows in lanes:
            lane, station = _lane(layout, timing, rows), int(layout.rows["station"][rows[0]])
            if station not in learnt:
                learnt[station] = _learn(catalogue, layout, name, lane, seconds, points, is_shared)
            sample, declared = learnt[station]
            totals.signed[channel] = totals.signed.get(channel, False) or sample.signed
            links = _links(lane, declared, sample, seconds, catalogue.config.overlap == "last")
            if sample.shows_amounts and not declared:
                links[:] = -1, -1, Rule.OWN
            parts = np.split(links, np.flatnonzero(np.diff(lane.row)) + 1)
            totals.links.update(zip(rows.tolist(), parts, strict=True))
    return totals


def _check_no_totals(
    catalogue: Catalogue, layout: Layout, name: str, lanes: list[np.ndarray], seconds: float
) -> None:
    is_shared = bool(lanes) and catalogue.clocks.share_starts(name)
    if is_shared and "mean" in catalogue.methods[name]:
        catalogue.doubts[RUNNING_TOTALS].note(
            f"Each value of {name} covers the time since a start that several steps share, and "
            "not its own step. Choose one lead with `leads`, or accept this and convert them in a "
            "`derive`."
        )
        return
    if not (is_shared or "sum" in catalogue.methods[name]):
        return
    timing = list(catalogue.clocks.timing)
    by_station = list({layout.rows["station"][rows[0]]: rows for rows in lanes[::-1]}.values())
    some = by_station[:: len(by_station) // _SAMPLED_STATIONS + 1]
    samples = (
        _sample(catalogue.archive, layout, _lane(layout, timing, rows), seconds, sure=False)[0]
        for rows in some
    )
    if is_shared or any(sample.shows_totals() for sample in samples):
        every = ", ".join([*(catalogue.config.deaccumulate or ()), name])
        catalogue.doubts[RUNNING_TOTALS].note(
            f"{name} holds running totals, so a sum of its steps would count each amount many "
            f"times. For the amount in each step, set `deaccumulate: [{every}]`."
        )


def _learn(
    catalogue: Catalogue,
    layout: Layout,
    name: str,
    lane: _Lane,
    seconds: float,
    points: bool,
    is_shared: bool,
) -> tuple[Sample, bool]:
    """What a lane's values show, and whether its time bounds say when its totals start."""
    row, timing = layout.rows[lane.row[0]], lane.timing
    selection, file = layout.selections[row["selection"]], catalogue.archive.name(row["file"])
    cells = selection.rows.size * selection.columns.size
    gauges = cells if cells == 1 or (points and cells <= MOST_GAUGES) else 0
    sample, codes = _sample(catalogue.archive, layout, lane, seconds, sure=True, whole=bool(gauges))
    # Bounds that begin with each step are believed, unless the values contradict them.
    bounded = bool((timing["lower"] != NONE).any())
    declared = is_shared or (bounded and not sample.shows_totals())
    if codes:
        known = (catalogue.config.missing or {}).get(name, ())
        catalogue.doubts[MISSING_CODE].add(describe_codes(name, codes, known), file)
    elif not declared and sample.shows_amounts:
        if seconds < DAY:
            catalogue.warnings.add(
                f"{name} falls too often to be a running total, so it is stored as it is. Take it "
                "out of `deaccumulate`.",
                file,
            )
    elif not declared and (doubt := sample.doubt(gauges, bool((timing["start"] != NONE).all()))):
        catalogue.doubts[UNCLEAR_RESTARTS].add(
            f"{name} {doubt}. If it holds no totals, take it out of `deaccumulate`. Otherwise use "
            "files whose time bounds say when the totals start, or a file for each {station}, or "
            "take the differences in a `derive`.",
            file,
        )
    return sample, declared
