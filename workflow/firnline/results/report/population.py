"""The figures of a population: its family tree, its scores and the winner's schedule."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from firnline.core.config.choices import all_leaves, possible_values
from firnline.core.config.params import (
    by_any_name,
    decay_of,
    has_inner_spaces,
    is_number,
    is_searched,
    leaves,
)
from firnline.core.text import brief
from firnline.results.ranking.baselines import own_scores
from firnline.results.report.drawing import (
    COLOURS,
    FAINT,
    INK,
    WINNER,
    name_rows,
    new_figure,
    shortened,
)
from firnline.results.report.runs import RunView
from firnline.results.report.scales import drawable, fit_scores, is_near, log_scale
from firnline.train.lineage import family
from firnline.train.lineage.models import Checkpoint
from firnline.train.lineage.scores import score_of
from firnline.train.settings.sweeps import BUILT_IN

_EXPLOIT = "#475569"
_MOST_PANELS = 12
_MOST_BASELINES = len(COLOURS) - 1


def family_tree(run: RunView) -> Figure:
    trials = sorted({checkpoint.trial_id for checkpoint in run.checkpoints})
    rows, by_id = {trial: row for row, trial in enumerate(trials)}, run.by_id
    width = np.clip(2.5 + 0.105 * run.generations, 9, 18)
    height = np.clip(2.2 + 0.2 * len(trials), 3.4, 13)
    figure = new_figure(width, height, f"Family tree of {run.title}", run.status.synthetic)
    axes: Any = figure.subplots()
    # In points, from the spacing that one checkpoint has.
    spacing = 72 * min((width - 2) / run.generations, (height - 1.5) / len(trials))
    size, weight = np.clip(0.72 * spacing, 1.5, 15), np.clip(spacing / 16, 0.3, 1.3)

    def place(checkpoint: Checkpoint) -> tuple[int, int]:
        return checkpoint.generation, rows[checkpoint.trial_id]

    edges = [(place(by_id[c.parent_id]), place(c)) for c in run.checkpoints if c.parent_id]
    stays = [edge for edge in edges if edge[0][1] == edge[1][1]]
    exploits = [edge for edge in edges if edge[0][1] != edge[1][1]]
    alpha = np.clip(120 / max(len(exploits), 1), 0.3, 1)
    axes.add_collection(LineCollection(stays, colors="#cbd2d9", linewidths=1.5 * weight))
    axes.add_collection(LineCollection(exploits, colors=_EXPLOIT, linewidths=weight, alpha=alpha))
    line = np.array([place(checkpoint) for checkpoint in run.ancestry]).T
    axes.plot(*line, color=WINNER, linewidth=np.clip(spacing / 4, 2.2, 4), zorder=3)

    healthy = [checkpoint for checkpoint in run.checkpoints if checkpoint.status == "ok"]
    scores = np.array([family.score(c, run.metric, run.mode) for c in healthy])
    # By rank: one diverged trial would otherwise leave all others the same colour.
    ordered = np.sort(scores)
    ranks = (np.searchsorted(ordered, scores, "right") - 1) / max(len(scores) - 1, 1)
    colours = ScalarMappable(Normalize(0, 1), "viridis")
    where, winner = np.array([place(checkpoint) for checkpoint in healthy]).T, run.ancestry[-1]
    areas = [0 if checkpoint is winner else size**2 for checkpoint in healthy]
    axes.scatter(*where, s=areas, c=colours.to_rgba(ranks), linewidths=0, zorder=4)
    ring = {"facecolors": "none", "edgecolors": WINNER, "linewidths": 1.4 * weight + 0.4}
    axes.scatter(*line[:, :-1], s=size**2, zorder=5, **ring)
    star: dict[str, Any] = {
        "marker": "*",
        "color": WINNER,
        "markeredgecolor": "white",
        "linestyle": "",
    }
    axes.plot(*line[:, -1], markersize=max(1.8 * size, 20), zorder=6, clip_on=False, **star)
    failed = [place(checkpoint) for checkpoint in run.checkpoints if checkpoint.status != "ok"]
    cross: dict[str, Any] = {"marker": "x", "color": INK, "linestyle": ""}
    if failed:
        axes.plot(*np.array(failed).T, markersize=0.8 * size, zorder=5, **cross)

    stop: dict[str, Any] = {"marker": "|", "color": INK, "linestyle": "", "markeredgewidth": 1.6}
    if cut := [(checkpoint.generation + 0.3, rows[checkpoint.trial_id]) for checkpoint in run.cut]:
        axes.plot(*np.array(cut).T, markersize=size, zorder=5, **stop)

    _generations(axes, run.generations)
    name_rows(axes, trials)
    axes.set_ylabel("trial")
    ticks = np.unique(np.linspace(0, len(ordered) - 1, 5).round().astype(int))
    bar = figure.colorbar(colours, ax=axes, pad=0.015, aspect=6 * height)
    sign = 1 if run.mode == "max" else -1
    bar.set_ticks(
        list(ticks / max(len(scores) - 1, 1)), labels=[brief(sign * ordered[i]) for i in ticks]
    )
    bar.set_label(f"{shortened(run.metric, 28)}, by rank")
    keys = {
        "exploit": Line2D([], [], color=_EXPLOIT),
        "the winner's ancestry": Line2D([], [], color=WINNER, linewidth=3.5),
        f"winner: {brief(run.best and run.best.value)}": Line2D([], [], markersize=15, **star),
    } | ({"failed": Line2D([], [], **cross)} if failed else {})
    keys |= {"cut": Line2D([], [], markersize=10, **stop)} if cut else {}
    if not exploits:
        del keys["exploit"]
    axes.legend(keys.values(), keys, loc="lower left", bbox_to_anchor=(0, 1), ncols=5)
    return figure


def scores(run: RunView) -> Figure:
    metric = run.metric or ""
    healthy = [checkpoint for checkpoint in run.checkpoints if checkpoint.status == "ok"]
    by_generation: dict[int, list[Checkpoint]] = {}
    for checkpoint in healthy:
        by_generation.setdefault(checkpoint.generation, []).append(checkpoint)
    leaders = [family.winner(each, metric, run.mode) for each in by_generation.values()]

    def series(checkpoints: Sequence[Checkpoint], name: str = metric) -> Any:
        return drawable([(c.generation, c.metrics.get(name)) for c in checkpoints]).T

    every, best, line = series(healthy), series(leaders), series(run.ancestry)
    reported = [(repr(c.variant), score_of(metric, c.metrics).baselines) for c in healthy]
    no_baselines = () if run.plan.settings.get("trainer") in BUILT_IN else own_scores(reported)
    named = score_of(metric, run.ancestry[-1].metrics).baselines
    names = [name for name in named if name not in no_baselines][:_MOST_BASELINES]
    # Those of each generation's best: a baseline may depend on the window's length.
    baselines = {name: series(leaders, f"{metric}_{name}") for name in names}
    own = np.concatenate([best[1], line[1], [np.median(every[1])]])
    others = np.concatenate([[], *(values[1] for values in baselines.values())])
    others = others[np.isfinite(others)]
    # A baseline far away would flatten the curves, so they then get a panel of their own.
    is_split = np.ptp(own) > 0 and not is_near(others, own).all()
    figure = new_figure(11, 4.6, f"Scores of {run.title}", run.status.synthetic)
    panels = figure.subplots(1, 1 + is_split, squeeze=False, width_ratios=[2, 1][: 1 + is_split])[0]
    marker = "o" if run.generations <= 30 else ""
    dot = np.clip(400 / len(healthy), 2.5, 5)
    dash = "_" if len(leaders) == 1 else ""
    for axes in panels:
        lines = axes.plot(*every, "o", color=FAINT, markersize=dot, mew=0)
        lines += axes.plot(*best, color=INK, marker=marker, markersize=3)
        lines += axes.plot(*line, color=WINNER, linewidth=2.2, marker=marker)
        axes.plot(*line[:, -1], "*", color=WINNER, markersize=17, mec="white", zorder=5)
        for values, colour in zip(baselines.values(), COLOURS, strict=False):
            lines += axes.plot(*values, "--", color=colour, marker=dash, markersize=30)
        _generations(axes, run.generations, ticks=10 if axes is panels[0] else 5)
        shown = others if axes is panels[-1] else others[is_near(others, own)]
        fit_scores(axes, np.concatenate([own, shown]), every[1])
    if is_split:
        panels[-1].set_title("With every baseline", loc="left")
    better = "higher" if run.mode == "max" else "lower"
    panels[0].set_ylabel(f"{shortened(metric, 28)} ({better} is better)")
    labels = ["each trial", "best of its generation", "the winner's ancestry"]
    if run.is_fresh:
        labels[-1] = "the winner"
    labels += [shortened(name, 24) for name in names]
    panels[-1].legend(lines, labels, loc="upper left", bbox_to_anchor=(1, 1))
    return figure


def _spaces(run: RunView) -> dict[str, Any]:
    """Each param that may change. What sets the options of a choice apart counts as a choice."""
    found: dict[str, Any] = {}
    for name, param in leaves(run.plan.settings.get("params", {})).items():
        if has_inner_spaces(param):
            possible = possible_values({name: param})
            for inner, values in possible.items():
                if not any(other.startswith(f"{inner}.") for other in possible):
                    found[inner] = {"choice": values}
        for inner, leaf in all_leaves({name: param}):
            if decay_of(leaf) or (is_searched(leaf) and "choice" not in leaf):
                found[inner] = leaf
            elif is_searched(leaf):
                found.setdefault(inner, leaf)
    return found


def searched(run: RunView) -> dict[str, list[Any]]:
    """The value at each checkpoint of every setting that the run searches."""
    given = [by_any_name(checkpoint.params) for checkpoint in run.checkpoints]
    found = {name: [params.get(name) for params in given] for name in _spaces(run)}
    variants = run.plan.settings.get("variants") or [{}]
    for name in variants[0]:
        if any(variant.get(name) != variants[0][name] for variant in variants):
            found[f"variant.{name}"] = [c.variant.get(name) for c in run.checkpoints]
    return found


def schedule(run: RunView) -> Figure:
    settings = searched(run)
    names = list(settings)[:_MOST_PANELS]
    part = f" ({len(names)} of {len(settings)} settings)" if len(names) < len(settings) else ""
    what = "settings" if run.is_fresh else "schedule"
    title = f"The winner's {what} in {run.title}{part}; other trials in grey"
    figure = new_figure(10, 0.8 + 1.7 * len(names), title, run.status.synthetic)
    panels = figure.subplots(len(names), sharex=True, squeeze=False)[:, 0]
    order = {checkpoint.id: index for index, checkpoint in enumerate(run.checkpoints)}
    line = [order[checkpoint.id] for checkpoint in run.ancestry]
    generations = np.array([checkpoint.generation for checkpoint in run.checkpoints])
    for axes, name in zip(panels, names, strict=True):
        values, space = settings[name], _spaces(run).get(name, {})
        if not space or ("choice" in space and not decay_of(space)):
            listed = space.get("choice") or [v.get(name[8:]) for v in run.plan.settings["variants"]]
            levels = list(dict.fromkeys(map(repr, [*listed, *values])))
            texts = {repr(value): shortened(brief(value), 28) for value in [*listed, *values]}
            values = [levels.index(repr(value)) for value in values]
            step = -(-len(levels) // 7)
            axes.set_yticks(range(0, len(levels), step), [texts[each] for each in levels[::step]])
            axes.set_ylim(-0.5, len(levels) - 0.5)
        elif "loguniform" in space:
            log_scale(axes)
        heights = np.array([value if is_number(value) else None for value in values], float)
        axes.plot(
            generations, heights, "o", color=FAINT, mew=0, ms=np.clip(400 / len(values), 2, 5)
        )
        marker = "o" if len(line) <= 30 else ""
        style = {"color": WINNER, "linewidth": 2.2, "drawstyle": "steps-mid", "marker": marker}
        axes.plot(generations[line], heights[line], **style)
        axes.set_title(shortened(name, 80), loc="left")
    _generations(panels[-1], run.generations)
    return figure


def _generations(axes: Any, count: int, ticks: int = 20) -> None:
    axes.set_xlim(max(0.5 - count / 200, 0.01), count + 0.5 + count / 200)
    axes.xaxis.set_major_locator(
        MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)
    )
    axes.set_xlabel("generation")
