"""Which keys a job may still write to. In doubt, a job is live."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from firnline.errors import FirnlineError
from firnline.records import guard
from firnline.records.layout import KeyFolder
from firnline.records.submission import Submission, SubmissionFiles, last_known

# A job this old that bjobs does not know has ended. A newer one may not show yet.
_SETTLED = timedelta(minutes=10)
_BJOBS_SECONDS = 30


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
                queued.append((folder, files.read().model_copy(update={"lsf_id": known.lsf_id})))
    ended = _ended([submission for _, submission in queued])
    for folder, submission in queued:
        if submission.name not in ended:
            job_name = submission.lsf_id or submission.name
            live.setdefault(folder, f"LSF job {job_name} may be pending or running")
    return live


def _ended(submissions: list[Submission]) -> set[str]:
    """The names of those that LSF says are over, as after `bkill` with no launch following."""
    if not submissions:
        return set()
    from snakemake_executor_plugin_firnline_lsf.client import Client
    from snakemake_executor_plugin_firnline_lsf.replies import read_listing

    # Only an id finds another user's job, and only the whole list finds one without an id.
    by_id = [submission for submission in submissions if submission.lsf_id]
    by_name = [submission for submission in submissions if not submission.lsf_id]
    try:
        client = Client(_BJOBS_SECONDS)
    except FirnlineError:
        return set()
    ended = set()
    for group in filter(None, (by_id, by_name)):
        ids = [submission.lsf_id for submission in group if submission.lsf_id]
        listing = read_listing(client.list_jobs(ids), ids)
        for submission in group:
            if listing and submission.lsf_id not in listing.unanswered:
                row = listing.rows.get(submission.name)
                age = datetime.now(UTC) - datetime.fromisoformat(submission.submitted)
                if row.is_over if row else age > _SETTLED:
                    ended.add(submission.name)
    return ended
