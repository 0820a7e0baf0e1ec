"""Following the several jobs of one run, which to Snakemake are one job.

Each has a follower, which retries it as any other. This decides how many may be in the queue, and
whether the end of one is the end of the run.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from firnline.compute.batch.endings import Retry
from firnline.compute.batch.follower import Busy, Follower, Verdict
from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.sender import ask_of
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.batch.systems import system_named
from firnline.compute.batch.team import TeamFolder
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from firnline.core.records.layout import MAIN, JobFolder


def is_team(job: BatchJob) -> bool:
    """An earlier launch may have asked for more jobs than this one does."""
    if job.request.jobs > 1:
        return True
    return job.folder.path.name == MAIN and any(map(_is_open, TeamFolder(job.folder).jobs()[1:]))


def _is_open(folder: JobFolder) -> bool:
    try:
        files = SubmissionFiles.latest(folder)
        return bool(files and files.read().ending is None)
    except (OSError, FirnlineError):  # Its follower will report that.
        return True


class Team:
    def __init__(self, job: BatchJob, say: Callable[[str], None], *arguments: Any) -> None:
        """The last `arguments` are those of a `Follower`, after its job."""
        self.folder = TeamFolder(job.folder)
        self.verdict: Verdict | None = None
        self._job, self._say = job, say
        # Those to be adopted come first, so that they count before another is submitted.
        folders = sorted(self.folder.jobs(job.request.jobs), key=_is_open, reverse=True)
        self.followers = [_Teammate(self, self._job_in(each), *arguments) for each in folders]
        self._withdrawn: set[str] = set()
        self._was_killed = False
        self._last_failure: str | None = None

    def _job_in(self, folder: JobFolder) -> BatchJob:
        job = self._job
        title = job.title if folder == job.folder else f"{job.title} {folder.path.name}"
        return replace(job, title=title, folder=folder, leader=job.folder)

    def hear(self, follower: "_Teammate", failure: str | None) -> None:
        """Take in the verdict on one of the jobs."""
        self._last_failure, is_final, news = failure, failure is None, failure
        with suppress(OSError, FirnlineError):  # That may be what its failure is about.
            if failure and (files := SubmissionFiles.latest(follower.job.folder)):
                last = files.read()
                is_final = self._job.folder.cancel_mark.exists() or self._dooms_all(last)
                if last.ending == "killed":
                    self._was_killed, news = True, f"{last.job_id} was killed ({last.detail})"
        if is_final:
            self.verdict = self.verdict or Verdict(failure)
        elif any(each.live for each in self._left()):
            self._say(f"{self._job.title} goes on without one of its jobs: {news}")

    def _dooms_all(self, last: Submission) -> bool:
        """Whether the others would only end in the same way."""
        if last.ending == "failed":  # One that never led may have had a faulty host.
            return any(each.job_name == last.name for each in self._job.folder.attempts())
        return last.ending in ("memory", "walltime")

    def has_room(self, follower: "_Teammate") -> bool:
        """Whether this one may be submitted now."""
        others = [each for each in self._left() if each is not follower]
        if self.verdict or any(map(self._excludes_others, others)):
            return False
        # A job that was killed by hand is not replaced, and one that was cut short comes first.
        if follower.is_spare and (self._was_killed or any(each.is_between for each in others)):
            return False
        return len(self._counted()) < self._wanted()

    def _excludes_others(self, follower: "_Teammate") -> bool:
        if not (live := follower.live):
            return False
        attempt = next(reversed(self._job.folder.attempts()), None)
        if attempt and attempt.job_name == live.name and 0 < (attempt.exit or 0) < 128:
            return True  # It has failed as the leader, and its verdict is on the way.
        # Nobody can join the job of an earlier launch without `jobs`.
        is_earlier = live.wish != ask_of(follower.system, follower.job, follower.site)
        return is_earlier and len(self.folder.jobs()) == 1

    def settle(self) -> list[Submission]:
        """Come to a verdict if it is time. Returns the submissions that are to be killed."""
        if not self.verdict and all(each.is_spare for each in self._left()):
            is_over = self._was_killed or not self._left()
            self.verdict = Verdict(self._last_failure) if is_over else None
        dismissed = self.folder.roster().dismissed
        surplus = len(self._counted()) - self._wanted()
        has_failed = bool(self.verdict and self.verdict.failure)
        withdrawn = []
        for each in reversed(self.followers):
            if not (live := each.live) or live.name in self._withdrawn:
                continue
            is_surplus = surplus > 0 and not each.is_wanted_elsewhere
            is_unwanted = self.verdict or live.name in dismissed or is_surplus
            # One that runs leaves by itself, unless the run has failed without its leader knowing.
            with suppress(Busy):
                if has_failed or (is_unwanted and each.stays_pending()):
                    each.withdraw()
                    surplus -= live.name not in dismissed
                    self._withdrawn.add(live.name)
                    withdrawn.append(live)
        return withdrawn

    def _left(self) -> list["_Teammate"]:
        return [each for each in self.followers if not each.verdict]

    def _counted(self) -> list["_Teammate"]:
        """Those that work for the run, or will."""
        ending = {*self.folder.roster().dismissed, *self._withdrawn}
        return [f for f in self._left() if f.order or (f.live and f.live.name not in ending)]

    def _wanted(self) -> int:
        most = self._job.request.jobs
        return min(most, self.folder.roster().needed or most)


class _Teammate(Follower):
    def __init__(self, team: Team, job: BatchJob, *arguments: Any) -> None:
        super().__init__(job, *arguments)
        self._team = team
        self.is_spare = False
        """Whether it is held back, since the run has no room for it."""
        self._has_withdrawn = False

    @property
    def is_between(self) -> bool:
        """Whether what follows its last submission is still to be decided."""
        return not (self.live or self.order or self.is_spare)

    @property
    def is_wanted_elsewhere(self) -> bool:
        """Whether another launch has replaced what this one withdrew. It would do so for ever."""
        return self._has_withdrawn and not self.is_mine

    def withdraw(self) -> None:
        super().withdraw()
        self._has_withdrawn = True

    def stays_pending(self) -> bool:
        """The list may be out of date. So keep it from starting, unless it has, and is requeued."""
        assert self.live
        if self.live.state not in (None, *system_named(self.live.system).waiting_states):
            return False
        if self._files(self.live).void() or self.has_exited():
            return True
        # One that was requeued after its host failed has left no exit record. It looks like one
        # that has just started, which does not matter once the run is over.
        is_leading = self._holds_guard(self.live.job_id)
        return bool(self._team.verdict and self.live.state) and not is_leading

    def _next_step(self, last: Submission) -> Retry | Verdict | None:
        if last.name in self._team.folder.roster().dismissed:
            return Retry(last.mem_mb)
        return super()._next_step(last)

    def _may_submit(self) -> bool:
        self.is_spare = not self._team.has_room(self)
        return not self.is_spare

    def _follow(self, submission: Submission, is_mine: bool) -> None:
        self.is_spare = False
        super()._follow(submission, is_mine)

    def _holds_guard(self, job_id: str | None) -> bool:
        return (guard.holder(self._team.folder.main.guard) or "").endswith(f" job {job_id})")
