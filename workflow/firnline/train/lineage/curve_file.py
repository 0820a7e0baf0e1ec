"""The file of one attempt's curves: a JSON line `[name, step, value, time]` for each point.

Any process of the call may append to it. A line that a kill has torn is passed over.
"""

import json
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from firnline.core.files import replace_file

SUFFIX = ".curve"
MOST_BYTES = 2 << 20
"""A file that outgrows this is thinned to half of it."""
MOST_NAMES = 1000
LONGEST_NAME = 200
"""In characters, as JSON spells it."""
_TAIL_BYTES = 1 << 15


class Point(NamedTuple):
    step: float
    value: float
    """NaN if it was not finite."""
    time: float
    """Seconds since 1970."""


Curves = dict[str, list[Point]]


def append_points(file: Path, curves: Mapping[str, Sequence[Point]]) -> None:
    # Closing it each time is what makes the points visible on other hosts.
    descriptor = os.open(file, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, _lines(curves))
        size = os.lseek(descriptor, 0, os.SEEK_CUR)
    finally:
        os.close(descriptor)
    if size > MOST_BYTES:
        _shrink(file)


def read_points(file: Path) -> Curves:
    curves: Curves = {}
    try:
        lines = file.read_text(encoding="ascii", errors="replace").splitlines()
    except OSError:  # On NFS, also when another host thins it just now.
        return curves
    try:  # Several times quicker than a line at a time.
        rows = json.loads(f"[{','.join(lines)}]")
    except ValueError:
        rows = map(_row, lines)
    for row in rows:
        match row:
            case [str(name), int() | float() as step, int() | float() | None as value, float(time)]:
                point = Point(step, math.nan if value is None else value, time)
                curves.setdefault(name, []).append(point)
    return curves


def last_value(file: Path, name: str) -> float | None:
    """Only the file's end is read, so a name that is seldom logged may not be found."""
    with suppress(OSError), file.open("rb") as content:
        content.seek(max(content.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        whole_lines = content.read().decode(errors="replace").rpartition("\n")[0]
        start = whole_lines.rfind(f"[{json.dumps(name)},")
        match _row(whole_lines[start:].partition("\n")[0]) if start >= 0 else None:
            case [_, _, float(value), _]:
                return value
    return None


def thinned(points: Sequence[Point], most: int) -> list[Point]:
    """At most so many, evenly spread over the steps. The first and the last always stay."""
    if len(points) <= most:
        return list(points)
    places: Sequence[float] = [point.step for point in points]
    if places[0] == places[-1] or any(a > b for a, b in pairwise(places)):
        places = range(len(points))
    scale = max(most - 1, 1) / (places[-1] - places[0])
    first_of_part: dict[int, Point] = {}
    for place, point in zip(places, points[:-1], strict=False):
        first_of_part.setdefault(min(int((place - places[0]) * scale), most - 2), point)
    return [*first_of_part.values(), points[-1]]


def _row(line: str) -> object:
    try:
        return json.loads(line)
    except ValueError:
        return None


def _lines(curves: Mapping[str, Sequence[Point]]) -> bytes:
    lines = []
    for name, points in curves.items():
        quoted = json.dumps(name)
        for step, value, time in points:
            number = repr(value) if math.isfinite(value) else "null"
            lines.append(f"[{quoted},{step!r},{number},{time:.3f}]\n")
    return "".join(lines).encode()


def _shrink(file: Path) -> None:
    """The longest curves give up their points first, so that a rare metric keeps all of its own."""
    curves = dict(list(read_points(file).items())[:MOST_NAMES])
    if not curves:  # It could not be read.
        return
    most = max(map(len, curves.values()))
    content = _lines(curves)
    while len(content) > MOST_BYTES // 2 and most > 2:
        most = max(min(most * 3 // 4, most * MOST_BYTES // 2 // len(content)), 2)
        content = _lines({name: thinned(points, most) for name, points in curves.items()})
    replace_file(file, content, durable=False)
