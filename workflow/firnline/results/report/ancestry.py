"""What a winner's weights went through: a row for each generation, with its settings."""

from collections.abc import Iterator
from typing import Any

from firnline.core.config.params import dotted
from firnline.core.errors import FirnlineError
from firnline.core.records.labels import run_name
from firnline.core.records.layout import KeyFolder
from firnline.results.report.drawing import shortened
from firnline.results.report.pages import Markup, notices, rounded, table, tag
from firnline.results.report.runs import RunView
from firnline.train.lineage import family
from firnline.train.lineage.models import Checkpoint
from firnline.train.lineage.origin import parent_runs

_MOST_CELLS = 30_000


def settings_of(checkpoint: Checkpoint) -> dict[str, Any]:
    return dotted(checkpoint.params) | {f"variant.{k}": v for k, v in checkpoint.variant.items()}


def ancestry(run: RunView) -> Iterator[Markup]:
    """With `init_from`, it begins in the runs that this one started from."""
    origin = run.plan.inputs.get("init_from")
    if not (origin or run.scheduler.is_population):
        return
    yield tag("h2", "What its weights went through")
    start = "start"
    try:
        for parent in parent_runs(run.folder):
            lineage = parent.lineage
            yield tag("h3", f"In {run_name(lineage.name, lineage.label)} ({lineage.key})")
            yield from _generations(parent.ancestry(), lineage.settings.get("metric"), start)
            start = f"start from {parent.best.id} of {KeyFolder(parent.folder).relative}"
    except (FirnlineError, OSError) as error:
        yield from notices([f"The run that it started from cannot be read: {error}"])
        start = f"start from the winner of {origin and origin.folder}"
    if origin:
        yield tag("h3", "In this run")
    yield from _generations(run.ancestry, run.metric, start)


def _generations(line: list[Checkpoint], metric: str | None, start: str) -> Iterator[Markup]:
    settings = [settings_of(checkpoint) for checkpoint in line]
    names = list(dict.fromkeys(name for each in settings for name in each))
    moving = [n for n in names if any(each.get(n) != settings[0].get(n) for each in settings)]
    metric = metric or next(iter(line[-1].metrics), "score")
    rows = [
        (
            child.generation,
            child.id,
            child.metrics.get(metric),
            *(shortened(rounded(own.get(name)), 200) for name in moving),
            _step(parent, child) if parent else start,
        )
        for parent, child, own in zip([None, *line], line, settings, strict=False)
    ]
    header = ("generation", "checkpoint", metric, *moving, "what happened")
    most = max(_MOST_CELLS // len(header), 1)
    if len(rows) > most:
        yield from notices([f"The last {most:,} of {len(rows):,}. `firnline lineage` prints all."])
    yield table(header, rows[-most:])
    if fixed := [f"{name}={rounded(settings[0][name])}" for name in names if name not in moving]:
        yield tag("p", f"In every generation: {shortened(', '.join(fixed), 4000)}.")


def _step(parent: Checkpoint, child: Checkpoint) -> str:
    took = [f"{child.trial_id} copied {parent.id}"] if parent.trial_id != child.trial_id else []
    moved = list(family.changes(parent, child))
    if moved:
        took.append(f"new {', '.join(moved)}")
    return "; ".join(took)
