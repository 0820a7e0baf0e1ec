"""The leaderboard for people: a page and a figure."""

from collections.abc import Iterator
from itertools import cycle
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from firnline.report.drawing import COLOURS, INK, new_figure, shortened
from firnline.report.leaderboard import Contest, Group, Leaderboard, Spread, with_ranks
from firnline.report.pages import Markup, notices, page, table, tag
from firnline.search.schedulers import SCHEDULERS
from firnline.text import brief

# Browsers refuse an embedded page past about 2 MB.
_MOST_ROWS = 1500
_MOST_DRAWN = 25
_MOST_PANELS = 6


def contest_title(contest: Contest) -> str:
    better = {"min": " (lower is better)", "max": " (higher is better)", None: " (not ranked)"}
    data = f" on {contest.data}" * bool(contest.data) + ", synthetic data" * contest.synthetic
    return f"{contest.metric}{better[contest.mode]}{data}" if contest.metric else f"No metric{data}"


def spread_text(spread: Spread) -> str:
    return brief(spread.mean) + ("" if spread.std is None else f"\xa0±\xa0{spread.std:.2g}")


def leaderboard_page(board: Leaderboard, notes: list[str]) -> bytes:
    parts = notices(notes)
    most = max(_MOST_ROWS // max(len(board), 1), 1)
    for contest, groups in list(board.items())[:_MOST_ROWS]:
        rows = [_row(group, place) for place, group in with_ranks(groups[:most])]
        header = [name for name in rows[0] if any(row[name] not in ("", "-") for row in rows)]
        parts += [tag("h2", contest_title(contest))]
        parts += [table(header, ([row[name] for name in header] for row in rows))]
        parts += notices([f"The CSV has {len(groups) - most:,} more."] * (len(groups) > most))
    how = (
        "A score is the winner's: the mean ± the sample standard deviation over seeds. The control "
        "is a random search with as many calls, and a positive gain beats it. Only runs with "
        "the same metric and the same windows and inputs share a table."
    )
    return page("Leaderboard", *parts, tag("p", how if board else "No run has finished yet."))


def _row(group: Group, place: int | None) -> dict[str, Any]:
    first, gain = group.first, group.gain
    shown = first.test or first.best
    scores = [scored.test or scored.best for scored in group.runs]
    baselines = {
        name: Spread.of_values(score.baselines.get(name) if score else None for score in scores)
        for name in (shown.baselines if shown else ())
    }
    keys = [scored.status.key for scored in group.runs]
    return {
        "#": place or "",
        "sweep": shortened(group.title, 200),
        "scheduler": first.scheduler.title,
        "trials x generations": f"{first.population} x {first.generations}",
        "calls": first.calls,
        "seeds": len(group.runs),
        "score": spread_text(group.best),
        "control": spread_text(group.control.best) if group.control else "",
        "gain": "" if gain is None else f"{gain:+.3g}",
        "test": f"{first.test.metric}\n{spread_text(group.test)}" if first.test else "",
        "baselines": "\n".join(
            f"{'test ' * bool(first.test)}{name}\xa0{brief(spread.mean)}"
            for name, spread in baselines.items()
        ),
        "keys": "\n".join(keys[:5] + [f"and {len(keys) - 5} more"] * (len(keys) > 5)),
    }


def leaders(board: Leaderboard) -> Iterator[Markup]:
    """The top of each table, for the report's first page."""
    for contest, groups in list(board.items())[:_MOST_PANELS]:
        yield tag("p", tag("strong", shortened(contest_title(contest), 300)))
        rows = [
            (shortened(group.title, 80), spread_text(group.best), spread_text(group.test))
            for group in groups[:5]
        ]
        yield table(("sweep", "score", "test"), rows)


def leaderboard_figure(board: Leaderboard) -> Figure | None:
    scored = {c: [g for g in groups if g.best.mean is not None] for c, groups in board.items()}
    panels = [(contest, groups) for contest, groups in scored.items() if groups][:_MOST_PANELS]
    if not panels:
        return None
    heights = [1.0 + 0.3 * min(len(groups), _MOST_DRAWN) for _, groups in panels]
    synthetic = all(contest.synthetic for contest, _ in panels)
    figure = new_figure(11, 0.6 + sum(heights), "The winners' scores, a dot per seed", synthetic)
    colours = dict(zip(SCHEDULERS.values(), cycle(COLOURS[:-1])))
    colours |= {scheduler: COLOURS[-1] for scheduler in colours if scheduler.is_control}
    grid = figure.subplots(len(panels), squeeze=False, height_ratios=[h - 0.6 for h in heights])
    for axes, (contest, groups) in zip(grid[:, 0], panels, strict=True):
        drawn = groups[:_MOST_DRAWN]
        for row, group in enumerate(drawn):
            values = [scored.best.value for scored in group.runs if scored.best]
            colour, spread = colours[group.first.scheduler], group.best
            axes.plot(values, [row] * len(values), "o", color=colour, alpha=0.8, ms=8, mew=0)
            if spread.std is not None:
                axes.errorbar(spread.mean, row, xerr=spread.std, fmt="|", color=INK, ms=13, lw=1)
        axes.set_yticks(range(len(drawn)), [shortened(group.title, 48) for group in drawn])
        axes.set_ylim(len(drawn) - 0.5, -0.5)
        low, high = axes.get_xlim()
        # A difference in the fourth digit must not look like a gulf.
        margin = max(0.02 * max(abs(low), abs(high)) - (high - low), 0) / 2
        axes.set_xlim(low - margin, high + margin)
        axes.grid(axis="y", color="#eef0f2")
        axes.set_axisbelow(True)
        part = f"; the first {len(drawn)} of {len(groups)}" * (len(drawn) < len(groups))
        axes.set_title(shortened(contest_title(contest) + part, 105), loc="right")
    used = {group.first.scheduler for _, groups in panels for group in groups[:_MOST_DRAWN]}
    keys = {
        scheduler.title: Line2D([], [], marker="o", linestyle="", color=colour)
        for scheduler, colour in colours.items()
        if scheduler in used
    }
    if any(group.best.std is not None for _, groups in panels for group in groups):
        keys["mean ± std"] = Line2D([], [], marker="|", markersize=11, color=INK, linewidth=1)
    figure.legend(keys.values(), keys, loc="outside right center")
    return figure
