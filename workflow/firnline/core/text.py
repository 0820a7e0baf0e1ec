"""Values and plain tables for people to read, which scripts can still search line by line."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def printable(text: str) -> str:
    """Control characters in a name or value must not steer the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def spreadsheet_text(text: str) -> str:
    """For a cell of a CSV file. A spreadsheet would run some text as a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def label_text(label: Mapping[str, Any]) -> str:
    # Not `brief`: two points of a grid may differ only in their fifth digit.
    return " ".join(f"{name}={value}" for name, value in label.items())


def short_path(path: Path | str) -> str:
    return str(path).removeprefix(f"{Path.cwd()}/")


def duration_text(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


def brief(value: Any) -> str:
    """A setting or score for people to read."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return "-" if value is None else str(value)
