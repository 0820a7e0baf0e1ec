"""Making again what a rule of the user's own has left half written.

Snakemake marks each output while its job runs. For Firnline's rules the marks mean nothing, since a
manifest is written in one step. So Snakemake's own check is off, and this one takes its place. A
mark names what is writing the output: the guard of a launch, or the folder of a batch job.
"""

import uuid
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.submission import last_known
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from firnline.core.records.layout import JobFolder

_GUARD = ".guard"


def repeat_unfinished(workflow: Any, lifetime: ExitStack | None) -> None:
    """For the DAG that is about to be built. A dry run has no `lifetime`."""
    dag, persistence = workflow.dag, workflow.persistence
    mark = persistence.started

    async def force_unfinished() -> None:
        for job in dag.jobs:
            if (marked := await persistence.incomplete(job)) and _is_own(job):
                writers = [Path(name) for name in persistence.external_jobids(job) if name]
                if lifetime:
                    _require_no_other_launch(marked[0], writers)
                if not any(map(_has_succeeded, writers)):
                    dag.forcefiles.update(marked)

    @cache
    def own_guard() -> str:
        assert lifetime
        path = Path(".snakemake", "launches", uuid.uuid4().hex[:12] + _GUARD).absolute()
        lifetime.callback(guard.remove, path)
        lifetime.enter_context(guard.hold(path))
        return str(path)

    def mark_with_writer(job: Any, external_jobid: str | None = None) -> None:
        mark(job, external_jobid or (own_guard() if _is_own(job) else None))

    dag.check_incomplete = force_unfinished
    if lifetime:
        persistence.started = mark_with_writer


def _is_own(job: Any) -> bool:
    return not isinstance(job.params.get("job"), BatchJob)


def _require_no_other_launch(output: str, writers: list[Path]) -> None:
    for writer in writers:
        if writer.suffix == _GUARD and (holder := guard.holder(writer)):
            raise FirnlineError(
                f"Another launch, {holder}, is writing {output}. Launch again when it has "
                "finished, or name targets that do without that file."
            )


def _has_succeeded(writer: Path) -> bool:
    """A batch job may have outlived the launch that would have removed its marks."""
    known = last_known(JobFolder(writer)) if writer.is_dir() else None
    return known is not None and known.state == "DONE"
