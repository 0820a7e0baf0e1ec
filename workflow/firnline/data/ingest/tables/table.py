"""The cells of a table, whichever format they came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from firnline.core.errors import FirnlineError
from firnline.data.ingest.series import Sought
from firnline.data.ingest.tables.columns import Columns, find_columns


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    columns: Columns
    cells: dict[int, pa.Array]
    """By place in the header, for the first column and those that have a meaning."""
    place_of: Callable[[int], str]
    """Where a row of the file is, as in `Line 12`."""
    rows: np.ndarray | None = None
    """The rows of the file that are left, if not all."""
    separator: str = ""
    above: str = ""
    """The text above the header."""
    units: dict[int, str] = field(default_factory=dict)
    """From a row of units below the header."""
    sample: Callable[[], list[str]] = list
    """Gives the cells of the first rows, in all columns."""

    def __len__(self) -> int:
        return len(self.cells[0])

    def kept(self, mask: np.ndarray) -> "Table":
        rows = np.flatnonzero(mask) if self.rows is None else self.rows[mask]
        return replace(self, cells={n: c.filter(mask) for n, c in self.cells.items()}, rows=rows)

    def fault(self, column: int, bad: np.ndarray, what: str) -> FirnlineError:
        """About the first of the `bad` cells of a column."""
        row = int(np.argmax(bad))
        place = self.place_of(row if self.rows is None else int(self.rows[row]))
        cell = self.cells[column][row].as_py()
        text = "" if cell is None else str(cell).strip()[:60]
        return FirnlineError(
            f"{place} has {text!r} in the column '{self.header[column]}', "
            + what.replace("CELL", text)
        )


def read_parquet(path: Path, wanted: Sought) -> Table:
    with pyarrow.parquet.ParquetFile(path) as file:
        names = file.schema_arrow.names
        # An index without a name, as pandas saves it, is what a CSV file has in its first column.
        names.sort(key=lambda name: not name.startswith("__index_level_"))
        header = [name.strip() for name in names]
        columns = find_columns(header, wanted)
        places = sorted({0, *columns.used()})
        stored = file.read([names[place] for place in places], use_threads=False)
    cells = {}
    for place in places:
        column = joined(stored[names[place]])
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        cells[place] = column.cast(pa.string()) if is_text(column) else column
    return Table(header, columns, cells, lambda row: f"Row {row + 1}")


def joined(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_text(cells: pa.Array) -> bool:
    return cells.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null())


def flags(mask: pa.Array) -> np.ndarray:
    """A mask of Arrow's as one of NumPy's, false for an empty cell."""
    return np.asarray(mask.fill_null(False).to_numpy(zero_copy_only=False))
