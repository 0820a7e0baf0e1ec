"""Retraining the winner's schedule. `firnline replay` runs this from the frozen copy."""

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from firnline.code.dependencies.record import Comparison, Dependencies
from firnline.compute.jobs.job import Job
from firnline.compute.jobs.runner import enter
from firnline.core.errors import FirnlineError
from firnline.core.records.inputs import check_inputs
from firnline.core.text import brief, printable
from firnline.train.lineage.models import CallRecord, Checkpoint
from firnline.train.lineage.packages import Versions, differing, in_words, merged
from firnline.train.lineage.run import load_run
from firnline.train.runs.folders import RunFolders
from firnline.train.runs.job import context_of, open_pool


def replay(job: Job) -> bool:
    """Print each step beside its record. True if every score is the same."""
    job.code.check()
    run = load_run(job.folder.manifest(generations=job.request.generations))
    line, context = run.ancestry(), context_of(job)
    # Other packages are named at the end. They do not stop a replay.
    context = replace(context, packages=context.packages | {"stops": False})
    check_inputs(job.folder, job.campaign, context.settings.inputs)
    now = Comparison(job.folder.results, job.campaign, job.variables)
    for _, finding in now.findings(Dependencies.of(job.folder)):
        print(printable(finding))
    scratch = Path(tempfile.mkdtemp(prefix="replay-", dir=job.folder.path))
    folders = RunFolders(scratch, context)
    steps: list[tuple[Checkpoint, CallRecord]] = []
    imported: Versions = {}
    with job.holding_gpus(), open_pool(job, context, most=1) as pool:
        for recorded in line:
            assignment = recorded.assignment()
            parent = steps[-1][1] if steps else None
            [(_, call, outcome)] = pool.run([partial(folders.new_call, assignment, parent)])
            imported = merged([imported, outcome.imported])
            if outcome.error:
                _name_other_packages(run.lineage.imported, imported)
                raise FirnlineError(f"{recorded.id} failed this time: {outcome.error} ({call.log})")
            steps.append((recorded, folders.entry(assignment, call, outcome)))
            print(f"{recorded.id}  {_compare(*steps[-1], context.settings.metric)}", flush=True)
    has_other_packages = _name_other_packages(run.lineage.imported, imported)
    metric = context.settings.metric
    same_files = all(old.sha256 == new.sha256 for old, new in steps)
    scores = [(_scores(old, metric), _scores(new, metric)) for old, new in steps]
    same_scores = all(old == new for old, new in scores)
    if same_files and same_scores:
        print("The replay matches: the same scores, and the same checkpoint bytes.")
        shutil.rmtree(scratch)
        return True
    if same_scores and scores[-1][0]:
        print(f"The replay matches in its scores only. Its checkpoint files differ; see {scratch}")
        return True
    cause = "the trainer is not deterministic here"
    if job.request.gpus:
        cause += ", as is usual on a GPU without `torch.use_deterministic_algorithms(True)`"
    if has_other_packages:
        cause = f"those packages compute otherwise, or {cause}"
    print(f"The replay does not match: {cause}. See {scratch}")
    return False


def _name_other_packages(then: Versions, now: Versions) -> bool:
    """True if there are any."""
    if names := differing(then, now):
        print(f"The run imported {in_words(then, names)}; the replay {in_words(now, names)}.")
    return bool(names)


def _scores(checkpoint: Checkpoint, metric: str | None) -> dict[str, float | None]:
    """Only the sweep's metric counts, since others may be timings."""
    return {metric: checkpoint.metrics[metric]} if metric else checkpoint.metrics


def _compare(old: Checkpoint, new: Checkpoint, metric: str | None) -> str:
    parts = [
        f"{name} {brief(value)} again"
        if new.metrics.get(name) == value
        else f"{name} {new.metrics.get(name)!r}, was {value!r}"
        for name, value in _scores(old, metric).items()
    ]
    return "  ".join([*parts, "same files" if old.sha256 == new.sha256 else "other files"])


if __name__ == "__main__":
    enter(lambda job: 0 if replay(job) else 1)
