"""The ranking for people: a page and a figure."""

from collections.abc import Collection, Iterator
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from firnline.core.text import brief
from firnline.results.ranking.board import Ranking, Table
from firnline.results.ranking.groups import Group
from firnline.results.ranking.tasks import Task
from firnline.results.ranking.terminal import difference_text, test_text, value_cells
from firnline.results.report.digits import ScoreTexts
from firnline.results.report.drawing import COLOURS, INK, new_figure, shortened
from firnline.results.report.pages import Markup, aside, link_if_shown, notices, page, table, tag
from firnline.results.report.scales import LARGEST, before_gulf
from firnline.train.search.schedulers import SCHEDULERS

_MOST_ROWS = 2000
_MOST_DRAWN = 25
_MOST_PANELS = 6
_HOW = (
    "A score is the winner's: the mean ± the sample standard deviation over seeds and folds. "
    "A difference is from the first case, paired, with its 95% interval. A setting with "
    "failed or unfinished runs comes after the complete ones. The control is a random search with "
    "as many calls, and a positive gain beats it. Only runs with the same metric, data and target "
    "share a table."
)


def task_title(task: Task) -> str:
    facts = task.facts
    return (
        task.title
        + (f" of {facts.get('target')}" if "target" in facts else "")
        + f"; data: {facts['data']}"
    )


def leaderboard_page(ranking: Ranking, notes: list[str], with_page: Collection[str] = ()) -> bytes:
    parts = notices(notes)
    most = max(_MOST_ROWS // max(len(ranking.tables), 1), 1)
    for each in ranking.tables[:_MOST_ROWS]:
        parts += _table(each, most, with_page)
    closing = _HOW if any(run.finish for run in ranking.runs) else "No run has finished yet."
    return page("Leaderboard", *parts, aside(closing))


def _table(each: Table, most: int, with_page: Collection[str]) -> Iterator[Markup]:
    shown, means = each.groups[:most], ScoreTexts.of_settings(each)
    rows = [_row(each, group, means, with_page) for group in shown]
    columns = [column for column in rows[0] if any(row[column] not in ("", "-") for row in rows)]
    if len({row["", "baselines"] for row in rows}) == 1:  # The heading gives them.
        columns = [column for column in columns if column != ("", "baselines")]
    yield tag("h2", each.task.title)
    yield aside("; ".join(f"{name}: {text}" for name, text in each.heading.items()))
    yield from notices(each.notes)
    yield table([name for _, name in columns], ([row[c] for c in columns] for row in rows))
    yield from notices(
        [f"The CSV has {len(each.groups) - most:,} more."] if len(shown) < len(each.groups) else []
    )


def _row(
    each: Table, group: Group, means: ScoreTexts, with_page: Collection[str]
) -> dict[tuple[str, str], Any]:
    first, gain, count = group.first, group.gain, len(group.runs)
    is_search = first.scheduler.is_population
    failures = [f"{run.name} failed: {run.status.cause or ''}" for run in group.failed[:3]]
    before = {
        "#": group.rank or "",
        "sweep": link_if_shown(shortened(group.title, 200), first.status.relative, with_page),
        # In one cell, since a phone shows no further column.
        "score": "\n".join(filter(None, [means.spread(group.best), group.shortfall])),
        "difference": difference_text(group.difference).replace(" ", "\n", 1),
        "gain": f"{gain.value:+.3g}" if gain else "",
        "notes": "\n".join(shortened(note, 400) for note in [*group.all_notes, *failures]),
    }
    after = {
        "scheduler": group.search if is_search else "",
        "trials x generations": f"{first.population} x {first.generations}" if is_search else "",
        "calls": first.calls if is_search else "",
        f"{each.noun}s": count if group.is_complete else f"{len(group.finished)} of {count}",
        "control": gain.over.best.text.replace(" ", "\xa0") if gain else "",
    }
    tests = {
        ("test", heading): test_text(group, name).replace(" ", "\xa0")
        for name, heading in each.test_columns.items()
    }
    last = {
        "test difference": difference_text(group.test_difference).replace(" ", "\n", 1),
        "baselines": "\n".join(
            f"{'test ' if first.test else ''}{name}\xa0{brief(value)}"
            for name, value in (group.test_baselines if first.test else group.baselines).items()
        ),
        "CPU hours": group.cost.facts.get("CPU hours", ""),
        "GPU hours": group.cost.facts.get("GPU hours", ""),
    }
    return (
        {("", name): cell for name, cell in before.items()}
        | {column: shortened(cell, 80) for column, cell in value_cells(each, group.values).items()}
        | {("", name): cell for name, cell in after.items()}
        | tests
        | {("", name): cell for name, cell in last.items()}
    )


def leaderboard_figure(ranking: Ranking) -> Figure | None:
    scored = {t.task: [g for g in t.groups if g.best.mean is not None] for t in ranking.tables}
    panels = [(task, groups) for task, groups in scored.items() if groups][:_MOST_PANELS]
    if not panels:
        return None
    heights = [1.0 + 0.3 * min(len(groups), _MOST_DRAWN) for _, groups in panels]
    synthetic = all(task.synthetic for task, _ in panels)
    figure = new_figure(11, 0.6 + sum(heights), "The winners' scores, a dot per seed", synthetic)
    colours = dict(zip(SCHEDULERS.values(), cycle(COLOURS[:-1])))
    colours |= {scheduler: COLOURS[-1] for scheduler in colours if scheduler.is_control}
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=[h - 0.6 for h in heights])
    for axes, (task, groups) in zip(grid[:, 0], panels, strict=True):
        drawn = groups[:_MOST_DRAWN]
        every = [run.value for group in drawn for run in group.runs if run.value is not None]
        near = {each for each in before_gulf(np.array(every), task.mode) if abs(each) < LARGEST}
        for row, group in enumerate(drawn):
            _draw_setting(axes, row, group, near, colours[group.first.scheduler])
        axes.set_yticks(range(len(drawn)), [_tick(group) for group in drawn])
        axes.set_ylim(len(drawn) - 0.5, -0.5)
        low, high = axes.get_xlim()
        # A difference in the fourth digit must not look large.
        margin = max(0.02 * max(abs(low), abs(high)) - (high - low), 0) / 2
        axes.set_xlim(low - margin, high + margin)
        axes.grid(axis="y", color="#eef0f2")
        axes.set_axisbelow(True)
        part = f"; the first {len(drawn)} of {len(groups)}" if len(drawn) < len(groups) else ""
        axes.set_title(shortened(task_title(task) + part, 105), loc="right")
    used = {group.first.scheduler for _, groups in panels for group in groups[:_MOST_DRAWN]}
    keys = {
        "random" if scheduler.is_control else scheduler.title: Line2D(
            [], [], marker="o", linestyle="", color=colour
        )
        for scheduler, colour in colours.items()
        if scheduler in used
    }
    if any(group.best.std is not None for _, groups in panels for group in groups):
        keys["mean ± std"] = Line2D([], [], marker="|", markersize=11, color=INK, linewidth=1)
    figure.legend(keys.values(), keys, loc="outside right center")
    return figure


def _draw_setting(axes: Any, row: int, group: Group, near: set[float], colour: str) -> None:
    """A diverged score would put all others on one spot, so it is only named."""
    values, spread = [run.value for run in group.runs if run.value is not None], group.best
    shown = [value for value in values if value in near]
    axes.plot(shown, [row] * len(shown), "o", color=colour, alpha=0.8, ms=8, mew=0)
    if off := len(values) - len(shown):
        at = {"xycoords": axes.get_yaxis_transform(), "ha": "right", "va": "center", "fontsize": 9}
        axes.annotate(f"{off} off the scale; mean {brief(spread.mean)}", (1, row), **at)
    elif spread.std is not None:
        axes.errorbar(spread.mean, row, xerr=spread.std, fmt="|", color=INK, ms=13, lw=1)


def _tick(group: Group) -> str:
    return shortened(group.title, 48) + (f" ({group.shortfall})" if group.shortfall else "")
