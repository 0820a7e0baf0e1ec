"""Ending jobs on request, wherever they are: waiting for their turn, in a queue, or at work."""

import os
import signal
from collections.abc import Sequence
from contextlib import suppress

from firnline.compute.batch.killing import kill
from firnline.compute.batch.submission import SubmissionFiles, last_known
from firnline.compute.batch.team import TeamFolder
from firnline.core.files import replace_file
from firnline.core.locking import guard, locks
from firnline.core.records.layout import JobFolder

CANCELLED = "cancelled with `firnline cancel`"


def cancel(jobs: Sequence[JobFolder]) -> dict[JobFolder, str]:
    """Returns the reason for each job that could not be ended.

    The mark comes first. Whoever is about to submit or start a job then either sees the mark, or
    has left a trace that is seen here.
    """
    for job in jobs:
        replace_file(job.cancel_mark, b"")
    submitted: dict[JobFolder, SubmissionFiles] = {}
    asked_as: dict[JobFolder, JobFolder] = {}
    troubles = {}
    for job in jobs:
        team = TeamFolder(job).jobs()
        asked_as |= dict.fromkeys(team, job)
        if own := {each: files for each in team if (files := _void_if_live(each))}:
            submitted |= own
        elif trouble := _end_process(job):
            troubles[job] = trouble
    live = {job: files.read() for job, files in submitted.items()}
    for job, files in submitted.items():
        live[job] = live[job].model_copy(update={"job_id": live[job].job_id or files.started_as()})
    left = kill(list(live.values()))
    for job, files in submitted.items():
        if live[job].name in left:
            troubles[asked_as[job]] = left[live[job].name]
            continue
        with locks.locked(job.submission_guard):
            if files.read().ending in (None, "killed"):
                files.update(ending="killed", detail=CANCELLED)
    return troubles


def _void_if_live(job: JobFolder) -> SubmissionFiles | None:
    with locks.locked(job.submission_guard):
        known, files = last_known(job), SubmissionFiles.latest(job)
        if not (known and files and known.may_be_live):
            return None
        files.void()
        return files


def _end_process(job: JobFolder) -> str | None:
    """That of a launch without a batch system."""
    if not (holder := guard.holder(job.guard)):
        return None
    if not (process := guard.process_here(holder)):
        return f"it is {holder}. Cancel it on that host."
    try:
        with suppress(ProcessLookupError):
            os.kill(process, signal.SIGTERM)
    except PermissionError:
        return f"it is {holder}, which belongs to another user."
    return None
