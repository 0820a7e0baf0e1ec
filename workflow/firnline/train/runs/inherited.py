"""What weights bring along to other windows: their statistics, their task, and what they saw."""

from collections.abc import Sequence
from typing import Any

from firnline.compute.jobs.job import Job
from firnline.core.checksums import file_sha256
from firnline.core.files import walk_files
from firnline.core.records.layout import KeyFolder
from firnline.train.lineage.adapted import own_windows
from firnline.train.lineage.origin import (
    ADAPTED,
    parent_run,
    parent_runs,
    windows_of,
)
from firnline.train.lineage.run import Run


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
