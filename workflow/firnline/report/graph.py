"""What was made from what. Snakemake's own graph shows only the rules."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.figure import Figure

from firnline.records.models import STAGES
from firnline.report.drawing import FAINT, INK, new_figure, shortened
from firnline.upkeep.status import KeyStatus

_MOST_ROWS = 60


def dependency_graph(keys: Sequence[KeyStatus], upstream: Mapping[str, str | None]) -> Figure:
    """The runs of a sweep that share their windows are one box."""
    boxes: dict[tuple[str | None, ...], list[KeyStatus]] = {}
    for key in keys:
        own = str(key.current) if key.stage == "sweeps" else key.key
        boxes.setdefault((upstream[key.relative], key.stage, key.name, own), []).append(key)
    known = {key.relative for key in keys}
    below: dict[str | None, list[list[KeyStatus]]] = {}
    for (above, *_), box in boxes.items():
        below.setdefault(above if above in known else None, []).append(box)

    placed: list[tuple[list[KeyStatus], float]] = []
    edges: list[tuple[tuple[int, float], tuple[int, float]]] = []
    rows = 0

    def place(box: list[KeyStatus]) -> tuple[int, float]:
        nonlocal rows
        children = [place(c) for c in below.get(box[0].relative, []) if rows < _MOST_ROWS]
        row = (children[0][1] + children[-1][1]) / 2 if children else rows
        rows += not children
        here = STAGES.index(box[0].stage), row
        placed.append((box, row))
        edges.extend((here, child) for child in children)
        return here

    for root in below.get(None, []):
        if rows < _MOST_ROWS:
            place(root)
    part = f" ({len(placed)} of {len(boxes)} boxes)" * (len(placed) < len(boxes))
    figure = new_figure(11, 0.7 + 0.62 * rows, f"What was made from what{part}", False)
    axes: Any = figure.subplots()
    for (x0, y0), (x1, y1) in edges:
        axes.plot([x0, x0 + 0.48, x0 + 0.52, x1], [y0, y0, y1, y1], color=FAINT)
    for box, row in placed:
        first, states = box[0], Counter(key.state for key in box)
        detail = ", ".join(f"{count} {state}" for state, count in states.items())
        detail = f"{first.key}, {first.state}" if len(box) == 1 else detail
        marks = " (earlier)" * (first.current is False) + " (synthetic)" * first.synthetic
        fill = (
            "#fee2e2"
            if "failed" in states
            else "#dcfce7"
            if len(box) == states["finished"]
            else "#fef9c3"
        )
        frame = {"boxstyle": "round,pad=0.4", "fc": fill, "ec": FAINT}
        frame |= {"fc": "#f3f4f6", "ls": "--"} if first.current is False else {}
        text = f"{shortened(first.name, 22)}{marks}\n{shortened(detail, 44)}"
        at = {"ha": "center", "va": "center", "fontsize": 9, "color": INK}
        axes.text(STAGES.index(first.stage), row, text, bbox=frame, **at)
    axes.set(xlim=(-0.5, 2.5), ylim=(max(rows, 1) - 0.5, -0.5), yticks=[])
    axes.set_xticks(range(len(STAGES)), STAGES)
    axes.tick_params(bottom=False, labelbottom=False, labeltop=True)
    axes.set_frame_on(False)
    return figure
