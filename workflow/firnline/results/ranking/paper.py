"""A ranking as tables for a paper, in Markdown or LaTeX. Users' text stays text in both."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from firnline.core.text import printable
from firnline.results.cost.amounts import Cost
from firnline.results.ranking.board import Ranking, Table
from firnline.results.ranking.groups import Difference, Group, Spread
from firnline.results.ranking.terminal import notes_of, varying_cells

_GREEK = {
    "SMALL": "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho "
    "sigma tau upsilon phi chi psi omega",
    "CAPITAL": "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega",
}
_LATEX = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    # The default font has other glyphs in their places.
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # At the start of a row, these would be read as part of the `\\` before it.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    # These would become typographic quotes, or join the character before them.
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    # pdfLaTeX stops at Greek letters in text.
    **{
        unicodedata.lookup(f"GREEK {size} LETTER {name}".replace("ambda", "amda")): f"$\\{name}$"
        for size, names in _GREEK.items()
        for name in names.split()
    },
}


class _Numbers(str):
    """A cell that holds only Firnline's numbers, and is not escaped."""


@dataclass(frozen=True)
class _Sheet:
    caption: str
    rows: list[list[str]]
    """The first holds the headings."""
    notes: list[str]


def as_markdown(ranking: Ranking) -> str:
    return "\n\n".join("\n".join(_markdown(_sheet(table))) for table in ranking.tables)


def as_latex(ranking: Ranking) -> str:
    return "\n\n".join("\n".join(_latex(_sheet(table))) for table in ranking.tables)


FORMATS: dict[str, Callable[[Ranking], str]] = {"markdown": as_markdown, "latex": as_latex}


def _sheet(table: Table) -> _Sheet:
    values = varying_cells(table)
    rows = [_row(table, group, values(group.values)) for group in table.groups]
    columns = [column for column in rows[0] if any(row[column] not in ("", "-") for row in rows)]
    cells = [[heading for _, heading in columns], *([row[c] for c in columns] for row in rows)]
    facts = [f"{name}: {text}" for name, text in table.heading.items()]
    caption = "; ".join([table.task.title, *facts]) + "."
    if any(group.best.std is not None for group in table.groups):
        caption += " Scores are the mean and the sample standard deviation."
    if any(group.difference for group in table.groups):
        caption += " A difference is from the first case, paired, with its 95% interval."
    if held := Cost.total(run.cost for group in table.groups for run in group.runs).whole.held:
        caption += f" The runs held {held}."
    return _Sheet(caption, cells, [*table.notes, *notes_of(table.groups)])


def _row(
    table: Table, group: Group, values: dict[tuple[str, str], str]
) -> dict[tuple[str, str], str]:
    done, count = len(group.finished), len(group.runs)
    is_search = group.first.scheduler.is_population
    return {
        ("", "sweep"): group.sweep,
        **values,
        ("", "search"): group.search if is_search else "",
        ("", "runs"): str(count) if group.is_complete else f"{done} of {count}",
        ("score", table.task.metric or "score"): _spread(group.best),
        ("", "difference"): _difference(group.difference),
        **{
            ("test", heading): _spread(group.tests.get(name, Spread(None, None)))
            for name, heading in table.test_columns.items()
        },
        ("", "test difference"): _difference(group.test_difference),
    }


def _spread(spread: Spread) -> str:
    if spread.mean is None:
        return "-"
    if spread.std is None:
        return _Numbers(*_rounded([spread.mean], 0))
    return _Numbers(" ± ".join(_rounded([spread.mean, spread.std], spread.std)))


def _difference(difference: Difference | None) -> str:
    if not difference:
        return ""
    if difference.low is None or difference.high is None:
        return _Numbers(*_rounded([difference.value], 0, "+"))
    numbers = [difference.value, difference.low, difference.high]
    value, low, high = _rounded(numbers, difference.high / 2 - difference.low / 2, "+")
    return _Numbers(f"{value} [{low}, {high}]")


def _rounded(numbers: list[float], spread: float, sign: str = "") -> list[str]:
    """All to the second digit of the spread, or without one to four digits."""
    largest = max(map(abs, numbers))
    # A spread in the last bits of a float is no spread.
    if spread <= largest * 1e-9:
        return [f"{n if abs(n) > largest * 1e-9 else 0:{sign}.4g}" for n in numbers]
    decimals = 1 - _exponent(float(f"{spread:.2g}") if spread < 1e308 else spread)
    if decimals <= 8 and largest < 1e7:
        return [_fixed(n, decimals, sign) for n in numbers]
    return [f"{n:{sign}.{max(_exponent(n) + decimals, 0)}e}" if n else "0" for n in numbers]


def _fixed(number: float, decimals: int, sign: str) -> str:
    """A signed number keeps its first digit, or an interval could seem to include zero."""
    if sign and number and not round(number, decimals):
        return f"{number:+.1g}"
    return f"{round(number, decimals) + 0.0:{sign}.{max(decimals, 0)}f}"


def _exponent(number: float) -> int:
    return math.floor(math.log10(abs(number)))


def _markdown(sheet: _Sheet) -> Iterator[str]:
    header, *rows = ([_markdown_text(cell) for cell in row] for row in sheet.rows)
    yield f"Table: {_markdown_text(sheet.caption)}"
    yield ""
    yield from (f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    if sheet.notes:
        yield ""
    yield from (f"- {_markdown_text(note)}" for note in sheet.notes)


def _markdown_text(text: str) -> str:
    """An underscore within a word marks nothing, and most metrics have one."""
    if isinstance(text, _Numbers):
        return text
    return re.sub(r"[\\`*\[\]<>|~$&^@]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))


def _latex(sheet: _Sheet) -> Iterator[str]:
    header, *rows = (" & ".join(map(_latex_text, row)) + r" \\" for row in sheet.rows)
    yield r"\begin{table}"
    yield r"\centering"
    yield rf"\caption{{{_latex_text(sheet.caption)}}}"
    yield rf"\begin{{tabular}}{{{'l' * len(sheet.rows[0])}}}"
    yield from [r"\hline", header, r"\hline", *rows, r"\hline"]
    yield r"\end{tabular}"
    yield from (rf"\par{{\footnotesize {_latex_text(note)}}}" for note in sheet.notes)
    yield r"\end{table}"


def _latex_text(text: str) -> str:
    if isinstance(text, _Numbers):
        powers = re.sub(r"e([-+]\d+)", lambda e: rf" \times 10^{{{int(e[1])}}}", text)
        return "$" + powers.replace("±", r"\pm").replace(" [", r"\ [") + "$"
    escaped = "".join(_LATEX.get(character, character) for character in printable(text))
    return re.sub(r"-(?=-)", "-{}", escaped)  # Two hyphens would become a dash.
