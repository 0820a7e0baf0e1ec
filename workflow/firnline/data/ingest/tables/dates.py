"""The date of each row: from one column, with its time of day, or from year, month and day."""

import contextlib
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firnline.core.errors import FirnlineError
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.tables.numbers import read_numbers, tidy
from firnline.data.ingest.tables.table import Table, flags, is_text
from firnline.data.store import calendars
from firnline.data.store.calendars import DAY, GREGORIAN, seconds_of

Parts = dict[str, np.ndarray]
"""For each row its `year`, and whichever of `month`, `day`, `hour` and so on the table gives."""

_CLOCK = (
    r"(?P<hour>\d\d?)(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d*)?)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt)?(?:(?P<sign>[-+])(?P<ahead>\d\d):?(?P<ahead_minutes>\d\d)?)?"
)
_THEN_CLOCK = rf"(?:(?:,? +|[t_]){_CLOCK})?"
_NAME = r"(?P<name>[a-z]{3})[a-z]*\.?"
_SPELLINGS = (
    r"(?P<year>\d{4})[-/.](?P<month>\d\d?)(?:[-/.](?P<day>\d\d?)" + _THEN_CLOCK + ")?",
    r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})" + _THEN_CLOCK,
    r"(?P<left>\d\d?)[-/](?P<right>\d\d?)[-/](?P<year>\d{4})" + _THEN_CLOCK,
    r"(?P<month>\d\d?)[-/.](?P<year>\d{4})",
    rf"(?:(?P<day>\d\d?)[-/. ]*)?{_NAME}[-/, ]*(?P<year>\d{{4}})" + _THEN_CLOCK,
    rf"{_NAME} (?P<day>\d\d?),? (?P<year>\d{{4}})" + _THEN_CLOCK,
    r"(?P<year>(?:1[789]|2[01])\d\d)(?P<month>\d\d)"
    r"(?:(?P<day>\d\d)(?:[t ]?(?P<hour>\d\d):?(?P<minute>\d\d)?:?(?P<second>\d\d)?)?)?",
)
_MONTHS = ["", "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_WORDS = {"name": _MONTHS, "half": ["", "am", "pm"], "sign": ["", "+", "-"]}
"""The parts of a date that are no digits. Each becomes its place in the list."""
_ZONES = {"utc": 0, "gmt": 0, "z": 0, "ast": -4, "est": -5, "cst": -6, "mst": -7, "pst": -8}
_ZONES |= {"edt": -4, "cdt": -5, "mdt": -6, "pdt": -7, "akst": -9, "akdt": -8, "hst": -10}
"""Hours ahead of UTC, for the names in USGS files."""
_GREGORIAN_SINCE = seconds_of("standard", 1583)
"""Arrow counts earlier days in another way than the standard calendar does."""
_MEND = 'Mend it, or say how dates are written, as in `table: {date_format: "%d/%m/%y %H:%M"}`.'


def date_columns(table: Table) -> list[int]:
    """Those that date a row, the main one first. Empty if the table has no dates."""
    roles = table.columns.roles
    by_parts = [roles[part] for part in ("year", "month", "day") if part in roles]
    if "time" in roles and not by_parts:
        return [roles["time"]]
    first = table.cells[roles.get("time", 0)].drop_null()[:1]
    text = str(first[0].as_py()).strip().lower() if len(first) else ""
    if "time" in roles:
        is_clock = roles["time"] == roles.get("clock") and re.fullmatch(_CLOCK, text)
        return by_parts if is_clock and by_parts else [roles["time"]]
    is_date = any(re.fullmatch(spelling, text) for spelling in _SPELLINGS[:-1])
    return [0] if is_date and 0 not in table.columns.used() else by_parts


def read_dates(table: Table, config: DatasetConfig) -> np.ndarray:
    """Seconds since 1970."""
    roles, calendar = table.columns.roles, config.calendar or "standard"
    main = date_columns(table)[0]
    table.columns.require_clear("time", table.header)
    if main == roles.get("year"):
        names = ("year", "month", "day") if "month" in roles else ("year", "day_of_year")
        if "day" in roles and "month" not in roles and "day_of_year" not in roles:
            roles = roles | {"day_of_year": roles["day"]}
        parts = {name: _whole(table, roles[name], config) for name in names if name in roles}
        if (short := parts["year"] < 100).any() and not config.calendar:
            raise table.fault(main, short, "which lacks its century. Add it, or set `calendar:`.")
        local, ahead = _seconds(table, main, parts, calendar), np.zeros(1, np.int64)
    else:
        local, ahead = _of_column(table, main, config, calendar)
    if roles.keys() & {"clock", "hour"} and not (local % DAY).any():
        if (clock := roles.get("clock", main)) != main:
            since_midnight, ahead = _time_of_day(table, clock)
            local = local + since_midnight
        elif "hour" in roles and not _is_humidity(table, roles["hour"], config):
            parts = {n: _whole(table, roles[n], config) for n in ("hour", "minute") if n in roles}
            local = local + _clock_seconds(table, roles["hour"], parts)
    if not (ahead.any() or "zone" in roles) or not (local % DAY).any():
        return local  # Local days stay days, though their midnights are not those of UTC.
    if "zone" in roles and not ahead.any():
        ahead = _zone_offsets(table, roles["zone"])
    return np.asarray(local - ahead)


def _is_humidity(table: Table, column: int, config: DatasetConfig) -> bool:
    """In French and Spanish tables, HR is the relative humidity."""
    is_hr = table.header[column].lower().startswith("hr")
    return is_hr and bool((read_numbers(table, column, config.table) > 24).mean() > 0.5)


def _zone_offsets(table: Table, column: int) -> np.ndarray:
    """One unknown zone throughout leaves the times as they are written, as no zone does."""
    names = tidy(table.cells[column].cast(pa.string()))
    zones = pc.index_in(names, pa.array([*_ZONES]))
    if not zones.null_count:
        return np.asarray(3600 * np.array([*_ZONES.values()])[zones.to_numpy()])
    if len(names.unique()) > 1:
        what = "which is no time zone that Firnline knows. Write offsets, as in 12:00+01:00."
        raise table.fault(column, flags(zones.is_null()), what)
    return np.zeros(1, np.int64)


def _whole(table: Table, column: int, config: DatasetConfig) -> np.ndarray:
    values = read_numbers(table, column, config.table)
    if (bad := (values != np.floor(values)) | (values < 0) | (values > 9999)).any():
        raise table.fault(column, bad, "which is no part of a date. Mend it.")
    return values.astype(np.int64)


def _of_column(
    table: Table, column: int, config: DatasetConfig, calendar: str
) -> tuple[np.ndarray, np.ndarray]:
    """Local time, and the seconds by which it is ahead of UTC."""
    cells, form = table.cells[column], config.table.date_format
    if cells.null_count:
        raise table.fault(column, flags(cells.is_null()), "so its values have no date. Mend it.")
    if pa.types.is_temporal(cells.type) and calendar in GREGORIAN:
        zoned = getattr(cells.type, "tz", None)
        local = _in_seconds(pc.local_timestamp(cells) if zoned else cells)
        if local.min() >= _GREGORIAN_SINCE:
            return local, local - _in_seconds(cells) if zoned else np.zeros(1, np.int64)
    cells = cells.cast(pa.string())
    if config.time_units and re.fullmatch(r"[-\d][\d.,]*", cells[0].as_py().strip()):
        counts = read_numbers(table, column, config.table)
        if np.isnan(counts).any():
            raise table.fault(column, np.isnan(counts), "so its values have no date. Mend it.")
        seconds = np.rint(calendars.decode(counts, config.time_units, calendar))
        return seconds.astype(np.int64), np.zeros(1, np.int64)
    if calendar in GREGORIAN and not (form or "").startswith("%Y"):
        with contextlib.suppress(pa.ArrowInvalid):  # The fast way, for ISO 8601.
            if (seconds := _in_seconds(cells)).min() >= _GREGORIAN_SINCE:
                return seconds, np.zeros(1, np.int64)
    parts = _by_format(table, column, form) if form else _by_spelling(table, column)
    return _seconds(table, column, parts, calendar), _ahead(parts)


def _in_seconds(cells: pa.Array) -> np.ndarray:
    kind = pa.timestamp("s", getattr(cells.type, "tz", None))
    cells = cells if cells.type == kind else cells.cast(kind, safe=is_text(cells))
    return np.asarray(cells.view(pa.int64()).to_numpy())


def _by_format(table: Table, column: int, form: str) -> Parts:
    import pandas as pd

    texts = pc.utf8_trim_whitespace(table.cells[column].cast(pa.string())).to_pandas()
    try:
        dates = pd.DatetimeIndex(pd.to_datetime(texts, format=form, errors="coerce", utc=True))
    except ValueError as error:
        raise FirnlineError(f"`date_format` is no format of dates ({error}). Correct it.") from None
    if dates.hasnans:
        raise table.fault(column, dates.isna(), f"which is no date in the format '{form}'. {_MEND}")
    if "%y" in form and (late := dates.year > 2050).any():
        what = "which %y takes for a year after 2050. Write the years with four digits."
        raise table.fault(column, late, what)
    local = dates
    if form.endswith("%z"):  # Local midnights keep their dates, so the offset is kept apart.
        local = pd.DatetimeIndex(pd.to_datetime(texts, format=form[:-2], exact=False, utc=True))
    names = ("year", "month", "day", "hour", "minute", "second")
    parts = {name: getattr(local, name).to_numpy(np.int64) for name in names}
    return parts | {"ahead_minutes": np.asarray((local - dates).total_seconds() // 60, np.int64)}


def _extracted(table: Table, column: int, cells: pa.Array, spelling: str, mend: str) -> Parts:
    found = pc.extract_regex(cells, f"^{spelling}$")
    if found.null_count:
        raise table.fault(column, flags(found.is_null()), mend)
    parts = {}
    for field in found.type:
        texts = found.field(field.name)
        if not pc.max(pc.binary_length(texts)).as_py():
            continue
        if words := _WORDS.get(field.name):
            numbers = pc.index_in(texts, pa.array(words)).fill_null(0)
        else:
            numbers = pc.utf8_lpad(texts, 1, "0").cast(pa.int64())
        parts["month" if field.name == "name" else field.name] = numbers.to_numpy().astype(np.int64)
    return parts


def _by_spelling(table: Table, column: int) -> Parts:
    """All dates of a column are spelt as its first is."""
    cells = tidy(table.cells[column].cast(pa.string())).fill_null("")
    first = cells[0].as_py()
    spelling = next((each for each in _SPELLINGS if re.fullmatch(each, first)), None)
    if not spelling and re.fullmatch(r"[\d.,]+", first) and first.count(".") < 2:
        raise table.fault(
            column,
            np.ones(1, bool),
            "which is a number and no date. Say what it counts, as in `time_units: days since "
            '1899-12-30` for a spreadsheet\'s days, or `table: {date_format: "%Y"}` for years.',
        )
    what = "which is no date" + (", or is not written as the first is" if spelling else "")
    parts = _extracted(table, column, cells, spelling or _SPELLINGS[0], f"{what}. {_MEND}")
    if "left" in parts:
        left, right = parts["left"], parts["right"]
        if max(left.max(), right.max()) <= 12 and (left != right).any():
            mark = "/" if "/" in first else "-"
            clock = ("", " %H:%M", " %H:%M:%S")[min(first.count(":"), 2)]
            day, month = (mark.join([*pair, "%Y"]) + clock for pair in (("%d", "%m"), ("%m", "%d")))
            raise table.fault(
                column,
                left != right,
                "which is ambiguous: no date shows whether the day or the month comes first. "
                f'Say it with `table: {{date_format: "{day}"}}` or '
                f'`table: {{date_format: "{month}"}}`.',
            )
        day_first = (left > 12).sum() >= (right > 12).sum()
        parts["day"], parts["month"] = (left, right) if day_first else (right, left)
    return parts


def _time_of_day(table: Table, column: int) -> tuple[np.ndarray, np.ndarray]:
    """From a column beside the dates, which may hold the whole date again."""
    cells = tidy(table.cells[column].cast(pa.string()))
    cells = pc.replace_substring_regex(cells, r"^(--:--|\d{4}-\d\d-\d\d[t ]?)", "")
    cells = pc.replace_substring_regex(cells, r"^(\d\d?)(\d\d)$", r"\1:\2")
    cells = pc.utf8_lpad(cells.fill_null(""), 1, "0")
    parts = _extracted(table, column, cells, _CLOCK, "which is no time of day. Mend it.")
    return _clock_seconds(table, column, parts), _ahead(parts)


def _ahead(parts: Parts) -> np.ndarray:
    size = 3600 * parts.get("ahead", 0) + 60 * parts.get("ahead_minutes", 0)
    return np.atleast_1d(np.where(parts.get("sign", 1) == 2, -size, size))


def _clock_seconds(table: Table, column: int, parts: Mapping[str, np.ndarray]) -> np.ndarray:
    hour, minute, second = (np.asarray(parts.get(n, 0)) for n in ("hour", "minute", "second"))
    if "half" in parts:
        hour = np.where(parts["half"] > 0, hour % 12 + 12 * (parts["half"] - 1), hour)
    seconds = 3600 * hour + 60 * minute + second
    if (bad := (seconds > DAY) | (minute > 59) | (second > 60)).any():
        raise table.fault(column, bad, "which is no time of day. Mend it.")
    return np.asarray(seconds)


def _seconds(table: Table, column: int, parts: Parts, calendar: str) -> np.ndarray:
    month, day = parts.get("month", 1), parts.get("day", parts.get("day_of_year", 1))
    months, at = np.unique(12 * parts["year"] + month, return_inverse=True)
    length = 12 if "day_of_year" in parts else 1
    bad = (month < 1) | (month > 12) | (day < 1) | (parts["year"] < 1)
    if not bad.any():
        first, after = (
            np.array([seconds_of(calendar, 0, number + later) for number in months.tolist()])[at]
            for later in (0, length)
        )
        days = first + (day - 1) * DAY
        bad = days >= after
    if bad.any():
        raise table.fault(column, bad, f"and its date is none of the {calendar} calendar. {_MEND}")
    return np.asarray(days + _clock_seconds(table, column, parts))
