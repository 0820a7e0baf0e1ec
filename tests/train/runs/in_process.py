"""Runs a sweep's job in the test's own process, with no Ray cluster."""

import sys
from unittest import mock

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.jobs.job import Job
from firnline.compute.jobs.runner import attempt
from firnline.train.calls.pool import InProcess
from firnline.train.runs import job as training
from firnline.train.sharing.takeover import take_over


def work(job):
    context = training.context_of(job)
    return training.train(job, context, InProcess(context))


def train(campaign, **sweep):
    """Launch a sweep named `s`. Returns the exit status and the job's log for its last run."""
    campaign.configure(sweeps={"s": sweep})
    for task in campaign.launch().planned:
        log = campaign.path / "unused.log"
        job = Job(
            task.folder, task.plan, task.request, "main", Allocation.local(1), campaign.path, log
        )
        before = set(sys.modules)
        with mock.patch.object(sys, "path", list(sys.path)):
            status = attempt(job, work, take_over)
        for name in set(sys.modules) - before:
            if str(campaign.results) in (getattr(sys.modules[name], "__file__", None) or ""):
                del sys.modules[name]
    return status, (task.folder.path / task.folder.job().attempts()[-1].log).read_text()


def finished(campaign, **sweep):
    """The lineage of a sweep that must succeed."""
    status, log = train(campaign, **sweep)
    assert status == 0, log
    return campaign.lineages("s")[-1]
