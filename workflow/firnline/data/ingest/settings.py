"""An entry of `datasets:`."""

import codecs
import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    ValidationInfo,
    field_validator,
    model_validator,
)

from firnline.core.config.resources import Resources
from firnline.core.config.values import Count, Many, Number, Settings, Text, UserPath, lowered
from firnline.core.errors import suggest
from firnline.data.selection import Members, Names, Period, Region, distinct

MEMBER, STATION, DATE = "{member}", "{station}", "{date}"
LEAD_UNITS: dict[str, float] = {
    **dict.fromkeys(("year", "yr"), 365.25 * 86400),
    **dict.fromkeys(("month", "mon"), 365.25 * 86400 / 12),
    "week": 7 * 86400,
    "pentad": 5 * 86400,
    **dict.fromkeys(("day", "d"), 86400),
    **dict.fromkeys(("hour", "hr", "h"), 3600),
    **dict.fromkeys(("minute", "min"), 60),
    **dict.fromkeys(("second", "sec", "s"), 1),
    "millisecond": 1e-3,
    "microsecond": 1e-6,
    "nanosecond": 1e-9,
}
"""The seconds in each."""
CALENDARS = {
    "standard": "standard",
    "gregorian": "standard",
    "proleptic_gregorian": "proleptic_gregorian",
    "julian": "julian",
    "noleap": "noleap",
    "no_leap": "noleap",
    "365_day": "noleap",
    "365": "noleap",
    "all_leap": "all_leap",
    "366_day": "all_leap",
    "360_day": "360_day",
    "360": "360_day",
}
"""The usual name of each spelling of a CF calendar."""


def _lead_unit(word: str) -> str:
    word = word.strip().lower()
    size = LEAD_UNITS.get(word) or LEAD_UNITS.get(word.removesuffix("s"))
    if not size:
        raise ValueError(f"'{word}' is no unit of time. Write hours, days, months or years.")
    return next(name for name in LEAD_UNITS if LEAD_UNITS[name] == size)


def lead_seconds(text: str) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?)\s*([A-Za-z]+)|0", text.strip())
    if not match:
        raise ValueError(f"'{text}' is not a lead with a unit. Write it as in 6h, 3d or 1month.")
    return round(float(match[1]) * LEAD_UNITS[_lead_unit(match[2])]) if match[1] else 0


def lead_text(seconds: int) -> str:
    if seconds and not seconds % (LEAD_UNITS["month"] / 2):
        return f"{seconds / LEAD_UNITS['month']:g}month"
    unit = next(unit for unit in ("h", "min", "s") if not seconds % LEAD_UNITS[unit])
    return f"{seconds // LEAD_UNITS[unit]}{unit}"


def _leads(texts: list[str]) -> list[str]:
    if len(texts) not in (1, 2):
        raise ValueError("give the first and the last lead to keep, as in [6h, 24h].")
    return [lead_text(seconds) for seconds in sorted(map(lead_seconds, (texts[0], texts[-1])))]


def _pattern(text: str) -> str:
    for name in re.findall(r"\{(\w+)\}", text):
        if f"{{{name}}}" not in (MEMBER, STATION, DATE):
            raise ValueError(
                f"{{{name}}} means nothing in a pattern. Write {MEMBER}, {STATION}, {DATE} or *."
            )
    return text


def _calendar(name: str) -> str:
    if name.strip().lower() not in CALENDARS:
        known = dict.fromkeys(CALENDARS.values())
        raise ValueError(f"'{name}' is not a CF calendar. {suggest(name, known)}")
    return CALENDARS[name.strip().lower()]


Patterns = Many[Annotated[UserPath, AfterValidator(_pattern)]]


class Axes(Settings):
    """The variable or dimension that holds each axis, for files that do not say."""

    time: Text | None = None
    lead: Text | None = None
    member: Text | None = None
    level: Text | None = None
    """In GRIB, the `typeOfLevel` to read."""
    lat: Text | None = None
    lon: Text | None = None
    station: Text | None = None
    """The column or variable that names the stations."""


class TableSettings(Settings):
    """How CSV and Parquet files are written, where they do not show it."""

    columns: dict[Text, Text] = Field({})
    """By variable, its column if that has another name. It may hold a `*`."""
    header: Names = Field([])
    """The names of all columns, for files that have no header line."""
    date_format: Text | None = None
    """In the codes of `strptime`, such as `%d/%m/%Y`."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark."""
    missing: Many[Text] = Field([])
    """Words that mean "no data", besides the usual ones such as NA."""
    encoding: Text = "utf-8-sig"
    """Such as `cp1252` or `utf-16`."""

    @field_validator("encoding")
    @classmethod
    def _known(cls, name: str) -> str:
        try:
            return codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"'{name}' is no encoding. Write as in cp1252 or utf-16.") from None


class DatasetConfig(Settings):
    """Climate files that become one Zarr store."""

    files: Patterns = Field(min_length=1)
    """Patterns of NetCDF, GRIB, Zarr, CSV or Parquet files, with {member}, {station} and {date}."""
    variables: Names = Field(min_length=1)
    """Each becomes a channel, in this order."""
    levels: Annotated[Many[Number], AfterValidator(distinct)] = Field([])
    """A variable that has levels gives a channel for each, such as t_500. Pressure is in hPa."""
    static: Names = Field([])
    """Variables that do not change with time, such as a land mask."""
    static_files: Patterns = Field([])
    """Where the static variables or the positions are, if not in `files`."""
    period: Period | None = None
    """The first and last date to keep, both included."""
    region: Region = Region()
    """The part of the grid to keep."""
    members: Members | None = None
    """The ensemble members to keep."""
    leads: Annotated[Many[Text], AfterValidator(_leads)] | None = None
    """The first and last lead of forecasts to keep, such as [6h, 24h]."""
    deaccumulate: Annotated[Names, AfterValidator(sorted)] | None = None
    """Variables whose running totals become the amount in each step."""
    missing: dict[Text, Annotated[Many[Number], AfterValidator(sorted)]] | None = None
    """By variable, the values that mean "no data" where the files do not say so."""
    ignore_valid_range: Annotated[Names, AfterValidator(sorted)] | None = None
    """Variables whose valid range is stale in the files, and so masks nothing."""
    units: dict[Text, Text] | None = None
    """By variable, its units where the files do not say."""
    packing: dict[Text, Literal["cf", "hdf4", "divide"]] | None = None
    """By variable, how its scale and offset apply, for files that came from HDF4."""
    zero_fill: dict[Text, Literal["value", "missing"]] | None = None
    """By variable, what 0 is in a Zarr 2 store whose fill value is 0."""
    grib_keys: dict[Text, dict[Text, Text]] | None = None
    """By variable, the keys that choose among GRIB messages of one name: `{stepType: avg}`."""
    table: TableSettings = TableSettings()
    """How CSV and Parquet files are written, where they do not show it."""
    group: Annotated[Text, AfterValidator(lambda path: path.strip("/"))] | None = None
    """The NetCDF or Zarr group to read, where several hold the variables."""
    overlap: Annotated[Literal["refuse", "first", "last"], BeforeValidator(lowered)] = "refuse"
    """Which file wins when two hold different values for one step."""
    axes: Axes = Axes()
    """Names of the axes, for files that do not say."""
    calendar: Annotated[Text, AfterValidator(_calendar)] | None = None
    """The calendar of files that name none."""
    time_units: Text | None = None
    """Such as `days since 1950-01-01`, for files whose time has no CF units."""
    stamps: Literal["start", "end"] | None = None
    """Where in its day, month or year a stamp lies, for files whose bounds are lost or wrong."""
    lead_units: Annotated[Text, AfterValidator(_lead_unit)] | None = None
    """Such as `hours`, for forecasts whose leads have no units."""
    synthetic: bool = False
    """Marks generated data, so that every result made from it says so."""
    jobs: Count | None = Field(None, le=1000)
    """How many jobs write the store side by side. By default it follows the archive's size."""
    resources: Resources = Resources()

    @field_validator("time_units")
    @classmethod
    def _since(cls, units: str | None) -> str | None:
        if units is not None and not re.fullmatch(r"\s*\w+\s+since\s+\d.*", units):
            raise ValueError(f"'{units}' are not CF units. Write as in `days since 1950-01-01`.")
        return units and " ".join(units.split())

    @field_validator("static_files")
    @classmethod
    def _for_all_members(cls, patterns: list[str], info: ValidationInfo) -> list[str]:
        if any(MEMBER in pattern for pattern in patterns):
            raise ValueError(f"static fields are the same for all members. Replace {MEMBER}.")
        by_station = any(STATION in pattern for pattern in info.data.get("files", ()))
        if not by_station and any(STATION in pattern for pattern in patterns):
            raise ValueError(f"{STATION} must be in `files` too, or else in neither.")
        return patterns

    @field_validator("files")
    @classmethod
    def _all_by_station(cls, patterns: list[str]) -> list[str]:
        if len({STATION in pattern for pattern in patterns}) > 1:
            raise ValueError(f"{STATION} must be in every pattern, or in none.")
        return patterns

    @field_validator(
        "deaccumulate",
        "missing",
        "ignore_valid_range",
        "units",
        "packing",
        "zero_fill",
        "grib_keys",
    )
    @classmethod
    def _of_variables(cls, named: Any, info: ValidationInfo) -> Any:
        known = list(info.data.get("variables", ()))
        if known and info.field_name != "deaccumulate":
            known += info.data.get("static", ())
        for name in named or ():
            if known and name not in known:
                raise ValueError(f"'{name}' is not among `variables`. {suggest(name, known)}")
        return named or None

    @field_validator("region", "axes", "table", mode="before")
    @classmethod
    def _left_empty(cls, value: Any) -> Any:
        return {} if value is None else value

    @model_validator(mode="after")
    def _static_or_not(self) -> Self:
        # ERA5 calls both the geopotential on levels and the orography `z`.
        both = [name for name in self.static if name in self.variables]
        if both and not (self.levels and self.static_files):
            raise ValueError(f"{both[0]} is in both `variables` and `static`. Keep one.")
        return self
