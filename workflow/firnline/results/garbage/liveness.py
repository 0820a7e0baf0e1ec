"""Which keys a job may still write to. In doubt, a job is live."""

from collections.abc import Iterable

from firnline.compute.batch.killing import ended
from firnline.compute.batch.submission import Submission, SubmissionFiles, last_known
from firnline.compute.batch.systems import system_named
from firnline.core.locking import guard
from firnline.core.records.layout import KeyFolder


def live_jobs(folders: Iterable[KeyFolder]) -> dict[KeyFolder, str]:
    """Each key that has one, with a few words about it."""
    live: dict[KeyFolder, str] = {}
    queued: list[tuple[KeyFolder, Submission]] = []
    for folder in folders:
        for job in folder.jobs():
            known, files = last_known(job), SubmissionFiles.latest(job)
            if who := guard.holder(job.guard):
                live[folder] = f"a job is running: {who}"
            elif known and files and known.may_be_live:
                queued.append((folder, files.read().model_copy(update={"job_id": known.job_id})))
    over = ended([submission for _, submission in queued])
    for folder, submission in queued:
        if submission.name not in over:
            system = system_named(submission.system)
            job_name = submission.job_id or submission.name
            live.setdefault(folder, f"{system.name} job {job_name} may be pending or running")
    return live
