"""Dates that are written out: as text, as digits, in a file's name or in its attributes."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from firnline.data.store.calendars import DAY, seconds_of

_WRITTEN = re.compile(
    r"(?P<year>\d{4})(?:[-_./]?(?P<ordinal>\d{3})|[-_./]?(?P<month>\d\d)(?:[-_./]?(?P<day>\d\d)"
    r"(?:[-_.T ]?(?P<hour>\d\d)(?:[-_:]?(?P<minute>\d\d)(?:[-_:]?(?P<second>\d\d)(?:\.\d*)?)?)?"
    r")?)?)?\s*(?:Z|UTC|GMT)?",
    re.IGNORECASE,
)
_PART_OF_MONTH = re.compile(r"\d{4}[-_.]?(?P<month>0[1-9]|1[0-2])[1-6]")
_ZONE = re.compile(r"(.*:\d\d(?:\.\d*)?)\s*([+-])(\d\d):?(\d\d)?")
_ATTRIBUTES = (
    ("time_coverage_start", "", "time_coverage_end"),
    ("rangebeginningdate", "rangebeginningtime", ""),
    ("begindate", "begintime", ""),
    ("startgranuledatetime", "", "stopgranuledatetime"),
    ("start_date", "start_time", ""),
    ("start_time", "", "stop_time"),
    ("valid_time", "", ""),
    ("date", "time", ""),
    ("datetime", "", ""),
    ("time", "", ""),
)
"""The start, its time of day if that stands apart, and the end."""
VAGUE_ATTRIBUTES = ("date", "datetime", "time")
"""Some producers put there when they made the file."""


def read_date(text: str, calendar: str) -> tuple[int, int]:
    """The first second of a date such as 2010-01-30 or 2010030, and the first one after it."""
    text, shift = text.strip("\0 \t\n"), 0
    if zone := _ZONE.fullmatch(text):
        text, shift = zone[1], int(f"{zone[2]}1") * (int(zone[3]) * 3600 + int(zone[4] or 0) * 60)
    padded = re.sub(r"(?<=[-/ T:])\d(?!\d)", r"0\g<0>", text)
    match = _WRITTEN.fullmatch(padded)
    if not match:
        raise ValueError(f"'{text}' is not a date such as 2010-01-30 18:00")
    part = {name: int(digits) for name, digits in match.groupdict().items() if digits}
    year, month = part["year"], part.get("month", 1)
    start = seconds_of(calendar, year, month, part.get("day", part.get("ordinal", 1)))
    after = seconds_of(calendar, year, month + (1 if "month" in part else 12))
    clock = [part.get(name, 0) for name in ("hour", "minute", "second")]
    in_month = 1 <= month <= 12 and seconds_of(calendar, year, month) <= start < after
    if not in_month or clock > [24, 0, 0] or max(clock) > 60:
        raise ValueError(f"'{text}' is no date in the {calendar} calendar")
    start += clock[0] * 3600 + clock[1] * 60 + clock[2] - shift
    lengths = {"minute": 60, "hour": 3600, "day": DAY, "ordinal": DAY}
    return start, next((start + size for name, size in lengths.items() if name in part), after)


def may_be_parts_of_months(texts: Sequence[str]) -> bool:
    """Whether dates such as 2010021 look like a month and its part, rather than a day's number."""
    found = [_PART_OF_MONTH.fullmatch(text) for text in texts]
    return all(found) and len({match["month"] for match in found if match}) > 1


def parts_of_month(texts: Sequence[str]) -> int | None:
    """2, 3 or 6 if these can only be halves, dekads or pentads of months."""
    if not may_be_parts_of_months(texts):
        return None
    # As days of the year, they would be 11 to 13, 21 to 23, 31 to 33 and so on.
    parts, months = {int(text[-1]) for text in texts}, {text[-3:-1] for text in texts}
    is_whole = len(parts) == max(parts) and len(parts) in (2, 3, 6)
    return len(parts) if is_whole and len(months) > 2 else None


def first_day_of_part(text: str, parts: int) -> str:
    """20100211 for the second dekad, 2010022."""
    return f"{text[:4]}{text[-3:-1]}{1 + (int(text[-1]) - 1) * 30 // parts:02}"


def is_in_name(seconds: int, name: str, calendar: str) -> bool:
    """Whether the first date in a file's name, or the one that its folders spell, is this one."""
    for text in (name.rpartition("/")[2], name):
        for match in re.finditer(r"(?<!\d)\d{4}(?:[-_./]?\d\d[-_./]?\d\d|\d{3}|[-_.]?\d\d)", text):
            try:
                start, _ = read_date(match[0], calendar)
            except ValueError:
                continue
            return seconds // DAY == start // DAY
    return False


def date_in_attributes(attrs: Mapping[Any, Any], calendar: str) -> tuple[int, str] | None:
    """With the name of the attribute that gave it."""
    texts = {str(name).lower(): str(value).strip() for name, value in attrs.items()}
    for name, value in re.findall(r"(\w+)=([^;\n]*);", texts.get("fileheader", "")):  # GPM, TRMM
        texts[name.lower()] = value
    if "simulation_start_date" in texts:
        return None  # WRF's START_DATE is that of the run.
    for first, clock, last in _ATTRIBUTES:
        for text in (f"{texts.get(first)} {texts.get(clock)}", texts.get(first, "")):
            try:
                start = read_date(text, calendar)[0]
            except ValueError:
                continue
            try:
                length = read_date(texts.get(last, ""), calendar)[0] - start
            except ValueError:
                return start, first
            # A daily composite begins with its first orbit, some hours off midnight.
            ragged = length > 20 * 3600 and (length + 60) % DAY > 60
            return (start + DAY // 2) // DAY * DAY if ragged else start, first
    return None


def years(values: np.ndarray, calendar: str) -> np.ndarray:
    """The seconds of years such as 1955 and 1850.042, whose twelfths are calendar months."""
    whole, part = np.divmod(values.ravel() * 12 + 1e-9, 1)
    first, after = (np.array([seconds_of(calendar, 0, int(n) + k) for n in whole]) for k in (1, 2))
    return np.floor(first + part * (after - first)).reshape(values.shape)


def from_digits(values: np.ndarray, calendar: str) -> np.ndarray | None:
    """The seconds of numbers such as 199006, 1990181 and 1990063018; None if they are not such."""
    texts = [f"{value:.15g}" for value in values.ravel()]
    if not all(re.fullmatch(r"(1[89]|2[01])\d\d(\d{3}|(\d\d){1,4})", text) for text in texts):
        return None
    try:
        return np.reshape([read_date(text, calendar)[0] for text in texts], values.shape)
    except ValueError:
        return None
