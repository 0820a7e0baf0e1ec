"""Figures of scores: against lead, over stations, and an ensemble's spread against its error."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Manifest
from firnline.core.text import spreadsheet_text
from firnline.results.report.drawing import COLOURS, FAINT, WINNER, new_figure, shortened
from firnline.results.report.maps import draw_field
from firnline.results.report.predictions import MOST_TARGETS, StoredForecasts
from firnline.train.predict.summary import SCORES, TargetSummary, score_title, summaries

if TYPE_CHECKING:
    from pandas import DataFrame

_COLOURS = {"model": WINNER, "persistence": COLOURS[0], "climatology": COLOURS[1]}
_COLUMNS = 3
_EFFICIENCIES = ("nse", "kge")
_NUMBERS = ["value", "low", "high"]


@dataclass(frozen=True)
class _Scored:
    title: str
    stored: StoredForecasts
    targets: dict[str, TargetSummary]
    rows: "DataFrame"

    def figure(self, rows: int, what: str, width: float = 11) -> Figure:
        synthetic = self.stored.group.attrs["synthetic"]
        return new_figure(width, 0.6 + 3 * rows, f"{self.title}: {what}", synthetic)

    def of(self, target: str, score: str) -> "DataFrame":
        rows = self.rows
        return rows[(rows["variable"] == spreadsheet_text(target)) & (rows["score"] == score)]


def figures(folder: Path, title: str) -> Iterator[tuple[str, Figure]]:
    targets = summaries(Manifest.read(committed(KeyFolder(folder).manifest())))
    if not targets or not len(rows := _read(folder / SCORES)):
        return
    if len(targets) > MOST_TARGETS:
        title = f"{title} ({MOST_TARGETS} of {len(targets)} targets)"
    shown = dict(list(targets.items())[:MOST_TARGETS])
    scored = _Scored(title, StoredForecasts(folder), shown, rows)
    yield "Skill by lead", _by_lead(scored)
    if scored.stored.sizes.get("station", 1) > 1:
        yield "Skill by station", _by_station(scored)
    if any(each.spread_by_size for each in shown.values()):
        yield "Spread and error", _spread(scored)


def _read(file: Path) -> "DataFrame":
    """Without the rows for one lead at one station, which may be millions."""
    import pandas

    types = dict.fromkeys(["variable", "lead", "station"], str)
    empty = {column: [""] for column in _NUMBERS}
    with pandas.read_csv(
        file, dtype=types, keep_default_na=False, na_values=empty, chunksize=100_000
    ) as parts:
        return pandas.concat(part[(part["lead"] == "") | (part["station"] == "")] for part in parts)


def _by_lead(scored: _Scored) -> Figure:
    panels = [(target, score) for target, each in scored.targets.items() for score in each.overall]
    columns, rows = min(len(panels), _COLUMNS), -(-len(panels) // _COLUMNS)
    figure = scored.figure(rows, "scores by lead, with 95% intervals", max(3.7 * columns, 7))
    for place, (target, score) in enumerate(panels, 1):
        axes, own = figure.add_subplot(rows, columns, place), scored.of(target, score)
        for number, (forecast, colour) in enumerate(_COLOURS.items()):
            line = own[(own["forecast"] == forecast) & (own["lead"] != "")]
            leads, (value, low, high) = line["lead"].astype(int), line[_NUMBERS].to_numpy().T
            if len(line) > 1:
                axes.plot(leads, value, ".-", color=colour, label=forecast)
                axes.fill_between(leads, low, high, color=colour, alpha=0.15, linewidth=0)
            elif len(line):  # Side by side, so that no interval hides another.
                axes.plot(leads + (number - 1) / 5, value, "o", color=colour, label=forecast)
                axes.vlines(leads + (number - 1) / 5, low, high, colour)
                axes.set_xlim(leads.item() - 0.6, leads.item() + 0.6)
        _name_leads(axes)
        axes.set_ylabel(shortened(score_title(score, scored.targets[target].units)))
        axes.set_title(shortened(target), loc="left")
    _legend(figure)
    return figure


def _by_station(scored: _Scored) -> Figure:
    """A map of the first score, and each forecast's distribution. Hydrologists' scores go first."""
    stored, rows = scored.stored, len(scored.targets)
    figure = scored.figure(rows, "scores by station, over all leads")
    lat, lon = stored.places()
    ids = stored.group["station"][...] if "station" in stored.group else range(lat.size)
    names = [spreadsheet_text(str(each)) for each in ids]
    columns = 2 if np.isfinite(lat).all() and np.isfinite(lon).all() else 1
    grid = figure.subplots(rows, columns, squeeze=False)
    for (target, summary), (*maps, axes) in zip(scored.targets.items(), grid, strict=True):
        score = min(summary.overall, key=lambda name: name not in _EFFICIENCIES)
        label, own = score_title(score, summary.units), scored.of(target, score)
        own = own[own["station"] != ""]
        floor = _floor(own) if score in _EFFICIENCIES else None
        for forecast, colour in _COLOURS.items():
            values = own["value"][own["forecast"] == forecast].to_numpy()
            if np.isfinite(values).any():
                axes.ecdf(values[np.isfinite(values)], color=colour, label=forecast)
        if floor:
            axes.set_xlim(floor, 1)
        axes.set(xlabel=shortened(label), ylabel="share of stations up to that score")
        axes.set_title(shortened(target), loc="left")
        for each in maps:
            field = own[own["forecast"] == "model"].set_index("station")["value"].reindex(names)
            lowest = floor if floor and (field < floor).any() else None
            draw_field(each, field.to_numpy().reshape(lat.shape), lat, lon, label, vmin=lowest)
            each.set_title(f"{shortened(target)}: the model", loc="left")
    _legend(figure)
    return figure


def _floor(rows: "DataFrame") -> float | None:
    """Where to cut the axis, if at all: one station's -1000 would flatten all the others.

    Most of the model's stations stay in view, however poor they are.
    """
    finite = rows[np.isfinite(rows["value"])]
    model = finite["value"][finite["forecast"] == "model"]
    floor = min(-1.0, 2 * statistics.median_high(model)) if len(model) else -1.0
    return floor if (finite["value"] < floor).any() else None


def _spread(scored: _Scored) -> Figure:
    stored, targets = scored.stored, scored.targets
    columns = 2 if stored.sizes.get("lead", 1) > 1 else 1
    what = "the ensemble's spread against the error of its mean"
    figure = scored.figure(len(targets), what, 11 if columns == 2 else 7)
    grid = figure.subplots(len(targets), columns, squeeze=False)
    for (target, summary), (axes, *others) in zip(targets.items(), grid, strict=True):
        if not ((by_size := summary.spread_by_size) and (by_lead := summary.spread_by_lead)):
            axes.set_title(f"{shortened(target)}: nothing was scored", loc="left")
            continue
        units = f" ({shortened(summary.units, 20)})" if summary.units else ""
        axes.plot(by_size.spread, by_size.error, "o-", color=WINNER, label="tenths, by spread")
        axes.axline((0, 0), slope=1, color=FAINT, linestyle="--", label="calibrated")
        axes.set(xlabel=f"spread{units}", ylabel=f"rmse{units}", xlim=(0, None), ylim=(0, None))
        axes.set_title(shortened(target), loc="left")
        axes.legend()
        for each in others:
            leads = stored.group["lead"][...]
            each.plot(leads, by_lead.error, ".-", color=WINNER, label="rmse")
            each.plot(leads, by_lead.spread, ".--", color=COLOURS[0], label="spread")
            each.set(ylabel=f"rmse and spread{units}", ylim=(0, None))
            _name_leads(each)
            each.legend()
    return figure


def _name_leads(axes: Any) -> None:
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    axes.set_xlabel("lead in steps")


def _legend(figure: Figure) -> None:
    """One for all panels."""
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    if named := {name: lines[name] for name in _COLOURS if name in lines}:
        figure.legend(named.values(), named, loc="outside lower right", ncols=len(named))
