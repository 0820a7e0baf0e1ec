"""A column's numbers, with either decimal mark and with the usual words for "no data"."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from firnline.data.ingest.settings import TableSettings
from firnline.data.ingest.tables.table import Table, flags, is_text

_MISSING = (
    *("", "na", "n/a", "n.a.", "nan", "-nan", "null", "none", "<na>", "nd", "missing", "m"),
    *("-", "--", "---", ".", "?", "\u2013", "\u2014"),
    *("#n/a", "#nv", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "inf", "-inf"),
    # What the USGS writes for ice, a broken gauge, a seasonal one, and so on.
    *("ice", "eqp", "ssn", "dis", "rat", "mnt", "bkw", "fld", "***"),
)
_OTHER = {".": ",", ",": "."}
_WRITTEN = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}([{other} ']\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"(e[-+]?\d+)?$"
    for mark, other in _OTHER.items()
}
"""A number with each decimal mark. The other mark, a space or ' may stand between thousands."""


def is_word(cell: str) -> bool:
    """Whether a cell is neither a number nor a usual way to write none."""
    return cell.lower() not in _MISSING and not re.fullmatch(r"[-+\d.,:/T ]*\d(e[-+]?\d+)?", cell)


def is_units(cell: str) -> bool:
    """Among numbers, M means "missing". Here it means metres."""
    return cell == "m" or is_word(cell)


def tidy(cells: pa.Array, missing: Sequence[str] = ()) -> pa.Array:
    """Text in lower case and without its padding, and null where it means "no data"."""
    cells = pc.utf8_lower(pc.utf8_trim_whitespace(pc.utf8_normalize(cells, "NFKC")))
    words = pa.array([*_MISSING, *(word.strip().lower() for word in missing)])
    return pc.if_else(pc.is_in(cells, words), None, cells)


def _marks_shown(cells: Sequence[str]) -> set[str]:
    """The decimal marks of the cells that can be read in only one way."""
    fitting = ({m for m in _WRITTEN if re.match(_WRITTEN[m], cell)} for cell in cells)
    return {marks.pop() for marks in fitting if len(marks) == 1}


def read_numbers(table: Table, column: int, settings: TableSettings) -> np.ndarray:
    """float64, with NaN for no data."""
    cells = table.cells[column]
    if is_text(cells):
        values = _plain(cells, settings)
        values = _written(table, column, settings) if values is None else values
    elif pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        raise table.fault(column, flags(cells.is_valid()), "which is no number. Leave it out.")
    else:
        cells = cells if cells.type == pa.float64() else cells.cast(pa.float64(), safe=False)
        values = cells.to_numpy(zero_copy_only=False)
    infinite = np.isinf(values)  # What a program's division by zero leaves.
    return np.where(infinite, np.nan, values) if infinite.any() else values


def _plain(cells: pa.Array, settings: TableSettings) -> np.ndarray | None:
    """The fast way, for numbers as programs write them."""
    if settings.missing or settings.decimal == ",":
        return None
    if not settings.decimal:
        first = [cell.strip() for cell in cells[:32].drop_null().to_pylist()]
        if _marks_shown(first) != {"."} and pc.any(pc.match_substring(cells, ".")).as_py():
            return None  # Its points may stand between thousands.
    with contextlib.suppress(pa.ArrowInvalid):
        return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False))
    return None


def _written(table: Table, column: int, settings: TableSettings) -> np.ndarray:
    encoded = table.cells[column].fill_null("").dictionary_encode()  # Readings repeat.
    at = encoded.indices.to_numpy()
    cells = pc.replace_substring(tidy(encoded.dictionary, settings.missing), "\u2212", "-")
    for word, number in (("true", "1"), ("false", "0")):
        cells = pc.if_else(pc.equal(cells, word), number, cells)
    empty = flags(cells.is_null())
    fits = {m: empty | flags(pc.match_substring_regex(cells, _WRITTEN[m])) for m in _WRITTEN}
    if (neither := ~(fits["."] | fits[","])).any():
        raise table.fault(
            column,
            neither[at],
            'which is no number. If it means "no data", set `table: {missing: ["CELL"]}`. '
            "Otherwise mend it, or leave out the column.",
        )
    mark = settings.decimal or _decimal_mark(table, column, cells, fits, at)
    if not fits[mark].all():
        what = f"where the decimal mark is '{mark}'. Mend it, or correct `decimal` in `table:`."
        raise table.fault(column, ~fits[mark][at], what)
    cells = pc.replace_substring_regex(cells, f"[{_OTHER[mark]} ']|^\\+", "")
    cells = pc.replace_substring(cells, mark, ".")
    return np.asarray(cells.cast(pa.float64()).to_numpy(zero_copy_only=False)[at])


def _decimal_mark(
    table: Table, column: int, cells: pa.Array, fits: dict[str, np.ndarray], at: np.ndarray
) -> str:
    """Only numbers such as 1,234 can be read both ways. Then the other columns decide."""
    if not (fits["."].all() and fits[","].all()):
        return max(fits, key=lambda mark: fits[mark][at].sum())
    points, commas = (flags(pc.match_substring(cells, mark)) for mark in ".,")
    shown = _marks_shown(table.sample())
    if not (points | commas).any():
        return "."
    if len(shown) == 1:
        return shown.pop()
    # Where every number has three decimals, a point is no mark between thousands.
    whole = flags(pc.match_substring_regex(cells, r"^\d+$"))
    if not (commas.any() or shown) and not (table.separator == ";" and whole.any()):
        return "."
    raise table.fault(
        column,
        (points | commas)[at],
        "which is ambiguous: its mark may stand before decimals or between thousands. Name the "
        'decimal mark, as in `table: {decimal: ","}` or `table: {decimal: "."}`.',
    )
