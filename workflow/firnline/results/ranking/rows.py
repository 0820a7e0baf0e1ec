"""A record for each run, best first: leaderboard.csv, `firnline results` and the DataFrame."""

import csv
import io
import json
from collections.abc import Iterator
from typing import Any

from firnline.core.text import spreadsheet_text
from firnline.results.ranking.board import Ranking
from firnline.results.ranking.groups import Difference, Group
from firnline.results.ranking.runs import ScoredRun

COLUMNS = (
    *("run", "sweep", "label", "current", "data", "synthetic", "scheduler", "seed", "population"),
    *("generations", "exploits", "winner", "metric", "mode", "best", "baselines"),
    *("test_metric", "test", "test_baselines"),
    *("rank", "seeds", "mean", "std", "test_mean", "test_std"),
    *("control_seeds", "control_mean", "control_std", "gain_over_control", "calls"),
    *("failed_seeds", "control", "notes", "table", "target", "unit"),
    *("name", "state", "cause", "log", "weights", "accepted"),
    *("difference_from", "difference", "difference_low", "difference_high"),
    *("test_difference", "test_difference_low", "test_difference_high"),
    *("cpu_hours", "gpu_hours", "queue_seconds", "peak_mem_mb", "cost_is_estimate"),
)
"""Scripts may count on their places, so a new one goes last. The metrics and params follow."""


def rows(ranking: Ranking) -> list[dict[str, Any]]:
    """All have the same columns."""
    found = list(_rows(ranking))
    others = sorted({name for row in found for name in row}.difference(COLUMNS))
    empty = dict.fromkeys([*COLUMNS, *others])
    return [empty | row for row in found]


def as_csv(ranking: Ranking) -> bytes:
    found, file = rows(ranking), io.StringIO()
    writer = csv.writer(file)
    writer.writerow(map(_cell, found[0] if found else COLUMNS))
    writer.writerows(map(_cell, row.values()) for row in found)
    return file.getvalue().encode(errors="backslashreplace")


def _rows(ranking: Ranking) -> Iterator[dict[str, Any]]:
    for number, table in enumerate(ranking.tables, 1):
        task = {"table": number, "target": table.task.facts.get("target")}
        task |= {name: getattr(table.task, name) for name in ("metric", "mode", "synthetic")}
        for group in table.groups:
            shared = task | _group_columns(group)
            yield from (run.values | _run_columns(run) | shared for run in group.runs)


def _run_columns(run: ScoredRun) -> dict[str, Any]:
    status, finish, best, test = run.status, run.finish, run.best, run.test
    return {
        "run": f"{status.name}/{status.key}",
        "sweep": status.name,
        "scheduler": run.scheduler.name,
        **{name: getattr(status, name) for name in ("label", "current", "state", "cause", "log")},
        **{name: getattr(run, name) for name in ("seed", "population", "generations", "calls")},
        "exploits": finish and finish.exploits,
        "winner": finish and finish.winner.id,
        **{f"metrics.{n}": value for n, value in (finish.winner.metrics if finish else {}).items()},
        "best": run.value,
        "baselines": best and best.baselines,
        "test_metric": test and test.metric,
        "test": test and test.value,
        "test_baselines": test and test.baselines,
        **{f"test.{name}": value for name, value in run.tests.items()},
        "data": run.own_task.data,
        "unit": run.unit or None,
        "name": run.name,
        "accepted": status.accepted,
        "weights": run.weights and str(run.weights),
        **run.cost.columns,
    }


def _group_columns(group: Group) -> dict[str, Any]:
    test, gain = group.test, group.gain
    return {
        "rank": group.rank,
        "seeds": len(group.finished),
        "failed_seeds": len(group.failed),
        **vars(group.best),
        "test_mean": test.mean,
        "test_std": test.std,
        "control": gain and gain.over.title,
        "control_seeds": gain and len(gain.over.runs),
        "control_mean": gain and gain.over.best.mean,
        "control_std": gain and gain.over.best.std,
        "gain_over_control": gain and gain.value,
        "notes": " ".join(group.all_notes) or None,
        "difference_from": group.difference and group.difference.first.title,
        **_difference_columns("difference", group.difference),
        **_difference_columns("test_difference", group.test_difference),
    }


def _difference_columns(name: str, difference: Difference | None) -> dict[str, Any]:
    if not difference:
        return {}
    return {name: difference.value, f"{name}_low": difference.low, f"{name}_high": difference.high}


def _cell(value: Any) -> Any:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False) if value else ""
    return spreadsheet_text(value) if isinstance(value, str) else value
