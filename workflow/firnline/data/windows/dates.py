"""The calendar of a dataset: its steps past the end, their seasons, and another dataset's steps."""

import numpy as np

from firnline.data.store.calendars import DAY, MONTH, civil, seconds_of
from firnline.data.store.layout import Header
from firnline.data.store.periods import Periods, find_periods


def times_up_to(header: Header, count: int) -> np.ndarray:
    """The time axis, continued where it has fewer than `count` steps."""
    times, step = header.times, header.step_seconds
    if count <= len(times):
        return times
    if (found := _periods_of(header)) and found[0].months == 12:
        periods, numbers = found
        within = int(np.median(times - periods.starts(numbers)))
        later = numbers[-1] + np.arange(1, count - len(times) + 1)
        return np.r_[times, periods.starts(later) + within]
    is_calendar_step = step and not (step % MONTH and MONTH % step) and step > 4 * DAY
    if not is_calendar_step:
        return np.r_[times, times[-1] + int(step) * np.arange(1, count - len(times) + 1)]
    # A year earlier tells best where in its month a step is stamped.
    unbroken = len(times) - max(header.breaks, default=0)
    has_year = 12 * MONTH % step == 0 and unbroken * step >= 12 * MONTH
    months = 12 if has_year else max(1, round(step / MONTH))
    back, longer = min(round(months * MONTH / step), len(times)), times.tolist()
    while len(longer) < count:
        longer.append(_months_later(longer[-back], months, header.calendar))
    return np.array(longer)


def _periods_of(header: Header) -> tuple[Periods, np.ndarray] | None:
    """Of steps that start anew with each month or year."""
    times = header.times
    if not 4 * DAY < header.step_seconds < MONTH or header.breaks or not np.diff(times, 2).any():
        return None
    return find_periods(times, [np.arange(len(times))], header.calendar)


def _months_later(time: int, months: int, calendar: str) -> int:
    year, month, _ = civil(np.array([time]), calendar)[:, 0].tolist()
    within = time - seconds_of(calendar, year, month)
    if time + DAY >= seconds_of(calendar, year, month + 1):
        within = 31 * DAY + within % DAY  # A month's last day stays that.
    last_day = seconds_of(calendar, year, month + months + 1) - DAY + within % DAY
    return min(seconds_of(calendar, year, month + months) + within, last_day)


def places_in_cycle(cycle: str, times: np.ndarray, calendar: str) -> np.ndarray:
    """A number for each time, equal for those that share a row of the climatology."""
    clock = times % DAY if "time of day" in cycle else np.zeros_like(times)
    _, month, day = civil(times, calendar)
    if cycle.startswith("day of year"):
        if calendar not in ("360_day", "all_leap"):
            day = np.where((month == 2) & (day == 29), 28, day)  # Too rare for a mean of its own.
        return np.asarray((month * 32 + day) * DAY + clock)
    return np.asarray(month * DAY * cycle.startswith("month") + clock)


def seasons_like(
    cycle: str, known: Header, seasons: np.ndarray, times: np.ndarray, calendar: str
) -> np.ndarray:
    """The climatology's row for other times, given the `seasons` of a dataset's own."""
    places, first = np.unique(
        places_in_cycle(cycle, known.times, known.calendar), return_index=True
    )
    nearest = np.searchsorted(places, places_in_cycle(cycle, times, calendar))
    return np.asarray(seasons[first[np.minimum(nearest, len(places) - 1)]])


def share_of_year(times: np.ndarray, calendar: str) -> np.ndarray:
    years, inverse = np.unique(civil(times, calendar)[0], return_inverse=True)
    start, stop = (np.array([seconds_of(calendar, y + k) for y in years.tolist()]) for k in (0, 1))
    return np.asarray((times - start[inverse]) / (stop - start)[inverse])


def spans(header: Header) -> tuple[np.ndarray, np.ndarray, bool]:
    """Where each step of some days or months starts and ends, and whether that is a guess.

    Several months start at a stamp on a first day, end at one on a last day, and otherwise have the
    stamp in their middle. A year that is not the calendar's is a guess. So is a week, which is
    taken to start at its stamp, although xarray's `resample(time="W")` stamps the end.
    """
    times, calendar, months = header.times, header.calendar, header.step_seconds / MONTH
    if found := _periods_of(header):
        periods, numbers = found
        return periods.starts(numbers), periods.starts(numbers + 1), False
    if months % 1:
        starts = times // DAY * DAY
        return starts, starts + int(header.step_seconds), True
    year, month, day = civil(times, calendar)
    are_firsts, are_lasts = (day == 1).all(), (civil(times + DAY, calendar)[2] == 1).all()
    first = month - (0 if are_firsts else int(months) - 1 if are_lasts else int(months) // 2)
    if months == 12 and (month[0] in (6, 7) or not (are_firsts or are_lasts)):
        first = np.ones_like(month)  # A calendar year is often stamped about its middle.
    pairs = list(zip(year.tolist(), first.tolist(), strict=True))
    starts, ends = (
        np.array([seconds_of(calendar, y, m + k) for y, m in pairs]) for k in (0, int(months))
    )
    return starts, ends, bool(months == 12 and first[0] != 1)


def has_longer_steps(other: Header, ours: Header) -> bool:
    """Whether each of its steps spans several of ours, and several days."""
    return max(DAY, ours.step_seconds) < other.step_seconds <= 12 * MONTH


def holding_steps(times: np.ndarray, ours: Header, other: Header) -> np.ndarray:
    """For times of `ours`, the step of `other` that holds each; else -1. None is shorter."""
    find = _covering_steps if has_longer_steps(other, ours) else matching_steps
    return find(times, ours.calendar, other)


def _covering_steps(times: np.ndarray, calendar: str, other: Header) -> np.ndarray:
    """For each time, the step of `other` whose span has its day; else -1."""

    def days(stamps: np.ndarray, its_calendar: str) -> np.ndarray:
        year, month, day = civil(stamps, its_calendar)
        return np.asarray((year * 12 + month) * 32 + day)

    starts, ends = (days(each, other.calendar) for each in spans(other)[:2])
    found = np.searchsorted(starts, ours := days(times, calendar), side="right") - 1
    return np.where(ours < ends[found], found, -1)


def matching_steps(times: np.ndarray, calendar: str, other: Header) -> np.ndarray:
    """For each time, the step of `other` in the same year, month, day or part of a day; else -1.

    Which of these it is follows from the step of `other`, so stamps and calendars may differ.
    """
    step = other.step_seconds or DAY

    def period(stamps: np.ndarray, its_calendar: str) -> np.ndarray:
        year, month, day = civil(stamps, its_calendar)
        if step >= 12 * MONTH:
            return np.asarray(year)
        if step >= MONTH:
            return np.asarray(year * 12 + month)
        part = stamps % DAY // int(min(step, DAY))
        return np.asarray(((year * 12 + month) * 32 + day) * DAY + part)

    theirs, ours = period(other.times, other.calendar), period(times, calendar)
    found = np.minimum(np.searchsorted(theirs, ours), len(theirs) - 1)
    return np.where(theirs[found] == ours, found, -1)
