"""The reader of tables: each station's readings, or its static attributes."""

import re
import unicodedata
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firnline.core.errors import FirnlineError
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.packing import is_code
from firnline.data.ingest.readings import by_station
from firnline.data.ingest.series import Attribute, Contents, Sought
from firnline.data.ingest.tables.columns import has_column
from firnline.data.ingest.tables.dates import date_columns, read_dates
from firnline.data.ingest.tables.numbers import is_units, read_numbers, tidy
from firnline.data.ingest.tables.table import Table, flags, is_text, read_parquet
from firnline.data.ingest.tables.text import read_text
from firnline.data.store.units import canonical

_NUMBER = r"([-+]?\d+(?:\.\d+)?)\s*$"
_DECLARED_CODE = re.compile(rf"(?im)missing values?(?: are indicated by| ?[:=]) *{_NUMBER}")
_POSITION = {
    "lat": re.compile(rf"(?im)^\W*latitude(?: \(DD\))? ?[:=]\s*{_NUMBER}"),
    "lon": re.compile(rf"(?im)^\W*longitude(?: \(DD\))? ?[:=]\s*{_NUMBER}"),
}
"""As GRDC writes them above the header."""
_NOWHERE = (-999, -9999)
_MOVED_DEGREES = 0.1
"""By so much a station may have been moved, or surveyed anew."""
_UNREADABLE = "\ufffd"


def scan_table(path: Path, content: bytes | None, parquet: bool, wanted: Sought) -> Contents | None:
    """None if this is text without a header."""
    table = (
        read_parquet(path, wanted) if parquet else read_text(content or path.read_bytes(), wanted)
    )
    if table is None:
        return None
    columns = table.columns
    contents = Contents(variables=[*filter(None, table.header), *columns.variables], is_table=True)
    axes = wanted.config.axes
    contents.axes = {axis: has_column(name, table.header) for axis, name in axes if name}
    for name in (*columns.variables, "lat", "lon"):
        columns.require_clear(name, table.header)
    moving = [name for name in wanted.variables if name in columns.variables]
    static = [name for name in wanted.static if name in columns.variables]
    if wanted.positions and not date_columns(table):
        moving = []  # A table of attributes may have a variable's mean, under its name.
    has_positions = "lat" in columns.roles or _POSITION["lat"].search(table.above)
    if not (moving or static or (wanted.positions and has_positions)):
        return contents
    table = _without_empty_rows(table, wanted)
    if not len(table):
        contents.warnings.append("This table has no rows.")
        return contents
    names, stations = _stations(table, wanted, bool(moving))
    lat, lon = (_position(table, axis, stations, len(names), wanted) for axis in ("lat", "lon"))
    for name in static:
        values = _of_each(table, columns.variables[name], _values(table, name, wanted), stations)
        contents.attributes.append(Attribute(name, _units(table, name), names, values))
    if wanted.positions and not np.isnan(lat + lon).all():
        contents.positions.append(Grid("points", lat, lon, names))
    if moving and not date_columns(table):
        raise FirnlineError(
            f"No column holds dates ({', '.join(table.header[:12])}). Name it as in "
            f"`axes: {{time: NAME}}`, or move {moving[0]} to `static:`."
        )
    if moving:
        contents.readings = by_station(
            Grid("points", lat, lon, names),
            stations,
            read_dates(table, wanted.config),
            wanted.config.calendar or "standard",
            {name: _values(table, name, wanted) for name in moving},
            {name: _units(table, name) for name in moving},
            wanted.config.overlap,
        )
    return contents


def _without_empty_rows(table: Table, wanted: Sought) -> Table:
    """Less the rows that have neither values nor a date, such as a note below the table."""
    roles = table.columns.roles
    valued = [*table.columns.variables.values(), *(roles[n] for n in ("lat", "lon") if n in roles)]
    dated = date_columns(table)[:1] if wanted.variables else []
    if any(not table.cells[n].null_count and _holds_dates(table.cells[n]) for n in dated):
        return table
    kept = np.zeros(len(table), bool)
    for column in dated:
        texts = table.cells[column].cast(pa.string())
        kept |= flags(pc.match_substring_regex(texts, r"\d" if column else r"^\s*\d"))
    if kept.all():
        return table
    for column in valued:
        cells = table.cells[column]
        if column == 0 and is_text(cells):  # A note starts in the first column.
            kept |= flags(pc.match_substring_regex(cells, r"^\W*\d"))
        else:
            cells = tidy(cells, wanted.config.table.missing) if is_text(cells) else cells
            kept |= flags(cells.is_valid())
    if not dated and len(table.cells) > 1:  # A station whose attributes are all unknown.
        named = table.cells[roles.get("station", roles.get("id", 0))].cast(pa.string())
        kept |= flags(pc.match_substring_regex(named, r"\w"))
    return table.kept(kept)


def _holds_dates(cells: pa.Array) -> bool:
    """A quick test: whether the first cell starts with a digit, and all are of its length."""
    if not is_text(cells) or not len(cells):
        return True
    return cells[0].as_py()[:1].isdigit() and not np.ptp(pc.binary_length(cells).to_numpy())


def _stations(table: Table, wanted: Sought, dated: bool) -> tuple[tuple[str, ...], np.ndarray]:
    """Their names, and each row's place among them. Where rows name none, the name is ''."""
    config, column = wanted.config, table.columns.roles.get("station")
    alone = ("",), np.zeros(len(table), np.int32)
    in_file_name = wanted.has_station
    if in_file_name and not (dated and config.axes.station and column is not None):
        return alone
    if column is None and dated:
        if config.axes.station:
            raise FirnlineError(
                f"No column is called '{config.axes.station}' ({', '.join(table.header[:12])}). "
                "Correct `axes:`."
            )
        return alone
    table.columns.require_clear("station", table.header)
    if column is None:
        column = _likely_stations(table)
    encoded = table.cells[column].cast(pa.string()).fill_null("").dictionary_encode()
    spelt = [unicodedata.normalize("NFC", text).strip() for text in encoded.dictionary.to_pylist()]
    names, at = np.unique([re.sub(r"^(\d+)\.0$", r"\1", n) for n in spelt], return_inverse=True)
    at = at[encoded.indices.to_numpy()]
    if in_file_name and len(names) == 1:
        return alone
    if (names == "").any():
        raise table.fault(column, (names == "")[at], "so its values have no station. Mend it.")
    if (garbled := np.char.find(names, _UNREADABLE) >= 0).any():
        what = "which is no UTF-8. Name its encoding, as in `table: {encoding: cp1252}`."
        raise table.fault(column, garbled[at], what)
    return tuple(names.tolist()), at


def _likely_stations(table: Table) -> int:
    """The column of a table of attributes that no usual name marks. Matching will test it."""
    if "id" in table.columns.roles:
        return table.columns.roles["id"]
    first = [str(cell).strip() for cell in table.cells[0].to_pylist()]
    counts_rows = any(first == [str(n + start) for n in range(len(first))] for start in (0, 1))
    if counts_rows or 0 in table.columns.used():
        raise FirnlineError("No column names the stations. Name it, as in `axes: {station: NAME}`.")
    return 0


def _values(table: Table, name: str, wanted: Sought) -> np.ndarray:
    values = read_numbers(table, table.columns.variables[name], wanted.config.table)
    for code in (*wanted.codes(name), *map(float, _DECLARED_CODE.findall(table.above))):
        values = np.where(is_code(values, code, 0), np.nan, values)
    return values


def _units(table: Table, name: str) -> str:
    units = table.columns.units.get(name) or table.units.get(table.columns.variables[name], "")
    if (column := table.columns.unit_columns.get(name)) is not None:
        units = _one_unit(table, column) or units
    units = unicodedata.normalize("NFKC", units).strip("[]()")
    return "" if _UNREADABLE in units or units == "-" else units


def _one_unit(table: Table, column: int) -> str:
    cells = pc.utf8_trim_whitespace(table.cells[column].cast(pa.string()))
    found = [text for text in cells.unique().to_pylist() if is_units(text or "")]
    if others := [text for text in found if canonical(text) != canonical(found[0])]:
        what = f"and an earlier row has '{found[0]}'. Convert the values to one unit."
        raise table.fault(column, flags(pc.equal(cells, others[0])), what)
    return found[0] if found else ""


def _of_each(
    table: Table, column: int, values: np.ndarray, stations: np.ndarray, slack: float = 0
) -> np.ndarray:
    """Each station's first value, which its other rows may repeat within `slack`."""
    found, known = np.full(stations.max() + 1, np.nan), ~np.isnan(values)
    found[stations[known][::-1]] = values[known][::-1]
    if (differs := np.abs(values - found[stations]) > slack).any():
        raise table.fault(
            column,
            differs,
            "and an earlier row of its station has another value. Keep one; or, if the rows are "
            "of different stations, name their column as in `axes: {station: NAME}`.",
        )
    return found


def _position(
    table: Table, axis: str, stations: np.ndarray, count: int, wanted: Sought
) -> np.ndarray:
    column, limit = table.columns.roles.get(axis), 90 if axis == "lat" else 360
    if column is None:
        said = _POSITION[axis].search(table.above) if count == 1 else None
        return np.full(count, float(said[1]) if said and abs(float(said[1])) <= limit else np.nan)
    values = read_numbers(table, column, wanted.config.table)
    values = np.where(np.isin(values, _NOWHERE), np.nan, values)
    if (beyond := np.abs(values) > limit).any():
        what = f"which is no {axis} in degrees. Name another as in `axes: {{{axis}: NAME}}`."
        raise table.fault(column, beyond, what)
    return _of_each(table, column, values, stations, _MOVED_DEGREES)
