"""Each trial's score over time, as data for the charts that browser/charts.js draws."""

import html
import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.core.text import printable
from firnline.results.report.pages import Markup, aside, notices, tag
from firnline.results.report.runs import RunView
from firnline.results.report.scales import LARGEST
from firnline.results.status.survey import KeyStatus
from firnline.train.lineage.curve_file import Point, thinned
from firnline.train.lineage.curves import CallCurves, read_curves
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import CallRecord

MOST_POINTS = 20_000
"""In one run's logged curves together, and likewise in its scores by generation."""
_FEWEST_POINTS = 200
_MOST_IN_A_REPORT = 400_000
_MOST_IN_A_LINE = 500
_MOST_METRICS = 8


@dataclass(frozen=True)
class _Chart:
    metric: str
    axis: str
    lines: list[tuple[str, list[Point]]]
    """Each with its trial. A trial has several if it started afresh, or its steps did."""
    winner: list[Point]


def points_of_runs(calls: Mapping[str, int]) -> dict[str, int]:
    """How many points each run's curves may have, by its share of all calls."""
    share = _MOST_IN_A_REPORT / max(sum(calls.values()), 1)
    return {
        run: min(max(int(share * count), _FEWEST_POINTS), MOST_POINTS)
        for run, count in calls.items()
    }


def progress(status: KeyStatus, run: RunView | None, most_points: int) -> Iterator[Markup]:
    """There is no `run` before its first call has ended well, but that call may have logged."""
    folder = Path(status.folder)
    # A finished run's folder may hold more generations than the config asks for.
    last = run.generations if run and run.lineage else None
    try:
        records = Ledger(folder).entries(last)
        # One point more than is drawn, to tell a curve that is thinned from one that just fits.
        curves = read_curves(folder, _MOST_IN_A_LINE + 1)
    except (FirnlineError, OSError) as error:  # The rest of its page needs only the lineage.
        yield from notices([f"Its curves cannot be read: {error}"])
        return
    calls = [call for call in curves if last is None or call.generation <= last]
    metric = run.metric if run else status.metric
    ancestry = [checkpoint.id for checkpoint in run.ancestry] if run else []
    logged = list(dict.fromkeys(name for call in calls for name in call.curves))
    logged.sort(key=lambda name: name != metric)
    charts = [_by_step(calls, name, ancestry) for name in logged[:_MOST_METRICS]]
    if run and metric and len(records) > 1:
        charts.insert(0, _by_generation(records, metric, ancestry))
    charts = [chart for chart in charts if chart.lines]
    if not charts:
        return
    times = [point.time for chart in charts for _, line in chart.lines for point in line]
    start = min([*times, *map(_start, records)])
    sharing = Counter(chart.axis for chart in charts)
    data = [_as_data(chart, start, most_points // sharing[chart.axis]) for chart in charts]
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    trials = {trial for chart in charts for trial, _ in chart.lines}
    yield tag("h2", "Each trial's score over time" if len(trials) > 1 else "Its score over time")
    yield tag("div", attributes=f'data-charts="{html.escape(text)}"')
    if len(logged) > _MOST_METRICS:
        yield aside(f"These are {_MOST_METRICS} of the {len(logged):,} metrics that it logged.")


def _by_generation(records: list[CallRecord], metric: str, ancestry: list[str]) -> _Chart:
    points: dict[str, Point] = {}
    lines: list[tuple[str, list[Point]]] = []
    latest: dict[str, list[Point]] = {}
    for record in records:
        score = record.metrics.get(metric) if record.status == "ok" else None
        ended = _start(record) + record.seconds
        points[record.id] = Point(record.generation, math.nan if score is None else score, ended)
        if record.parent_id is None or record.trial_id not in latest:
            latest[record.trial_id] = []
            lines.append((record.trial_id, latest[record.trial_id]))
        latest[record.trial_id].append(points[record.id])
    return _Chart(metric, "generation", lines, [points[id] for id in ancestry if id in points])


def _by_step(calls: list[CallCurves], metric: str, ancestry: list[str]) -> _Chart:
    lines: list[tuple[str, list[Point]]] = []
    by_last_call: dict[tuple[str, str | None], list[Point]] = {}
    for call in calls:
        # After an exploit the steps go on from another trial's, so a new line begins.
        line = by_last_call.pop((call.trial_id, call.parent_id), None)
        if line is None:
            line = []
            lines.append((call.trial_id, line))
        line += call.curves.get(metric, [])
        by_last_call[call.trial_id, call.id] = line
    winner = [p for call in calls if call.id in ancestry for p in call.curves.get(metric, [])]
    return _Chart(metric, "step", [(trial, line) for trial, line in lines if line], winner)


def _as_data(chart: _Chart, start: float, most_points: int) -> dict[str, Any]:
    most = min(max(most_points // len(chart.lines), 2), _MOST_IN_A_LINE)

    def rows(line: list[Point]) -> list[tuple[float, float | None, float]]:
        return [(p.step, _short(p.value), round(p.time - start, 2)) for p in thinned(line, most)]

    metric = printable(chart.metric)
    return {
        "title": f"{metric} by {chart.axis}",
        "metric": metric,
        "axis": chart.axis,
        "lines": [{"name": trial, "points": rows(line)} for trial, line in chart.lines],
        "winner": rows(chart.winner) if len(chart.lines) > 1 else [],
        "is_thinned": any(len(line) > most for _, line in [*chart.lines, ("", chart.winner)]),
    }


def _short(value: float) -> float | None:
    return float(f"{value:.6g}") if abs(value) < LARGEST else None


def _start(record: CallRecord) -> float:
    return datetime.fromisoformat(record.start).timestamp()
