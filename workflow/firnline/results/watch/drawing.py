"""Curves in characters."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from rich.text import Text

from firnline.core.text import brief
from firnline.train.lineage.curve_file import Point

_BARS = "▁▂▃▄▅▆▇█"
_BRAILLE = 0x2800
_DOTS = ((0x01, 0x08), (0x02, 0x10), (0x04, 0x20), (0x40, 0x80))
"""The bit of each dot in a Braille character, by its row and column."""


@dataclass(frozen=True)
class Axis:
    low: float
    high: float

    @classmethod
    def around(cls, values: Sequence[float]) -> "Axis":
        finite = [value for value in values if math.isfinite(value)]
        return cls(min(finite, default=0), max(finite, default=0))

    def place(self, value: float, places: int) -> int:
        # In halves, so that no difference overflows.
        span = self.high / 2 - self.low / 2
        share = (value / 2 - self.low / 2) / span if span else 0
        return round(min(max(share, 0), 1) * (places - 1))


def sparkline(points: Sequence[Point], width: int) -> str:
    """On the curve's own scale. `!` stands for values that were not finite."""
    count = min(width, len(points))
    edges = [len(points) * part // count for part in range(count + 1)] if count else []
    means = [_mean([point.value for point in points[a:b]]) for a, b in pairwise(edges)]
    axis = Axis.around(means)
    return "".join("!" if math.isnan(m) else _BARS[axis.place(m, len(_BARS))] for m in means)


def chart(curves: Sequence[tuple[Sequence[Point], str]], width: int, height: int) -> list[Text]:
    """Each curve comes with its colour, and the first lies on top. The last line is the x axis."""
    steps = Axis.around([point.step for points, _ in curves for point in points])
    margin = len("-1.234e+05")
    columns, rows = width - margin - 2, height - 1
    lines = [(_by_column(points, steps, 2 * columns), colour) for points, colour in curves]
    values = _without_outliers([list(line.values()) for line, _ in lines])
    dots: dict[tuple[int, int], int] = {}
    colours: dict[tuple[int, int], str] = {}
    for line, colour in lines:
        for x, y in _joined(line, values, 4 * rows):
            row, within = divmod(4 * rows - 1 - y, 4)
            dots[row, x // 2] = dots.get((row, x // 2), 0) | _DOTS[within][x % 2]
            colours.setdefault((row, x // 2), colour)
    labels = {0: brief(float(values.high)), rows - 1: brief(float(values.low))}
    drawn = []
    for row in range(rows):
        text = Text.assemble((f"{labels.get(row, ''):>{margin}} │", "dim"))
        for cell in ((row, column) for column in range(columns)):
            text.append(chr(_BRAILLE + dots[cell]) if cell in dots else " ", colours.get(cell))
        drawn.append(text)
    first, last = f"{steps.low:,.10g} ", f" {steps.high:,.10g}"
    return [*drawn, Text(f"{'':{margin}} └{first.ljust(columns - len(last), '─')}{last}", "dim")]


def _mean(values: Sequence[float]) -> float:
    return fmean(value / len(values) for value in values) * len(values)


def _by_column(points: Sequence[Point], steps: Axis, columns: int) -> dict[int, float]:
    values: dict[int, list[float]] = {}
    for point in points:
        values.setdefault(steps.place(point.step, columns), []).append(point.value)
    return {column: _mean(values[column]) for column in sorted(values)}


def _without_outliers(lines: list[list[float]]) -> Axis:
    """One trial that diverges would flatten all the others. It is drawn at the edge."""
    own = [Axis.around(line) for line in lines if any(map(math.isfinite, line))]
    if len(own) < 3:
        return Axis.around([end for axis in own for end in (axis.low, axis.high)])
    low = sorted(axis.low for axis in own)[(len(own) - 1) // 2]
    high = sorted(axis.high for axis in own)[len(own) // 2]
    reach = 3 * (high - low) or math.inf
    values = (value for line in lines for value in line)
    return Axis.around([value for value in values if low - reach <= value <= high + reach])


def _joined(line: dict[int, float], values: Axis, rows: int) -> set[tuple[int, int]]:
    """The dots of a line, which a value that is not finite breaks."""
    ys = {x: values.place(value, rows) for x, value in line.items() if math.isfinite(value)}
    dots = set(ys.items())
    for a, b in pairwise(line):
        if a in ys and b in ys:
            count = max(b - a, abs(ys[b] - ys[a]))
            for share in (each / count for each in range(count)):
                dots.add((round(a + share * (b - a)), round(ys[a] + share * (ys[b] - ys[a]))))
    return dots
