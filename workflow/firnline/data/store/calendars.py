"""Dates in any CF calendar, held as whole seconds since 1970 in that calendar."""

import functools
import re
import warnings
from collections.abc import Sequence
from typing import Any

import cftime
import numpy as np

from firnline.data.selection import date_parts

EPOCH = "seconds since 1970-01-01 00:00:00"
DAY = 86400
MONTH = 365.25 * DAY / 12
GREGORIAN = {"standard", "proleptic_gregorian"}
"""These agree from October 1582 on."""

_SECONDS = {
    **dict.fromkeys(("day", "d"), DAY),
    **dict.fromkeys(("hour", "hr", "h"), 3600),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("second", "sec", ""), 1),
    "week": 7 * DAY,
    "millisecond": 1e-3,
    "microsecond": 1e-6,
    "nanosecond": 1e-9,
}
_MONTHS = {"month": 1, "year": 12, "common_year": 12}
_ORIGIN = re.compile(
    r"(-?\d{1,5})(?!\d)(?:-(\d\d?)(?!\d)(?:-(\d\d?)(?!\d))?)?"
    r"(?:[ T_]+(\d\d?)(?::(\d\d?)(?::(\d\d?(?:\.\d+)?))?)?(?!\d))?"
    r"(?:(?:\s*(?:UTC|GMT)|\s+|(?<=:\d\d)|(?<=\.\d)|(?<=\.\d{3}))([+-])(\d\d?):?(\d\d)?)?"
    r"(?:[-+:.\sT0]|Z|UTC?|GMT)*",
    re.IGNORECASE,
)
"""A date, then perhaps a time and a zone, then nothing that could change them."""
ABSOLUTE = "day as %Y%m%d"

warnings.filterwarnings("ignore", category=cftime.CFWarning)  # About year 0, which models do use.


def is_time_unit(units: str) -> bool:
    return bool(re.match(r"\s*\w+\s+(since\s+-?\d|as\s+%Y%m%d)", units, re.IGNORECASE))


def seconds_of(calendar: str, year: int, month: int = 1, day: int = 1) -> int:
    """The start of a day. Months run on into later years, and days into later months."""
    year, month = divmod(year * 12 + month - 1, 12)
    return _month_start(calendar, year, month + 1) + (day - 1) * DAY


@functools.lru_cache(maxsize=4096)
def _month_start(calendar: str, year: int, month: int) -> int:
    return int(cftime.date2num(cftime.datetime(year, month, 1, calendar=calendar), EPOCH, calendar))


@functools.lru_cache(maxsize=256)
def _origin(text: str, calendar: str) -> tuple[Any, float]:
    # cftime passes over whatever it does not understand, so it gets only this one spelling.
    dashed = re.sub(r"^(\d{4})([/.]?)(\d\d)\2(\d\d)(?!\d)", r"\1-\3-\4", text.strip())
    parts = _ORIGIN.fullmatch(re.sub(r"^(\d{4})/(\d\d?)/", r"\1-\2-", dashed))
    if not parts:
        raise ValueError(f"'{text}' is not a date such as 1950-01-31 18:00")
    year, month, day, hour, minute, second, sign, hours, minutes = parts.groups()
    full = f"{year}-{month or 1}-{day or 1} {hour or 0}:{minute or 0}:{second or 0}"
    if sign:
        full += f" {sign}{hours:0>2}:{minutes or '00'}"
    date = cftime.num2date(0, f"seconds since {full}", calendar)
    return date, float(cftime.date2num(date, EPOCH, calendar))


def gives_dates(units: str, calendar: str) -> bool:
    try:
        return is_time_unit(units) and decode(np.empty(0), units, calendar) is not None
    except (ValueError, OverflowError):
        return False


def decode(values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    """Seconds since 1970, as floats. Raises ValueError for units that give no dates."""
    unit, word, origin = units.split(maxsplit=2)
    unit, values = unit.lower().removesuffix("s"), np.asarray(values, np.float64)
    if word.lower() == "as":  # CDO's absolute time, such as 19900630.75
        days = [(int(v) // 10000, int(v) // 100 % 100, int(v) % 100) for v in values.flat]
        if not all(1 <= month <= 12 and 1 <= day <= 31 for _, month, day in days):
            raise ValueError("its numbers are not dates such as 19900630")
        starts = np.reshape([seconds_of(calendar, *day) for day in days], values.shape)
        return starts + values % 1 * DAY
    date, start = _origin(origin, calendar)
    if unit in _SECONDS:
        return start + values * _SECONDS[unit]
    if unit not in _MONTHS:
        raise ValueError(f"'{unit}' is not a unit of time")
    # Whoever writes `months since` means calendar months, not twelfths of a mean year.
    whole, part = np.divmod(values.ravel() * _MONTHS[unit] + 1e-9, 1)
    first, after = (
        np.array([seconds_of(calendar, date.year, date.month + int(n) + k) for n in whole])
        for k in (0, 1)
    )
    within = start - seconds_of(calendar, date.year, date.month)
    seconds = first + np.minimum(within + part * (after - first), after - first - 1)
    return seconds.reshape(values.shape)


def civil(seconds: np.ndarray, calendar: str) -> np.ndarray:
    """The year, month and day of each time, as three rows."""
    days, inverse = np.unique(seconds // DAY, return_inverse=True)
    dates: Any = cftime.num2date(days, "days since 1970-01-01", calendar)
    return np.array([(date.year, date.month, date.day) for date in dates])[inverse].T


def date_text(seconds: int, calendar: str) -> str:
    date: Any = cftime.num2date(int(seconds), EPOCH, calendar)
    return str(date.isoformat()).removesuffix("T00:00:00")


def period_bounds(period: Sequence[str], calendar: str) -> tuple[int, int]:
    """The first second of a period and the first after it. 31 February is the end of February."""

    def start(year: int, month: int = 1, day: int = 1, hour: int = 0, minute: int = 0) -> int:
        if year == 0 and calendar in ("standard", "julian"):  # These have no year 0.
            return seconds_of(calendar, 1)
        within = seconds_of(calendar, year, month, day) + hour * 3600 + minute * 60
        return min(within, seconds_of(calendar, year, month + 1))

    *larger, smallest = date_parts(period[1])
    return start(*date_parts(period[0])), start(*[*larger, smallest + 1])


def step_text(seconds: float) -> str:
    """Such as `6 hours` or `1 month`."""
    if seconds and MONTH / seconds in (2, 3, 4, 6):
        return f"1/{MONTH / seconds:g} month"
    units = {"year": 12 * MONTH, "month": MONTH, "day": DAY, "hour": 3600, "minute": 60}
    unit = next((u for u, size in units.items() if seconds and seconds % size == 0), "second")
    count = round(seconds / units.get(unit, 1))
    return f"{count} {unit}{'' if count == 1 else 's'}"
