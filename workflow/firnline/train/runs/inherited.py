"""What weights bring along to other windows: their statistics, their task, and what they saw."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from firnline.compute.jobs.job import Job
from firnline.core.checksums import file_sha256
from firnline.core.files import walk_files
from firnline.core.records.folds import fold_folder
from firnline.core.records.layout import KeyFolder
from firnline.train.lineage.adapted import own_windows
from firnline.train.lineage.origin import (
    ADAPTED,
    PARAMS_FROM,
    parent_run,
    parent_runs,
    windows_of,
)
from firnline.train.lineage.run import Run
from firnline.train.settings.sweeps import START
from firnline.train.settings.variants import fold_of

_SEARCHES = (PARAMS_FROM, START)


def adapted_files(folder: KeyFolder) -> dict[str, str]:
    """The checksums of what `adapted_windows` wrote there, for the manifest."""
    adapted = folder.path / ADAPTED
    names = walk_files(adapted) if adapted.exists() else ()
    return {f"{ADAPTED}/{name}": file_sha256(adapted / name) for name in names}


def check_parent(job: Job) -> None:
    """Of a run that has `init_from`."""
    if (parent := parent_run(job.folder.path)) and windows_of(job.folder.path):
        learnt = parent.lineage.settings.get("variants", [])
        check_model(job, parent, job.plan.settings["variants"], learnt, is_tested=True)
        _check_fold(job, parent)


def _check_fold(job: Job, parent: Run) -> None:
    from firnline.data.windows import transfer
    from firnline.data.windows.entry import OpenEntry

    new = OpenEntry(own_windows(job.folder, parent))
    for run in [parent, *parent_runs(parent.folder)]:
        if trained_on := windows_of(run.folder):
            name = KeyFolder(run.folder).relative
            transfer.require_unseen_fold(job.checks, new, trained_on, name)


def check_searches(job: Job) -> None:
    """What chose a run's params, or its first draws, must not have seen its test steps."""
    if any(map(job.plan.gathered, _SEARCHES)) and (own := windows_of(job.folder.path)):
        _check_searches_of(job, own, job.folder)


def _check_searches_of(job: Job, tested_on: Path, run: KeyFolder) -> None:
    from firnline.data.windows import transfer
    from firnline.data.windows.entry import OpenEntry

    for windows, search in _searched_windows(run).items():
        transfer.require_unseen_test(job.checks, OpenEntry(tested_on), windows, search, "params")


def _searched_windows(run: KeyFolder) -> dict[Path, str]:
    """The windows of the runs behind its `params_from` and `start`, each with one run's name."""
    found, seen, due = {}, set(), [run]
    while due:
        folder = due.pop()
        edges = [edge for name in _SEARCHES for edge in folder.plan().gathered(name)]
        for search in map(folder.input, edges):
            if search in seen:
                continue
            seen.add(search)
            due.append(search)
            if windows_of(search.path):
                plan = search.plan()
                entry = search.input(plan.inputs["windows"]).path
                found[fold_folder(entry, fold_of(plan))] = search.relative
    return found


def check_model(
    job: Job,
    model: Run,
    variants: Sequence[dict[str, Any]],
    learnt: Sequence[dict[str, Any]],
    *,
    is_tested: bool,
) -> None:
    """Refuse a model that has learnt another task than these variants, or has seen the test."""
    from firnline.data.windows import transfer
    from firnline.data.windows.entry import OpenEntry

    new = OpenEntry(own_windows(job.folder, model))
    if trained_on := windows_of(model.folder):
        transfer.require_same_task(job.checks, new, variants, trained_on, learnt)
    for run in [model, *parent_runs(model.folder)] if is_tested else ():
        if trained_on := windows_of(run.folder):
            name = KeyFolder(run.folder).relative
            transfer.require_unseen_test(job.checks, new, trained_on, name, "weights")
        _check_searches_of(job, new.path, KeyFolder(run.folder))
