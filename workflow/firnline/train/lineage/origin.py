"""The weights that a run started from, by `init_from`: another run's winner."""

from dataclasses import dataclass
from pathlib import Path

from firnline.core.records.layout import KeyFolder
from firnline.train.lineage.ledger import read_call
from firnline.train.lineage.models import CallRecord
from firnline.train.lineage.run import Run, load_run

INPUT = "init_from"


@dataclass(frozen=True)
class Origin:
    run: Path
    winner: CallRecord
    steps: int
    """The `{end_step}` of that winner's call."""


def parent_run(run: Path) -> Run | None:
    folder = KeyFolder(run)
    edge = folder.plan().inputs.get(INPUT) if folder.plan_file.exists() else None
    return load_run(folder.input_manifest(edge)) if edge else None


def parent_runs(run: Path) -> list[Run]:
    """Oldest first."""
    parent = parent_run(run)
    return [*parent_runs(parent.folder), parent] if parent else []


def origin_of(run: Path) -> Origin | None:
    if not (parents := parent_runs(run)):
        return None
    steps = sum(
        p.lineage.settings.get("steps_per_generation", 0) * p.best.generation for p in parents
    )
    last = parents[-1]
    return Origin(last.folder, read_call(last.folder, last.best.id), steps)
