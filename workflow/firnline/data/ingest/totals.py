"""Running totals: which earlier total to take from each, to get the amount in its step."""

import enum
from dataclasses import dataclass, replace

import numpy as np

from firnline.data.ingest.archive import Archive
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.layout import Layout
from firnline.data.ingest.restarts import Sample, changes, has_fallen, noise
from firnline.data.ingest.timing import NONE, TIMING
from firnline.data.store.calendars import DAY

_SAMPLED_ROWS = 64
_SAMPLED_CELLS = 2**21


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


def _sample(archive: Archive, layout: Layout, lane: _Lane, seconds: float, sure: bool) -> Sample:
    """Look at a lane's first steps. Unless it is `sure` to hold totals, the look is shorter."""
    sample = Sample(seconds or DAY)
    before = lane.previous(lane.timing["start"], seconds, archive.config.overlap == "last")
    pairs = np.flatnonzero((before >= 0) & (lane.kept | sure))
    pairs = pairs[np.argsort(lane.timing["time"][pairs], kind="stable")][: 2400 if sure else 400]
    # A band across the middle of a large grid says as much as all of it.
    bands = []
    for whole in layout.selections:
        axis = "columns" if whole.transposed else "rows"
        height = len(getattr(whole, axis))
        first = max(0, (height - _SAMPLED_ROWS) // 2)
        bands.append(replace(whole, **{axis: getattr(whole, axis)[first : first + _SAMPLED_ROWS]}))
    banded = replace(layout, selections=bands)
    most, size = max(2, _SAMPLED_CELLS // (bands[0].rows.size * bands[0].columns.size)), 12
    while len(pairs) and not sample.is_enough and (sure or not sample.rules_out_totals):
        now, pairs, size = pairs[: min(size, most)], pairs[min(size, most) :], 2 * size
        needed, at = np.unique(np.r_[before[now], now], return_inverse=True)
        values, rough = archive.gather(banded, lane.row[needed], lane.step[needed])
        sample.add(lane.timing["time"][now], values[at[: len(now)]], values[at[len(now) :]], rough)
    return sample


def _links(lane: _Lane, declared: bool, sample: Sample, seconds: float, last: bool) -> np.ndarray:
    timing, restarts = lane.timing, [] if declared else sample.restarts()
    told = declared & (timing["lower"] != NONE)
    time, since = timing["time"], np.where(told, timing["lower"], timing["start"])
    before = lane.previous(since, seconds, last)
    watched = ~told & (not (sample.signed and restarts))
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


def find_totals(catalogue: Catalogue, layout: Layout, names: list[str], seconds: float) -> Totals:
    """`names` has the variable of each channel. Totals that stay totals are warned of."""
    archive, config, timing = catalogue.archive, catalogue.config, list(catalogue.clocks.timing)
    totals = Totals({}, {})
    for channel, name in enumerate(names):
        wanted = name in (config.deaccumulate or ())
        if not (wanted or name in catalogue.summed) or not (lanes := _lanes(layout, channel)):
            continue
        shared, first = catalogue.clocks.share_starts(name), _lane(layout, timing, lanes[0])
        if not wanted:
            if shared or _sample(archive, layout, first, seconds, sure=False).shows_totals():
                catalogue.warnings.note(
                    f"{name} holds running totals, which are stored as they are. For the amount "
                    f"in each step, set `deaccumulate: [{name}]`."
                )
            continue
        sample = _sample(archive, layout, first, seconds, sure=True)
        totals.signed[channel] = sample.signed
        # Bounds that begin with each step are believed, unless the values contradict them.
        bounded = bool((first.timing["lower"] != NONE).any())
        declared = shared or (bounded and not sample.shows_totals())
        are_amounts = not declared and sample.rules_out_totals
        if are_amounts and seconds < DAY:
            catalogue.warnings.note(
                f"{name} falls too often to be a running total, so it is stored as it is. Take it "
                "out of `deaccumulate`."
            )
        is_one_cell = layout.selections[0].rows.size * layout.selections[0].columns.size == 1
        if is_one_cell and not (declared or are_amounts) and sample.could_miss_restarts():
            catalogue.warnings.note(
                f"The totals of {name} start again at no fixed time of day. In a single cell a "
                "restart shows only as a fall, so some amounts may be too small. Use files with "
                "time bounds, or leave out `deaccumulate` and take the differences in a `derive`."
            )
        for rows in lanes:
            lane = _lane(layout, timing, rows)
            links = _links(lane, declared, sample, seconds, config.overlap == "last")
            if are_amounts:
                links[:] = -1, -1, Rule.OWN
            parts = np.split(links, np.flatnonzero(np.diff(lane.row)) + 1)
            totals.links.update(zip(rows.tolist(), parts, strict=True))
    return totals
