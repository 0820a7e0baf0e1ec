"""Taking over the forecasts of a result that differs only in its `scores`."""

import os
import shutil

from firnline.code.dependencies.record import Comparison, Dependencies
from firnline.compute.jobs.dependencies import Recorder
from firnline.compute.jobs.job import Job
from firnline.core.checksums import tree_checksums
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Manifest
from firnline.core.records.sources import read_listing
from firnline.train.predict.store import STORE


def store_checksums(folder: KeyFolder) -> dict[str, str]:
    return {f"{STORE}/{name}": sha for name, sha in tree_checksums(folder.path / STORE).items()}


def take_over_store(job: Job) -> bool:
    """By hard links. False if no finished result has the forecasts that this job would make."""
    for name in job.request.alike:
        other = KeyFolder(job.folder.results / name)
        try:
            if not (_has_same_cause(job, other) and _link_store(job, other)):
                continue
        except (OSError, FirnlineError):  # It is unfinished or damaged, or `gc` is deleting it.
            continue
        job.checks.refuse_as(other)
        Recorder(job).adopt(Dependencies.of(other))
        job.note(f"took over the forecasts of {name}")
        return True
    return False


def _has_same_cause(job: Job, other: KeyFolder) -> bool:
    """The launch has compared settings and code. This compares what the predictor has read."""
    then, now = Dependencies.of(other), Comparison(other.results, job.campaign, job.variables)
    return (
        read_listing(other) == read_listing(job.folder)
        and set(other.accepted()) <= set(job.request.accept)
        and not any(now.findings(then))
        and not now.gone(then)
    )


def _link_store(job: Job, other: KeyFolder) -> bool:
    """True if it is as its manifest says."""
    outputs = Manifest.read(committed(other.manifest())).outputs
    shutil.rmtree(job.folder.path / STORE, ignore_errors=True)
    shutil.copytree(other.path / STORE, job.folder.path / STORE, copy_function=os.link)
    recorded = {name: sha for name, sha in outputs.items() if name.startswith(f"{STORE}/")}
    return store_checksums(job.folder) == recorded
