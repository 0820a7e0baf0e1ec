"""A run's result in a few numbers."""

from dataclasses import dataclass

from firnline.train.lineage.models import Metrics
from firnline.train.lineage.run import Run


@dataclass(frozen=True)
class Score:
    metric: str
    value: float | None
    baselines: Metrics
    """A metric named `<metric>_<baseline>` is that baseline's score."""


def score_of(metric: str, metrics: Metrics) -> Score:
    prefix = f"{metric}_"
    baselines = {k.removeprefix(prefix): v for k, v in metrics.items() if k.startswith(prefix)}
    return Score(metric, metrics[metric], baselines)


def best_score(run: Run) -> Score | None:
    """The winner's value of the sweep's metric or, without one, of the first that it returned."""
    metric = run.lineage.settings.get("metric") or next(iter(run.best.metrics), None)
    return score_of(metric, run.best.metrics) if metric else None


def held_out_score(run: Run) -> Score | None:
    """What `evaluate` returned: `test_x` for the metric `val_x`, or else its first value."""
    test = run.lineage.best.test
    if not test:
        return None
    metric = run.lineage.settings.get("metric") or ""
    names = (f"test_{metric.removeprefix('val_')}", metric, next(iter(test)))
    return score_of(next(name for name in names if name in test), test)
