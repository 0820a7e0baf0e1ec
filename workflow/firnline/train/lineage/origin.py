"""The weights that a run started from, by `init_from`: another run's winner."""

from dataclasses import dataclass
from pathlib import Path

from firnline.core.records.folds import fold_folder
from firnline.core.records.layout import KeyFolder
from firnline.train.lineage.ledger import read_call
from firnline.train.lineage.models import CallRecord, Lineage
from firnline.train.lineage.run import Run, load_run
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.variants import fold_of

INPUT = "init_from"
PARAMS_FROM = "params_from"
ADAPTED = "windows"
"""In a result's folder: its windows, with the statistics and order of its model."""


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


def refitted_runs(run: Run) -> list[Run]:
    """Those whose winners gave it its params, oldest first."""
    if not (edge := run.lineage.params_from):
        return []
    search = load_run(KeyFolder(run.folder).input_manifest(edge))
    return [*refitted_runs(search), search]


def windows_of(run: Path) -> Path | None:
    """The windows over a dataset as this run's calls saw them, if it has any."""
    folder = KeyFolder(run)
    edge = folder.plan().inputs.get("windows")
    if not edge or "dataset" not in folder.input(edge).plan().inputs:
        return None
    if (run / ADAPTED).exists():
        return run / ADAPTED
    return fold_folder(folder.input(edge).path, fold_of(folder.plan()))


def call_records(lineage: Lineage) -> dict[str, str]:
    """The checksums of a run's outputs, without its adapted windows."""
    return {name: sha for name, sha in lineage.outputs.items() if not name.startswith(ADAPTED)}


def origin_of(run: Path) -> Origin | None:
    if not (parents := parent_runs(run)):
        return None
    steps = sum(
        RunSettings.model_validate(p.lineage.settings).steps_after(p.best.generation)
        for p in parents
    )
    last = parents[-1]
    return Origin(last.folder, read_call(last.folder, last.best.id), steps)
