"""Figures of what the built-in trainers save when they evaluate a winner."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from firnline.results.report.drawing import COLOURS, INK, WINNER, new_figure, shortened
from firnline.results.report.maps import draw_field
from firnline.results.report.runs import RunView

_MAPS = {"format", "lat", "lon", "channels", "units", "date", "forecast", "truth", "rmse"}
_TRACE = {"format", "member", "dates", "policies", "inflow", "storage", "release", "spill"}
_TRACE |= {"demand", "capacity", "safe_release"}
_MOST_TARGETS = 12
_MOST_STEPS = 400


def evaluation_figures(run: RunView) -> Iterator[tuple[str, Figure]]:
    """Also for a user's trainer that saves the same files, as a copy of a built-in one does."""
    if maps := _saved(run, "maps.npz", _MAPS):
        count = len(maps["channels"])
        for target in range(min(count, _MOST_TARGETS)):
            number = f" {target + 1} of {count}" if count > 1 else ""
            yield f"Forecast and error maps{number}", forecast_maps(run, maps, target)
    if trace := _saved(run, "trace.npz", _TRACE):
        yield "Reservoir trace", reservoir_trace(run, trace)


def _saved(run: RunView, name: str, fields: set[str]) -> dict[str, Any] | None:
    folder = run.lineage and run.lineage.evaluation
    if not folder or not (file := run.folder / folder / name).is_file():
        return None
    with np.load(file) as arrays:
        if fields <= set(arrays) and arrays["format"] == 1:
            return {field: arrays[field] for field in fields}
    return None


def forecast_maps(run: RunView, maps: Mapping[str, Any], target: int) -> Figure:
    forecast, truth, rmse = (maps[name][target] for name in ("forecast", "truth", "rmse"))
    title = f"{shortened(maps['channels'][target])} on the test split, by the winner of {run.title}"
    figure = new_figure(11, 7.2, title, run.status.synthetic)
    date = str(maps["date"]).removesuffix("T00:00:00")
    both, error = np.ma.masked_invalid([forecast, truth]), np.ma.masked_invalid(forecast - truth)
    shared = {"vmin": both.min(), "vmax": both.max()} if both.count() else {}
    widest = float(abs(error).max()) if error.count() else 0
    around_zero = {"vmin": -(widest or 1), "vmax": widest or 1, "cmap": "RdBu_r"}
    panels = {
        f"forecast for {date}": (forecast, shared),
        f"truth on {date}": (truth, shared),
        "forecast minus truth": (forecast - truth, around_zero),
        "RMSE over all test windows": (rmse, {"vmin": 0, "cmap": "magma_r"}),
    }
    for axes, (name, (field, colours)) in zip(
        figure.subplots(2, 2).flat, panels.items(), strict=True
    ):
        draw_field(axes, field, maps["lat"], maps["lon"], str(maps["units"][target]), **colours)
        axes.set_title(name, loc="left")
    return figure


def reservoir_trace(run: RunView, trace: Mapping[str, Any]) -> Figure:
    total = len(trace["inflow"])
    count = min(total, _MOST_STEPS)
    part = f"the first {count} of {total} steps of " if count < total else ""
    title = f"The winner of {run.title} in {part}a test episode, member {trace['member']}"
    figure = new_figure(11, 7, title, run.status.synthetic)
    inflow, storage, outflow = figure.subplots(3, sharex=True, height_ratios=[2, 3, 3])
    steps = np.arange(count)
    inflow.fill_between(steps, trace["inflow"][:count], step="mid", color=COLOURS[4], lw=0)
    lines = []
    for index, name in enumerate(trace["policies"]):
        style = {"color": COLOURS[(index - 1) % len(COLOURS)], "linewidth": 1}
        style = {"color": WINNER, "linewidth": 2, "zorder": 3} if name == "agent" else style
        lines += storage.plot(steps, trace["storage"][index][1 : count + 1], **style)
        outflow.plot(steps, (trace["release"][index] + trace["spill"][index])[:count], **style)
    for axes, name in (storage, "capacity"), (outflow, "demand"), (outflow, "safe_release"):
        axes.axhline(trace[name], color=INK, linestyle=":", linewidth=1)
        at = {"xycoords": ("axes fraction", "data"), "va": "center", "fontsize": 9}
        axes.annotate(f" {name.replace('_', ' ')}", (1, trace[name]), **at)
    for axes, name in (inflow, "inflow"), (storage, "storage"), (outflow, "release + spill"):
        axes.set_ylabel(name)
    inflow.set_title("Volumes are in mean inflows of one step", loc="left")
    names = [shortened(name) for name in trace["policies"]]
    storage.legend(lines, names, loc="lower left", bbox_to_anchor=(0, 1), ncols=len(names))
    ticks = np.unique(np.linspace(0, count - 1, 6).astype(int))
    outflow.set_xticks(ticks, [str(trace["dates"][tick])[:-9] for tick in ticks])
    outflow.margins(x=0)
    return figure
