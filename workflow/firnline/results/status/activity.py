"""What a key's jobs are doing, as the disk tells it. The batch system is not asked."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from firnline.compute.batch.cancelling import CANCELLED
from firnline.compute.batch.submission import SubmissionFiles, last_known
from firnline.compute.batch.team import TeamFolder
from firnline.core.locking import guard
from firnline.core.records.layout import MAIN, JobFolder, KeyFolder, committed
from firnline.planning.claims import live_claims
from firnline.planning.stored import stored_result

State = Literal["running", "pending", "failed", "stopped", "waiting", "not launched", "finished"]
_MOST_TELLING_FIRST: tuple[State, ...] = ("running", "pending", "failed", "stopped")
_FAILURES = ("failed", "refused", "memory", "walltime")


@dataclass(frozen=True)
class Activity:
    state: State = "stopped"
    job_id: str | None = None
    job_state: str | None = None
    log: Path | None = None
    cause: str | None = None
    since: str = ""
    """When its latest attempt ended or, failing that, began or was submitted."""
    is_proven: bool = True
    """False for a job that is live only by the batch system's last recorded word."""
    is_cancelled: bool = False
    system: str | None = None

    @property
    def is_live(self) -> bool:
        return self.state in ("running", "pending")

    def awaits(self, claimed: str | None) -> bool:
        """Whether the launch that began at that time has yet to start this job."""
        return bool(claimed and claimed > self.since) and not self.is_cancelled


def claimed_keys(results: Path) -> dict[str, str]:
    """For each key that a live launch wants, when the latest such launch began."""
    claims = sorted((claim for claim, _ in live_claims(results)), key=lambda claim: claim.start)
    return {key: claim.start for claim in claims for key in claim.keys}


def is_due(folder: KeyFolder, claimed: dict[str, str] | None = None) -> bool:
    """Whether its job is at work or in a queue, or a live launch is yet to start it."""
    if not folder.plan_file.exists():
        return False
    finished = stored_result(folder).finished
    if (activity := activity_of(folder, finished)).is_live:
        return True
    claimed = claimed_keys(folder.results) if claimed is None else claimed
    return not finished and activity.awaits(claimed.get(folder.relative))


def activity_of(folder: KeyFolder, finished: bool) -> Activity:
    """That of the job which tells the most: a large dataset has several."""
    team = TeamFolder(folder.job())
    jobs = [
        job
        for job in folder.jobs()
        if job.path.name == MAIN or not committed(folder.manifest(job.path.name)).exists()
    ]
    if len(jobs) > 1 and len(team.jobs()) > 1:
        found = _team_activities(team, finished)
    else:
        found = [_job_activity(job, job, finished) for job in jobs]
    most = min(found, key=lambda each: _MOST_TELLING_FIRST.index(each.state), default=Activity())
    if finished or most.is_live or not folder.job().cancel_mark.exists():
        return most
    return replace(most, state="stopped", cause=CANCELLED, is_cancelled=True)


def _team_activities(team: TeamFolder, finished: bool) -> list[Activity]:
    """That of the job which led last, and those of the others that the run may yet go on in."""
    latest = {job: files.read() for job in team.jobs() if (files := SubmissionFiles.latest(job))}
    led = [attempt.job_name for attempt in team.main.attempts()[-1:]]
    leader = max(
        latest, key=lambda job: (latest[job].name in led, latest[job].submitted), default=team.main
    )
    dismissed = team.roster().dismissed
    found = [_job_activity(team.main, leader, finished)]
    for job, submission in latest.items():
        known = last_known(job)
        if known and known.is_in_queue and submission.name not in dismissed and not finished:
            state: State = "running" if known.is_running else "pending"
            its = Activity(state, known.job_id, known.state, known.log, system=known.system)
            found.append(replace(its, since=submission.submitted, is_proven=False))
    return found


def _job_activity(job: JobFolder, submitted: JobFolder, finished: bool) -> Activity:
    """`submitted` holds the submissions. It is another folder if a peer of `job` led."""
    attempt = next(reversed(job.attempts()), None)
    known, files = last_known(submitted), SubmissionFiles.latest(submitted)
    submission = files.read() if files else None
    log = job.path.parents[1] / attempt.log if attempt else None
    since = (attempt.end or attempt.start) if attempt else ""
    cause = attempt.cause if attempt else None
    failed = bool(attempt and attempt.exit and attempt.exit < 128)
    is_guarded = bool(guard.holder(job.guard))
    is_queued = bool(known and known.is_in_queue and not finished)
    is_its_attempt = bool(known and attempt and attempt.job_name == known.name)
    is_submitted = submission and (is_its_attempt or is_queued or submission.submitted > since)
    if not (known and submission and is_submitted):
        state: State = "running" if is_guarded else "failed" if failed else "stopped"
        return Activity(state, log=log, cause=None if is_guarded else cause, since=since)
    if not is_its_attempt:
        cause, failed, since = None, False, submission.submitted
    if is_guarded or is_queued:
        cause = None
        state = "running" if is_guarded or known.is_running else "pending"
    else:
        state = "failed" if failed or known.ending in _FAILURES else "stopped"
        cause = cause if failed else submission.detail or cause
    return Activity(
        state,
        known.job_id,
        known.state,
        known.log,
        cause,
        since,
        is_guarded or not is_queued,
        system=known.system,
    )
