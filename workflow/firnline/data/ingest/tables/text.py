"""Tables that are text: finding the header and the separator, and cutting the rest into cells."""

import contextlib
import csv
import io
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.csv

from firnline.core.errors import FirnlineError
from firnline.data.ingest.series import Sought
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.tables.columns import Columns, find_columns
from firnline.data.ingest.tables.numbers import is_units, is_word
from firnline.data.ingest.tables.table import Table, joined

_SPACES = " "
_SEPARATORS = (",", ";", "\t", "|", _SPACES)
_SEARCHED_LINES = 200
"""For the header, not counting comments."""
_SAMPLED_LINES = 20
_LINE = re.compile(r".*\n")
_COMMENT = r'^"?#(?![A-Z/0]+[!?]|N/A)%s.*'
"""A spreadsheet's errors, such as #N/A, are cells."""
_STARTS_A_NUMBER = re.compile(r"[-+.,]?\d")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:]+)?")
_RDB_FORMAT = re.compile(r"\d*[sdn]")
"""Below its header, a USGS file gives each column's width and type."""


@dataclass(frozen=True)
class _Header:
    names: list[str]
    columns: Columns
    separator: str
    start: int
    end: int
    """In the text."""


def _split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line = " ".join(line.split())
    cells = next(csv.reader([line[: 2**16]], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells]


def _find_header(text: str, wanted: Sought) -> _Header | None:
    """The line that names the most of what is sought. It may be written as a comment."""
    best, top, searched = None, (0, False, False, 0, False), 0
    has_rows = False  # Then a later line that only fits as well would drop those rows.
    for found in _LINE.finditer(text):
        line = found[0].rstrip("\n")
        is_comment = line.startswith("#")
        searched += not is_comment
        if searched > _SEARCHED_LINES:
            break
        if best and not is_comment and _is_row(line, best.names, best.separator):
            has_rows = True
        if not re.search(r"[^\W\d]", line):
            continue
        for separator in filter(line.__contains__, _SEPARATORS):
            names = _split(line.lstrip("#"), separator)
            columns = find_columns(names, wanted)
            if is_comment and not _heads_rows(names, separator, text, found.end()):
                continue
            score = (
                len(columns.variables) if len(names) > 1 else 0,
                columns.is_dated,
                not is_comment,
                len(columns.roles),
                separator != _SPACES,
            )
            is_better = score > top or (score == top and not has_rows)
            if columns.used() and len(names) > 1 and is_better:
                has_rows = False
                best, top = _Header(names, columns, separator, *found.span()), score
        if best and all(top):  # No later line is needed.
            break
    if not (best and best.columns.variables) and wanted.config.table.header:
        return _given_header(text, wanted) or best
    return best


def _data_lines(text: str, start: int) -> Iterator[re.Match[str]]:
    lines = _LINE.finditer(text, start)
    return (line for line in lines if line[0].strip() and not line[0].startswith("#"))


def _heads_rows(names: list[str], separator: str, text: str, end: int) -> bool:
    """Whether a comment is followed by rows of its width, rather than by another header."""
    line = next(_data_lines(text, end), None)
    return line is not None and _is_row(line[0], names, separator)


def _is_row(line: str, names: list[str], separator: str) -> bool:
    cells = _split(line, separator)
    return len(cells) == len(names) and any(map(_STARTS_A_NUMBER.match, cells))


def _given_header(text: str, wanted: Sought) -> _Header | None:
    names = wanted.config.table.header
    for line in itertools.islice(_data_lines(text, 0), 1):
        for separator in _SEPARATORS:
            if len(_split(line[0], separator)) == len(names):
                columns = find_columns(names, wanted)
                return _Header(names, columns, separator, line.start(), line.start())
    return None


def _below_header(text: str, header: _Header) -> tuple[dict[int, str], int]:
    """The units that a row below the header gives, and where the data starts."""
    units: dict[int, str] = {}
    start, columns = header.end, header.columns
    for line in itertools.islice(_data_lines(text, start), 3):
        cells = _split(line[0], header.separator)
        own = {n: cells[n] for n in columns.variables.values() if n < len(cells)}
        if not all(map(_RDB_FORMAT.fullmatch, cells)):
            key = cells[min(columns.roles.get("station", 0), len(cells) - 1)]
            names_a_station = not columns.is_dated and key.lower() not in ("", "-", "unit", "units")
            if names_a_station or any(re.search(r"\d\d|^[\d.,]+$", cell) for cell in cells):
                break
            if len(cells) >= len(header.names) or header.separator != _SPACES:
                units = units or {n: cell for n, cell in own.items() if is_units(cell)}
        start = line.end()
    return units, start


def _refuse_second_header(body: str, header: _Header, first_line: int) -> None:
    """The rows below it may be another station's, or have their columns in another order."""
    roles = header.columns.roles
    name = header.names[roles.get("time", roles.get("year", header.columns.used()[0]))]
    if not name or name not in body:
        return
    for number, line in enumerate(body.split("\n"), first_line):
        cells = _split(line.lstrip("#"), header.separator) if name in line else []
        is_comment = line.startswith("#")
        if name in cells and (not is_comment or sorted(cells) == sorted(header.names)):
            raise FirnlineError(
                f"Line {number} is a second header, as in files that were joined or in a USGS "
                "file with several sites. Save each table as a file of its own."
            )


def read_text(content: bytes, wanted: Sought) -> Table | None:
    """None if no line is a header."""
    # Agencies write Latin-1 in their comments. Cells that matter are checked for the replacement.
    text = content.decode(wanted.config.table.encoding, "replace").removeprefix("\ufeff")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.endswith("\n"):
        text += "\n"
    if not (header := _find_header(text, wanted)):
        return None
    units, start = _below_header(text, header)
    body, first_line = text[start:], text.count("\n", 0, start) + 1
    if "#" in body:
        _refuse_second_header(body, header, first_line)
        named_first = header.columns.roles.get("station") == 0  # A station may be called #12.
        body = re.sub(_COMMENT % (r"(?!\w)" if named_first else ""), "", body, flags=re.MULTILINE)

    def place_of(row: int) -> str:
        number, _ = next(itertools.islice(_rows(body, header.separator), row, None), (row, []))
        return f"Line {first_line + number}"

    places = sorted({0, *header.columns.used()})
    texts, types = dict.fromkeys(places, pa.string()), _plain_types(body, header, wanted.config)
    if not (types and (cells := _even_cells(body, header, texts | types))):
        _refuse_second_header(body, header, first_line)
        cells = _even_cells(body, header, texts) or _uneven_cells(body, header, places, first_line)

    def sample() -> list[str]:
        lines = itertools.islice(_data_lines(body, 0), _SAMPLED_LINES)
        return [cell for line in lines for cell in _split(line[0], header.separator)]

    return Table(
        header.names,
        header.columns,
        cells,
        place_of,
        separator=header.separator,
        above=text[: header.start],
        units=units,
        sample=sample,
    )


def _single_spaced(body: str) -> str:
    return "\n".join(" ".join(line.split()) for line in body.split("\n"))


def _plain_types(body: str, header: _Header, config: DatasetConfig) -> dict[int, pa.DataType]:
    """Of the columns that Arrow can convert as it reads, if a program wrote them."""
    settings, columns = config.table, header.columns
    has_commas = re.search(r'"[-+\d.]+,\d+"', body[:4096])
    if header.separator != "," or has_commas or settings.decimal or settings.missing:
        return {}
    types = dict.fromkeys(set(columns.variables.values()) - {*columns.roles.values()}, pa.float64())
    first, time = body[: body.find("\n")].split(","), columns.roles.get("time", len(header.names))
    is_iso = time < len(first) and _ISO_DATE.fullmatch(first[time])
    if is_iso and not (settings.date_format or config.calendar):
        types[time] = pa.timestamp("s")
    return types


def _even_cells(
    body: str, header: _Header, types: dict[int, pa.DataType]
) -> dict[int, pa.Array] | None:
    """The fast way. None unless every row has as many cells as the header, of these types."""
    if header.separator == _SPACES:
        body = _single_spaced(body)
    elif '"' in body and ' "' in body:
        return None  # Arrow takes a quote that follows a space for part of the cell.
    names = [str(place) for place in range(len(header.names))]
    chosen = {names[place]: kind for place, kind in types.items()}
    with contextlib.suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body.encode()),
            pyarrow.csv.ReadOptions(use_threads=False, column_names=names),
            pyarrow.csv.ParseOptions(delimiter=header.separator, newlines_in_values='"' in body),
            pyarrow.csv.ConvertOptions(
                check_utf8=False,
                column_types=chosen,
                include_columns=list(chosen),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
        # A quote that is never closed would swallow the rows after it.
        if '"' not in body or table.num_rows == len(re.findall(r"(?m)^.", body)):
            return {place: joined(table[str(place)]) for place in types}
    return None


def _rows(body: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with the number of lines before it."""
    lines = io.StringIO(_single_spaced(body) if separator == _SPACES else body)
    reader, before = csv.reader(lines, delimiter=separator, skipinitialspace=True), 0
    for cells in reader:
        if cells:
            yield before, cells
        before = reader.line_num


def _uneven_cells(
    body: str, header: _Header, places: list[int], first_line: int
) -> dict[int, pa.Array]:
    """Rows may leave out empty cells at their end, or have more of them."""
    width = len(header.names)
    found: dict[int, list[str | None]] = {place: [] for place in places}
    try:
        for number, cells in _rows(body, header.separator):
            # Between spaces, a cell that is left out cannot be told from the next.
            is_short = header.separator == _SPACES and len(cells) < width
            if any(map(str.strip, cells[width:])) or (is_short and not is_word(cells[0])):
                raise FirnlineError(
                    f"Line {first_line + number} has {len(cells)} cells, and the header has "
                    f"{width}. Mend it: a cell that holds the separator needs quotes."
                )
            if any(cell.count(header.separator) >= width - 1 for cell in cells if "\n" in cell):
                raise FirnlineError(
                    f"A quote on line {first_line + number} is not closed. Mend it."
                )
            for place in places:
                found[place].append(cells[place] or None if place < len(cells) else None)
    except csv.Error as error:
        raise FirnlineError(f"A quote is not closed ({error}). Mend it.") from None
    return {place: pa.array(cells, pa.string()) for place, cells in found.items()}
