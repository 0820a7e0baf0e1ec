"""One time axis from the stamps of all files."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from firnline.data.store.calendars import DAY, MONTH, civil, date_text, seconds_of, step_text
from firnline.data.store.periods import find_periods

JITTER = 600
"""The most seconds by which a stamp is taken to be merely imprecise."""
_MOST_FILLED = 2_000_000


@dataclass(frozen=True)
class Timeline:
    times: np.ndarray
    """Seconds since 1970, with the steps of gaps filled in."""
    step_seconds: float
    breaks: list[int]
    """The steps that do not lie one step after the step before them."""
    stamps: np.ndarray
    """The sources' stamps in order, and in `places` the step of each, or -1 outside the period."""
    places: np.ndarray
    warnings: list[str]

    def place(self, stamps: np.ndarray) -> np.ndarray:
        at = np.minimum(np.searchsorted(self.stamps, stamps), len(self.stamps) - 1)
        return np.where(self.stamps[at] == stamps, self.places[at], -1)


def build_timeline(
    series: Sequence[np.ndarray], calendar: str, period: tuple[int, int] | None = None
) -> Timeline | None:
    """`series` has the sorted stamps of each member and channel. None if the period has none."""
    if not len(stamps := np.unique(np.concatenate(series))):
        return None
    indices: list[np.ndarray] = [np.searchsorted(stamps, one) for one in series]
    exact, warnings = _steadied(stamps, _distances(stamps, indices)), []
    if moved := np.abs(exact - stamps).max():
        warnings.append(f"Time stamps that were up to {moved} s off were rounded.")
    inside = (exact >= period[0]) & (exact < period[1]) if period else np.ones(len(exact), bool)
    if not inside.any():
        return None
    indices = [np.cumsum(inside)[index[inside[index]]] - 1 for index in indices]
    exact = exact[inside]

    counts, unit = _count(exact, indices, calendar)
    distances, periods = _distances(counts, indices), None
    uneven = unit <= DAY and (distances % (_usual(distances) or 1)).any()
    if uneven and (found := find_periods(exact, indices, calendar)):
        periods, counts = found
        unit = periods.step_seconds
    kept, first, inverse = np.unique(counts, return_index=True, return_inverse=True)
    if (differs := exact != exact[first][inverse]).any():
        at = differs.argmax()
        pair = [date_text(time, calendar) for time in (exact[first][inverse][at], exact[at])]
        warnings.append(
            f"Files stamp the same {step_text(unit).removeprefix('1 ')} differently, such as "
            f"{pair[0]} and {pair[1]}. These count as one step, with the earlier date."
        )
    step = 1 if periods else _usual(_distances(counts, indices))
    # How many steps lead from each stamp to the next; more than one across a gap.
    spans, odd = np.divmod(np.diff(kept), step or 1)
    if spans.sum() > len(kept) + _MOST_FILLED and not periods:
        odd = odd + (spans > 1)
    spans = np.where(odd, 1, spans)
    starts = np.r_[0, np.cumsum(spans)].astype(np.int64)
    if periods:
        times = periods.filled(exact[first], kept)
    else:
        times = _filled(exact[first], starts, step * unit, calendar)
    breaks = starts[1:][odd > 0].tolist()
    if breaks:
        warnings.append(
            f"The usual step is {step_text(step * unit)}, and {len(breaks)} of {len(times)} steps "
            f"follow at another distance, first {date_text(times[breaks[0]], calendar)}. No window "
            "crosses these."
        )
    places = np.full(len(stamps), -1)
    places[inside] = starts[inverse]
    return Timeline(times, float(step * unit), breaks, stamps, places, warnings)


def _distances(values: np.ndarray, indices: Sequence[np.ndarray]) -> np.ndarray:
    """Between successive values within each series; across series, if none has two."""
    within = np.concatenate([np.diff(values[index]) for index in indices])
    return within[within > 0] if within.any() else np.diff(np.unique(values))


def _usual(distances: np.ndarray) -> int:
    """The shortest distance that is not rare. Longer ones are gaps."""
    values, counts = np.unique(distances, return_counts=True)
    return int(values[counts >= min(counts.max(), counts.sum() / 10)][0]) if values.size else 0


def _steadied(stamps: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Stamps that scatter around whole hours or minutes, rounded to them."""
    if not distances.size:
        return stamps
    # Distances of seconds come from overlapping files, unless nearly all are that short.
    long = distances[distances > 60]
    tolerance = min(JITTER, np.median(long if len(long) >= len(distances) / 4 else distances) / 12)
    for unit in (3600, 1800, 900, 600, 300, 60):
        off = (stamps + unit // 2) % unit - unit // 2
        near = np.abs(off) < min(tolerance, unit / 3)
        if near.mean() >= 0.9:
            rounded = np.where(near, stamps - off, stamps)
            # One offset throughout is meant, as are stamps whole minutes apart.
            merges = (np.diff(rounded) == 0) & (np.diff(stamps) % 60 == 0)
            return stamps if np.ptp(off[near]) == 0 or merges.any() else rounded
    return stamps


def _count(times: np.ndarray, indices: list[np.ndarray], calendar: str) -> tuple[np.ndarray, float]:
    """Each time as a number of years, months, days or seconds, and that unit in seconds."""
    seconds = np.concatenate([np.diff(times[index]) for index in indices])
    if not seconds.any():
        return times, 1

    def apart(counts: np.ndarray) -> np.ndarray:
        return np.concatenate([np.diff(counts[index]) for index in indices])[seconds > 0]

    distances = seconds[seconds > 0]
    if distances.min() >= 12 * DAY:
        year, month, _ = civil(times, calendar)
        months = apart(year * 12 + month)
        if (
            months.all()
            and np.abs(distances - months * MONTH - _drift(months, calendar)).max() < 20 * DAY
        ):
            error = np.median(np.abs(distances / months - MONTH))
            if error <= (DAY if len(months) > 2 else 2.5 * DAY):
                return (year * 12 + month, MONTH) if (months % 12).any() else (year, 12 * MONTH)
    if not (distances % DAY).any():
        return times // DAY, DAY
    # Three-hourly means are dated between the three-hourly instants of other variables.
    step = int(distances.min())
    if not (DAY % step or (distances % step).any()) and np.ptp(times % step):
        return times // step, step
    return times, 1


def _drift(months: np.ndarray, calendar: str) -> np.ndarray:
    """By how much so many of this calendar's months outlast as many of `MONTH`."""
    return months * (seconds_of(calendar, 2370) / 4800 - MONTH)


def _filled(known: np.ndarray, starts: np.ndarray, step: float, calendar: str) -> np.ndarray:
    """All times, given the `known` ones and the number of the step that each is."""
    before = np.searchsorted(starts, np.arange(starts[-1] + 1), side="right") - 1
    ahead = np.arange(len(before)) - starts[before]
    if not step or step % MONTH:
        return known[before] + ahead * int(step)
    times = known[before]
    year, month, _ = civil(times, calendar).tolist()
    for at in np.flatnonzero(ahead):
        later = month[at] + int(ahead[at] * step / MONTH)
        within = times[at] - seconds_of(calendar, year[at], month[at])
        last_day = seconds_of(calendar, year[at], later + 1) - DAY + within % DAY
        times[at] = min(seconds_of(calendar, year[at], later) + within, last_day)
    return times
