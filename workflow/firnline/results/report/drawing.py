"""What all figures share. No pyplot: it keeps global state and looks for a display."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import matplotlib.style
from matplotlib.figure import Figure

from firnline.core.text import printable

WINNER = "#d1192e"
FAINT = "#9aa3ad"
INK = "#1f2937"
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#8c564b", "#6b7280")
SYNTHETIC = "Synthetic data"

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A user's `$a_b$` is text.
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 11,
    "font.size": 10,
    "legend.frameon": False,
    "figure.dpi": 110,
}
_LETTERS_PER_INCH = 9.5


@contextmanager
def plain_style() -> Iterator[None]:
    """Whatever the user's matplotlibrc says, such as `text.usetex`."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def shortened(text: object, most: int = 40) -> str:
    whole = printable(str(text))
    return whole if len(whole) <= most else f"{whole[: most // 2]}…{whole[1 - most // 2 :]}"


def new_figure(width: float, height: float, title: str, synthetic: bool) -> Figure:
    """Each figure says what it shows, since it may be passed on without the report."""
    lines = textwrap.wrap(shortened(title, 300), int(width * _LETTERS_PER_INCH))
    figure = Figure((width, height + 0.25 * len(lines)), layout="constrained")
    figure.suptitle("\n".join(lines), x=0.01, ha="left", fontweight="bold", color=INK)
    if synthetic:
        figure.supxlabel(SYNTHETIC, x=0.01, ha="left", fontweight="bold", color="#b45309")
    return figure


def png(figure: Figure) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", metadata={"Software": None})
    return file.getvalue()


def name_rows(axes: Any, names: list[str], most: int = 48) -> None:
    """Name rows from the top down, or every n-th of them."""
    step = -(-len(names) // most)
    axes.set_yticks(range(0, len(names), step), [shortened(name, 28) for name in names[::step]])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.tick_params("y", length=0)
    axes.spines["left"].set_visible(False)
