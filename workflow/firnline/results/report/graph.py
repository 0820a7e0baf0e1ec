"""What was made from what. Snakemake's own graph shows only the rules."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from matplotlib.figure import Figure

from firnline.core.records.layout import RUNS
from firnline.core.records.models import Edge
from firnline.planning.stages.registry import sections
from firnline.results.report.drawing import FAINT, INK, new_figure, shortened
from firnline.results.status.survey import KeyStatus

_MOST_ROWS = 60


@dataclass(eq=False)
class _Box:
    """One result, or the runs of a sweep that share their inputs."""

    keys: list[KeyStatus] = field(default_factory=list)
    inputs: list["_Box"] = field(default_factory=list)
    users: list["_Box"] = field(default_factory=list)
    row: float | None = None

    @cached_property
    def column(self) -> int:
        """Its section's or, after an input from that same section, further right."""
        return max([sections().index(self.keys[0].section), *(b.column + 1 for b in self.inputs)])


def _boxes(keys: Sequence[KeyStatus], inputs: Mapping[str, Mapping[str, Edge]]) -> list[_Box]:
    boxes: dict[tuple[str, ...], _Box] = {}
    box_of = {}
    for key in keys:
        own = str(key.current) if key.section == RUNS else key.key
        above = (edge.folder for edge in inputs[key.relative].values())
        box_of[key.relative] = boxes.setdefault((key.section, key.name, own, *above), _Box())
        box_of[key.relative].keys.append(key)
    for box in boxes.values():
        for edge in inputs[box.keys[0].relative].values():
            if edge.folder in box_of:
                box.inputs.append(box_of[edge.folder])
                box_of[edge.folder].users.append(box)
    return list(boxes.values())


def _give_rows(boxes: list[_Box]) -> int:
    """Each box stands amid those that it is the first input of. Returns the number of rows."""
    rows = 0

    def place(box: _Box) -> float:
        nonlocal rows
        own = dict.fromkeys(user for user in box.users if user.inputs[0] is box)
        below = [place(user) for user in own if rows < _MOST_ROWS]
        box.row = (below[0] + below[-1]) / 2 if below else rows
        rows += not below
        return box.row

    for box in boxes:
        if not box.inputs and rows < _MOST_ROWS:
            place(box)
    return rows


def dependency_graph(keys: Sequence[KeyStatus], inputs: Mapping[str, Mapping[str, Edge]]) -> Figure:
    boxes = _boxes(keys, inputs)
    rows = _give_rows(boxes)
    placed = {box: (box.column, box.row) for box in boxes if box.row is not None}
    titles: dict[int, list[str]] = {}
    for box in placed:
        titles.setdefault(box.column, []).append(box.keys[0].section)
    first, last = min(titles, default=0), max(titles, default=0)
    part = f" ({len(placed)} of {len(boxes)} boxes)" if len(placed) < len(boxes) else ""
    width = max(11, 3.5 * (last + 1 - first))
    figure = new_figure(width, 0.7 + 0.62 * rows, f"What was made from what{part}", False)
    axes: Any = figure.subplots()
    for box, (x1, y1) in placed.items():
        for x0, y0 in (placed[above] for above in box.inputs if above in placed):
            axes.plot([x0, x0 + 0.48, x0 + 0.52, x1], [y0, y0, y1, y1], color=FAINT)
        _draw(axes, box.keys, x1, y1)
    axes.set(xlim=(first - 0.5, last + 0.5), ylim=(max(rows, 1) - 0.5, -0.5), yticks=[])
    axes.set_xticks(list(titles), [", ".join(dict.fromkeys(names)) for names in titles.values()])
    axes.tick_params(bottom=False, labelbottom=False, labeltop=True)
    axes.set_frame_on(False)
    return figure


def _draw(axes: Any, box: list[KeyStatus], column: int, row: float) -> None:
    first, states = box[0], Counter(key.state for key in box)
    detail = ", ".join(f"{count} {state}" for state, count in states.items())
    detail = f"{first.key}, {first.state}" if len(box) == 1 else detail
    tags = " (earlier)" if first.current is False else ""
    if first.synthetic:
        tags += " (synthetic)"
    fill = (
        "#fee2e2"
        if "failed" in states
        else "#dcfce7"
        if len(box) == states["finished"]
        else "#fef9c3"
    )
    frame = {"boxstyle": "round,pad=0.4", "fc": fill, "ec": FAINT}
    frame |= {"fc": "#f3f4f6", "ls": "--"} if first.current is False else {}
    text = f"{shortened(first.name, 22)}{tags}\n{shortened(detail, 44)}"
    at = {"ha": "center", "va": "center", "fontsize": 9, "color": INK}
    axes.text(column, row, text, bbox=frame, **at)
