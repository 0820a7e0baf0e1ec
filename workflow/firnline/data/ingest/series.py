"""What the reader of a format finds in a file, and what it can be asked for."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from firnline.core.checks.check import Check
from firnline.core.errors import FirnlineError
from firnline.data.ingest.grids import Grid, Selection
from firnline.data.ingest.readings import Readings, Spooled
from firnline.data.ingest.settings import DatasetConfig

PRESSURE = "hPa"
WIDE_TABLE = (
    "A table with a column for each station is not read: give it a row for each station and date, "
    "as pandas's `melt` does."
)
SUM_NAMES = re.compile(r"tp|cp|lsp|sf|[sr]?s?ro|e|pev|s[st]rd?|s[sl]hf|rainn?c|a_?pcp.*|tot_prec")
"""What ECMWF, WRF, NCEP and DWD call their sums over time."""
_RAIN = re.compile(r"precip|niederschlag|(?<![a-z])(rain|(prcp|prec|ppt|pr|rr)(?![a-z]))")
_CUMULATIVE = re.compile(r"(?<![a-z])(ac)?cum(ulat|(?![a-z]))")
_DEPTHS = ("", "m", "cm", "mm", "in", "inch", "inches", "kg m-2", "kg m**-2", "kg/m2", "kg/m^2")
_HEIGHTS = ("m", "heightAboveGround", "surface")


class Address(Protocol):
    """Tells the reader of a file where a series' values are. Equal ones are kept once."""

    @property
    def chunk_steps(self) -> int:
        """How many steps are stored together, so that reading one costs as much as all."""


class Series(NamedTuple):
    """The steps that one file holds of one variable, on one level, for one member."""

    variable: str
    level: float | None
    """One of the config's `levels`, or None for a variable that is a single channel."""
    vertical: str
    """The kind of level, or else the variable's one height. All files must agree on it."""
    member: str | None
    times: np.ndarray | None
    """Seconds since 1970, in the file's order. None for a static field."""
    calendar: str
    units: str
    grid: Grid
    address: Address
    among_members: bool = False
    """Whether the file holds other members too."""
    copies: int = 1
    """Of a static field: how many steps repeat it."""
    timing: np.ndarray | None = None
    """A `TIMING` for each step, if the file says more of them than their dates."""
    summed: bool = False
    """Whether it is described as a sum over time, which may be a running total."""
    method: str = ""
    """If the file says so: `point` for instants, and `mean` for means and extremes over time."""
    step_types: tuple[str, ...] = ()
    """GRIB's words for what its steps are, such as `instant` and `avg`. All files must agree."""


class Attribute(NamedTuple):
    """A static value for each of some stations."""

    variable: str
    units: str
    stations: tuple[str, ...]
    values: np.ndarray


@dataclass
class Contents:
    series: list[Series] = field(default_factory=list)
    readings: list[Readings] = field(default_factory=list)
    """Of a file that has rows. The scan moves them to disk, and lists them in `spooled`."""
    spooled: list[Spooled] = field(default_factory=list)
    attributes: list[Attribute] = field(default_factory=list)
    variables: list[str] = field(default_factory=list)
    """All that the file has, wanted or not."""
    levels: dict[str, list[float]] = field(default_factory=dict)
    """All that it has of each wanted variable."""
    axes: dict[str, bool] = field(default_factory=dict)
    """For each axis that the config names: whether the file has something of that name."""
    problems: list[str] = field(default_factory=list)
    doubts: list[tuple[Check, str]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    overruled_stamp: int | None = None
    """The file's one stamp, if {date} says otherwise."""
    is_table: bool = False
    synthetic: bool = False
    unreadable: bool = False
    positions: list[Grid] = field(default_factory=list)
    """Of a static file: the grids that it locates."""
    lead_name: str = ""


@dataclass(frozen=True)
class Sought:
    """What to look for in one file."""

    config: DatasetConfig
    variables: Sequence[str]
    static: Sequence[str]
    positions: bool = False
    date: str | None = None
    """What {date} matched in its name."""
    has_station: bool = False
    """Whether {station} matched in its name."""
    name: str = ""

    def codes(self, name: str) -> tuple[float, ...]:
        """The values that the config calls missing."""
        return tuple((self.config.missing or {}).get(name, ()))

    def is_total(self, name: str) -> bool:
        return name in (self.config.deaccumulate or ())


class Reader(Protocol):
    """An open file."""

    clipped: bool
    """Set when a read has masked values for lying outside their valid range."""

    def read(self, address: Any, steps: np.ndarray, selection: Selection) -> np.ndarray:
        """float32 (step, y, x), with NaN in masked cells."""

    def precision(self, address: Any) -> float:
        """How far packing may have moved a value."""


class Scanner(Reader, Protocol):
    def scan(self, wanted: Sought) -> Contents: ...


def method_of(words: str) -> str:
    """`Series.method`, from what `cell_methods` says of time or from GRIB's `stepType`."""
    if re.fullmatch(r"point|instant\w*|snapshot", words):
        return "point"
    return "mean" if re.fullmatch(r"mean|average|avg|max(imum)?|min(imum)?", words) else ""


def choose_levels(
    name: str, have: Sequence[float], kind: str, config: DatasetConfig
) -> list[tuple[int, float | None, str]]:
    """For each level to read: its place in `have`, and `Series.level` and `Series.vertical`."""

    def fits(level: float, wanted: float) -> bool:
        in_pascals = kind == PRESSURE and wanted > 1100
        return math.isclose(level, wanted / 100 if in_pascals else wanted, rel_tol=1e-5)

    chosen = [(i, w, kind) for w in config.levels for i, level in enumerate(have) if fits(level, w)]
    # The 10 of `levels: [10, 50]` does not mean the height of the 10 m wind.
    own_height = kind in _HEIGHTS and not config.axes.level
    if config.levels and (len(have) > 1 or kind == PRESSURE or (chosen and not own_height)):
        return list(chosen)
    if len(have) > 1:
        raise FirnlineError(
            f"{name} has {len(have)} levels. Choose some of `levels: {levels_text(have)}`."
        )
    screen = kind == "m" and 1.2 <= have[0] <= 2  # Models differ in their near-surface height.
    return [(0, None, f"{2 if screen else have[0]:g} {kind}".strip())]


def is_named_as_sum(name: str, units: str, description: str = "") -> bool:
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()  # Such as dailyRain.
    is_rain = units in _DEPTHS and _RAIN.search(f"{name} {description.lower()}")
    return bool(is_rain or SUM_NAMES.fullmatch(name) or _CUMULATIVE.search(name))


def levels_text(levels: Sequence[float]) -> str:
    return f"[{', '.join(f'{level:g}' for level in sorted(levels))}]"
