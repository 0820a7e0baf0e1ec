"""The kinds of setting that select a part of the data: names, members, periods and regions."""

import re
from collections import Counter
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    Field,
    PlainValidator,
    TypeAdapter,
    WithJsonSchema,
    field_validator,
)

from firnline.core.config.values import Many, Number, Settings, Text

T = TypeVar("T")

_DATE = re.compile(r"(\d{1,4})(?:-(\d\d?)(?:-(\d\d?)(?:[T ](\d\d?)(?::(\d\d)(?::00)?)?Z?)?)?)?")


def date_parts(text: str) -> tuple[int, ...]:
    """The year, month, day, hour and minute of a date, as far as it gives them."""
    match = _DATE.fullmatch(text.strip())
    parts = tuple(int(part) for part in match.groups() if part) if match else ()
    limits = ((0, 9999), (1, 12), (1, 31), (0, 23), (0, 59))
    if not parts or any(not a <= part <= b for part, (a, b) in zip(parts, limits, strict=False)):
        raise ValueError(
            f"'{text}' is not a date. Write it as in 1990, 1990-06, 1990-06-30 or 1990-06-30T18:00."
        )
    return parts


def _date(text: str) -> str:
    year, *rest = date_parts(text)
    return f"{year:04}" + "".join(f"{mark}{n:02}" for mark, n in zip("--T:", rest, strict=False))


def _period(dates: list[str]) -> list[str]:
    if len(dates) not in (1, 2):
        raise ValueError("a period is its first and last date, as in [1920, 2005].")
    first, last = dates[0], dates[-1]
    if first[: len(last)] > last:
        raise ValueError(f"the period ends before it starts. Write [{last}, {first}].")
    return [first, last]


def distinct(values: list[T]) -> list[T]:
    for text, count in Counter(map(str, values)).items():
        if count > 1:
            raise ValueError(f"{text} is listed {count} times. List it once.")
    return values


Period = Annotated[Many[Annotated[Text, AfterValidator(_date)]], AfterValidator(_period)]
_PERIOD = TypeAdapter(Period)


def is_nested(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(isinstance(v, list | tuple) for v in value)


def _periods(value: Any) -> list[str] | list[list[str]]:
    """A single period keeps its flat form, however it is written, so that it has one key."""
    found = sorted(map(_PERIOD.validate_python, value if is_nested(value) else [value]))
    return found[0] if len(found) == 1 else found


def each_period(periods: list[Any]) -> list[list[str]]:
    return periods if is_nested(periods) else [periods]


Periods = Annotated[
    Any, PlainValidator(_periods), WithJsonSchema({"type": ["string", "number", "array"]})
]
"""One period, or a list of them."""
Names = Annotated[Many[Text], AfterValidator(distinct)]
Members = Annotated[Names, Field(min_length=1), AfterValidator(sorted)]
Pair = Annotated[list[Number], Field(min_length=2, max_length=2)]


class Region(Settings):
    """Cells whose centres lie in a box, edges included."""

    lat: Pair | None = None
    """The southern and northern edge, in either order."""
    lon: Pair | None = None
    """The western, then the eastern edge: [-10, 30], [350, 30] and [170, -170] cross a seam."""

    @field_validator("lat")
    @classmethod
    def _on_earth(cls, edges: list[float] | None) -> list[float] | None:
        if edges and max(map(abs, edges)) > 90:
            raise ValueError("latitudes lie between -90 and 90. Are lat and lon swapped?")
        return edges and sorted(edges)

    @field_validator("lon")
    @classmethod
    def _eastwards(cls, edges: list[float] | None) -> list[float] | None:
        if edges is None:
            return None
        west, east = edges
        if max(abs(west), abs(east), abs(east - west)) > 360:
            raise ValueError("longitudes lie between -180 and 180, or between 0 and 360.")
        if west <= east:
            return edges
        return [west - 360, east] if west >= 180 else [west, east + 360]
