"""What each column of a table means, by its name."""

import fnmatch
import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

from firnline.core.errors import FirnlineError
from firnline.data.ingest.series import WIDE_TABLE, Sought

_PLACE = "(station|stn|gauge|gage|site|location)"
_BASIN = "(basin|catchment|watershed)"
_ID = "_?(id|no|nr|code|number)"
_USUAL = {
    "time": (
        "date_?time|time_?stamp|valid_time|date_?time_utc",
        "dates?|datum|fecha|yyyy_?mm(_?dd)?",
        "time|time_utc",
    ),
    "clock": ("time|time_utc|hh_mm|uhrzeit|zeit|heure|hora",),
    "zone": ("tz_cd|tz|time_?zone",),
    "year": ("year|yr|yyyy|jahr",),
    "month": ("month|mnth|mon|mo|mm|monat",),
    "day": ("day|dy|dd|tag",),
    "day_of_year": ("doy|yday|day_of_year",),
    "hour": ("hour|hr|hh|stunde",),
    "minute": ("minute|mi",),
    "station": (f"{_PLACE}s?{_ID}|staid", f"{_PLACE}|{_BASIN}{_ID}", _BASIN, f"{_PLACE}_?name"),
    "id": ("id|code|no", "name"),
    "lat": (f"({_PLACE}_?)?lat(itude)?|dec_lat_va",),
    "lon": (f"({_PLACE}_?)?lon(g|gitude)?|dec_long_va",),
}
"""The usual names for each role, the surest first."""
_WITH_UNITS = re.compile(r"(.+?)\s*[(\[](.*)[)\]]")


@dataclass(frozen=True)
class Columns:
    """Places in a table's header."""

    variables: dict[str, int]
    units: dict[str, str]
    """Of the variables whose column is called as in `flow (m3/s)`."""
    roles: dict[str, int]
    """Such as `time`, `year`, `station` and `lat`."""
    unit_columns: dict[str, int]
    """Of the variables that are followed by a column such as `unit`."""
    rivals: dict[str, int]
    """For a variable or a role, a second column that fits as well."""

    @property
    def is_dated(self) -> bool:
        return "time" in self.roles or "year" in self.roles

    def used(self) -> list[int]:
        return sorted({*self.variables.values(), *self.roles.values(), *self.unit_columns.values()})

    def require_clear(self, name: str, header: Sequence[str]) -> None:
        if name in self.rivals:
            first = header[(self.roles | self.variables)[name]]
            if first == header[self.rivals[name]]:
                raise FirnlineError(f"Two columns are called '{first}'. Rename one. {WIDE_TABLE}")
            setting = f"axes: {{{name}: {first}}}"
            if name in self.variables:
                setting = f'table: {{columns: {{{name}: "{first}"}}}}'
            raise FirnlineError(
                f"Both the columns '{first}' and '{header[self.rivals[name]]}' could be the "
                f"{name}. Rename one, or choose as in `{setting}`."
            )


@functools.lru_cache(maxsize=4096)
def plain(name: str) -> str:
    """The same text for `Gauge ID` and `gauge_id`."""
    return "_".join(re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()))


@functools.lru_cache(maxsize=4096)
def _name_and_units(column: str) -> tuple[str, str]:
    found = _WITH_UNITS.fullmatch(unicodedata.normalize("NFKC", column))
    return (plain(found[1]), found[2].strip()) if found else (plain(column), "")


@functools.lru_cache(maxsize=4096)
def _usual_roles(column: str) -> list[tuple[str, int]]:
    name = _name_and_units(column)[0]
    return [
        (role, rank)
        for role, patterns in _USUAL.items()
        for rank, pattern in enumerate(patterns)
        if re.fullmatch(pattern, name)
    ]


@functools.lru_cache(maxsize=256)
def _called(name: str, header: tuple[str, ...]) -> list[int]:
    """The columns that have this name, or else those that come nearest to it."""
    places = range(len(header))
    if "*" in name:
        return [n for n in places if header[n] == name or fnmatch.fnmatchcase(header[n], name)]
    return (
        [n for n in places if header[n] == name]
        or [n for n in places if plain(header[n]) == plain(name) != ""]
        or [n for n in places if _name_and_units(header[n])[0] == plain(name) != ""]
    )


def has_column(name: str, header: Sequence[str]) -> bool:
    return bool(_called(name, tuple(header)))


def find_columns(header: Sequence[str], wanted: Sought) -> Columns:
    config, names, header = wanted.config, [*wanted.variables, *wanted.static], tuple(header)
    found = {name: _called(config.table.columns.get(name, name), header) for name in names}
    # Case alone tells `T` from `t`, so a column that one variable names exactly is no other's.
    exact = {header[n]: name for name in names for n in found[name] if header[n] == name}
    for name in names:
        if name not in config.table.columns:
            found[name] = [n for n in found[name] if exact.get(header[n], name) == name]
    variables = {name: places[0] for name, places in found.items() if places}
    units = {}
    for name, place in variables.items():
        spelt_out = config.table.columns.get(name, name) == header[place]
        if not (spelt_out and name in (config.units or ())):  # Brackets may hold other things.
            units[name] = _name_and_units(header[place])[1]

    ranked: dict[str, list[tuple[int, int]]] = {"time": [], "station": [], "lat": [], "lon": []}
    for place, column in enumerate(header):
        for role, rank in _usual_roles(column):
            if place not in variables.values() or role in ("lat", "lon"):
                ranked.setdefault(role, []).append((rank, place))
    roles = {}
    for role, candidates in ranked.items():
        named = vars(config.axes).get(role)
        places = _called(named, header) if named else []
        places = places or [n for rank, n in candidates if rank == min(candidates)[0]]
        if places:
            roles[role] = places[0]
            found.setdefault(role, places)
    rivals = {name: places[1] for name, places in found.items() if len(places) > 1}
    unit_columns = {
        name: place + 1
        for name, place in variables.items()
        if name in wanted.variables
        and place + 1 not in (len(header), *roles.values(), *variables.values())
        and plain(header[place + 1]) in ("unit", "units", "einheit", f"{plain(name)}_unit")
    }
    return Columns(variables, units, roles, unit_columns, rivals)
