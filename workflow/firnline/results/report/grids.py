"""The figure of a grid, or of a sweep's samples: its scores against each setting that varies."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from firnline.core.config.params import is_number
from firnline.core.records.labels import short_names, value_text
from firnline.results.ranking.board import Ranking
from firnline.results.ranking.groups import Group
from firnline.results.ranking.tasks import Task
from firnline.results.report.drawing import COLOURS, INK, WINNER, new_figure, shortened
from firnline.results.report.scales import before_gulf, drawable, fit_scores, log_scale

_PANELS_PER_FIGURE = 6
_MOST_TICKS = 12
_STYLES: dict[str, dict[str, Any]] = {
    "a run": {"marker": "o", "color": COLOURS[0], "alpha": 0.6, "mew": 0},
    "a run whose other seeds failed or are not done": {"marker": "o", "color": INK, "mfc": "none"},
    "failed, so without a score": {"marker": "x", "color": INK, "mew": 1.5},
    "the best setting at each value": {"color": INK, "linestyle": "-", "linewidth": 1},
    "the best setting": {"marker": "*", "color": WINNER, "ms": 17, "mec": "white", "zorder": 5},
}
_RUN, _PARTIAL, _FAILED, _ENVELOPE, _BEST = _STYLES


@dataclass(frozen=True)
class Grid:
    """The settings of one sweep that share a table."""

    sweep: str
    task: Task
    groups: list[Group]
    """Best first."""

    @property
    def axes(self) -> list[str]:
        labels = [group.label for group in self.groups]
        scored = [group.label for group in self.groups if group.best.mean is not None]
        return [
            name
            for name in dict.fromkeys(name for label in scored for name in label)
            if name != "sample"
            and len({value_text(label[name]) for label in labels if name in label}) > 1
        ]

    @property
    def content(self) -> list[Any]:
        """All that its figures show."""
        runs = (run for group in self.groups for run in group.runs)
        return [repr(self.task), [(r.status.label, r.value, r.has_failed) for r in runs]]


def grids(ranking: Ranking) -> Iterator[Grid]:
    """Those of the config that have a score."""
    for table in ranking.tables:
        by_sweep: dict[str, list[Group]] = {}
        for group in table.groups:
            if not group.is_earlier:
                by_sweep.setdefault(group.first.status.name, []).append(group)
        for sweep, groups in by_sweep.items():
            grid = Grid(sweep, table.task, groups)
            if grid.axes and any(group.best.mean is not None for group in groups):
                yield grid


def grid_figures(grid: Grid) -> Iterator[tuple[str, Figure]]:
    names, task = short_names(grid.axes), grid.task
    pages = range(0, len(names), _PANELS_PER_FIGURE)
    for number, start in enumerate(pages, 1):
        shown = list(names)[start : start + _PANELS_PER_FIGURE]
        columns, rows = min(len(shown), 2), -(-len(shown) // 2)
        title = "; ".join([f"{grid.sweep}: {task.title}", *map(": ".join, task.facts.items())])
        figure = new_figure(3 + 3.5 * columns, 0.9 + 3.4 * rows, title, task.synthetic)
        drawn: set[str] = set()
        for place, name in enumerate(shown, 1):
            axes = figure.add_subplot(rows, columns, place)
            drawn |= _panel(axes, grid, name)
            axes.set(xlabel=shortened(names[name], 50), ylabel=shortened(task.metric, 28))
        keys = {kind: Line2D([], [], **_style(kind)) for kind in _STYLES if kind in drawn}
        above: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1.02), "fontsize": 9}
        # In the layout, its width would squeeze the first panel.
        figure.axes[0].legend(keys.values(), keys, ncols=columns + 1, **above).set_in_layout(False)
        figure.axes[0].set_title("\n" * (-(-len(keys) // (columns + 1)) - 1) + " ", pad=14)
        yield "Score by param" + (f" {number} of {len(pages)}" if len(pages) > 1 else ""), figure


def _panel(axes: Any, grid: Grid, name: str) -> set[str]:
    """Returns the kinds of markers that it drew."""
    # A param inside a choice belongs to only some of the runs.
    groups = [group for group in grid.groups if name in group.first.status.label]
    labels = [group.first.status.label for group in groups]
    values = [label[name] for label in labels]
    is_drawn = "sample" in labels[0] and any(len(value_text(value)) > 12 for value in values)
    places = _places(axes, values, is_drawn)
    markers: dict[str, list[tuple[float, float]]] = {kind: [] for kind in _STYLES}
    best: dict[float, float] = {}
    is_max = grid.task.mode == "max"
    for x, group in zip(places, groups, strict=True):
        scores = [(x, float(drawable(run.value))) for run in group.runs if run.value is not None]
        markers[_RUN if group.is_complete else _PARTIAL] += scores
        markers[_FAILED] += [(x, 0.03 if is_max else 0.97)] * len(group.failed)
        if group.rank and group.is_complete and group.best.mean is not None:
            best.setdefault(x, float(drawable(group.best.mean)))
    markers[_BEST] = list(best.items())[:1] if groups[0] is grid.groups[0] else []
    # Where every run has a value of its own, as draws do, a line would only join the dots.
    is_repeated = len(markers[_RUN]) > len(best)
    every = np.array([score for _, score in markers[_RUN] + markers[_PARTIAL]])
    ordered = before_gulf(every, grid.task.mode)
    if is_repeated and len(best) <= _MOST_TICKS:
        reach = 2 * np.abs(ordered).max()  # A line to a diverged score would stand upright.
        markers[_ENVELOPE] = [
            (x, y if abs(y) <= reach else np.nan) for x, y in sorted(best.items())
        ]
    for kind, points in markers.items():
        if points:
            at = {"transform": axes.get_xaxis_transform()} if kind == _FAILED else {}
            axes.plot(*np.array(points).T, label=kind, **_style(kind), **at)
    better = ordered[: len(every) * 3 // 4 + 1] if grid.task.mode else ordered
    fit_scores(axes, np.array([*better, *(score for _, score in markers[_BEST])]), every)
    if markers[_FAILED]:  # Room for them beyond the worst score.
        scale = axes.yaxis.get_transform()
        low, high = scale.transform(np.array(axes.get_ylim()))
        margin = 0.1 * (high - low)
        limits = [low - margin, high] if is_max else [low, high + margin]
        axes.set_ylim(*scale.inverted().transform(np.array(limits)))
    return {kind for kind, points in markers.items() if points}


def _places(axes: Any, values: list[Any], is_drawn: bool = False) -> list[float]:
    """Sets up the x axis, and returns where each value lies on it."""
    levels = sorted(set(values)) if all(map(is_number, values)) else []
    is_wide = len(levels) > 1 and levels[0] > 0 and levels[-1] >= 20 * levels[0]
    # 0, 1e-5 and 1e-1 fit no scale.
    is_crowded = 1 < len(levels) <= _MOST_TICKS and min(np.diff(levels)) < np.ptp(levels) / 20
    if levels and (is_wide or is_drawn or not is_crowded):
        if is_wide:
            log_scale(axes, "x")
        if len(levels) <= _MOST_TICKS // 2 and not is_drawn:
            axes.set_xticks(levels, [f"{level:.6g}" for level in levels])
            axes.set_xticks([], minor=True)
        return values
    texts = list(map(value_text, levels)) or sorted(set(map(value_text, values)))
    keys = levels or texts
    step = -(-len(texts) // _MOST_TICKS)
    shown = [shortened(f"{v:.4g}" if levels else v, 24) for v in keys[::step]]
    slanted = {"rotation": 30, "ha": "right"} if sum(map(len, shown)) > 36 else {}
    axes.set_xticks(range(0, len(texts), step), shown, **slanted)
    axes.set_xlim(-0.5, len(texts) - 0.5)
    index = {key: place for place, key in enumerate(keys)}
    return [index[value if levels else value_text(value)] for value in values]


def _style(kind: str) -> dict[str, Any]:
    return {"linestyle": ""} | _STYLES[kind]
