"""One job, from the first look at its folder to success or failure.

Launches know of each other only through that folder. Each accepts a finished result, adopts a live
submission, or makes the next one, whose record only one of them can create.
"""

import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from firnline.compute.batch.answers import Account, Row
from firnline.compute.batch.client import Client
from firnline.compute.batch.endings import (
    Retry,
    after,
    describe_logs,
    more_memory,
    name_ending,
    tail,
)
from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.sender import Answer, Order, Parcel, Sender, ask_of
from firnline.compute.batch.site import Site
from firnline.compute.batch.submission import Ending, Submission, SubmissionFiles
from firnline.compute.batch.systems import system_named
from firnline.core.locking import guard, locks

_HISTORY_TRIES = 5
_HISTORY_PATIENCE = 40  # In settle times: ten minutes by default.
_ROUTINE = re.compile(
    r" is (submitted) as \w+ job | is (adopted): it is | is (?:PEND|RUN) \(\w+ job "
)


def routine_kind(message: str) -> str | None:
    """For a message that only says that all goes well, a word that those like it share."""
    match = _ROUTINE.search(message)
    return (match[1] or match[2] or "state") if match else None


def _job(submission: Submission) -> str:
    return f"{system_named(submission.system).name} job {submission.job_id or submission.name}"


class Busy(Exception):
    """Another launch is at this job's records."""


@dataclass(frozen=True)
class Verdict:
    failure: str | None = None


class Follower:
    def __init__(
        self,
        job: BatchJob,
        site: Site,
        sender: Sender,
        latency: float,
        say: Callable[[str], None],
        start: str | None = None,
    ) -> None:
        """`start` is when the launch began, if that was under an earlier controller."""
        self.job = job
        self.system = sender.client.system
        self.site = site.overridden(job.request.overrides(self.system.profile))
        self.verdict: Verdict | None = None
        self.live: Submission | None = None
        """The submission to ask about. It may be with another batch system."""
        self.order: Order | None = None
        """The submission that is due."""
        self.kind: tuple[str, ...] = ()
        """That of its latest order."""
        self.is_mine = False
        self.confirmed_at = 0.0
        self._sender, self._latency, self._say = sender, latency, say
        # What had ended before this launch came is history, not this launch's failure.
        self.is_involved = False
        self._start = start
        self._pending_at: float | None = None
        # The last submission seen that asked for the same resources as this launch does.
        self._last_alike: Submission | None = None
        self._since: dict[str, float] = {}
        self._history_tries = 0

    def advance(self) -> None:
        """With no live submission: accept, adopt, fail, or say which submission is due."""
        if self.job.is_proven():
            self.verdict = Verdict()
            return
        files = SubmissionFiles.latest(self.job.folder)
        last = files.read() if files else None
        if last and last.ending is None:
            self._follow(last, is_mine=False)
            return
        if self._is_cancelled():
            return
        step = self._next_step(last) if last else Retry()
        if isinstance(step, Verdict):
            self.verdict = step
        elif step and self._may_submit():
            if last and step.why:
                self._tell(f"({_job(last)}) {step.why}; submitting it again")
            files = SubmissionFiles(self.job.folder, last.number + 1 if last else 1)
            order = Order(self.system, self.job, self.site, files, step)
            self.order, self.kind = order, order.kind

    def join(self, parcel: Parcel) -> None:
        """Record the order in `parcel`. It is then live, unless another launch was first."""
        order, self.order = self.order, None
        assert order
        with self._locked():
            if not self._is_cancelled() and (recorded := parcel.add(order)):
                self.is_involved = True
                self._follow(recorded, is_mine=True)

    def hear(self, answer: Answer) -> None:
        """Take in the answer to the parcel."""
        assert self.live
        files = self._files(self.live)
        changes = answer.changes(self.live, files)
        sent = self.live = self.live.model_copy(update=changes)
        with suppress(Busy), self._locked():  # Then the job is found by its name.
            files.update(**changes)
        if sent.ending == "refused":
            cause = f"was refused by {self.system.commands.submit}:\n{sent.detail}"
            self.verdict = Verdict(self._failure(sent, cause))
        elif sent.ending:
            self.live = None
        elif sent.job_id:
            self.confirmed_at = time.monotonic()
            self._pending_at = self.confirmed_at if self.system.lists_at_once else None
            self._tell(f"is submitted as {_job(sent)}. Log: {files.log}")
        else:
            self._tell(f"waits, since {self.system.commands.submit} said: {sent.detail}")

    def observe(self, row: Row | None, client: Client) -> None:
        """Take in what `client` lists for the live submission. None: it knows of no such job."""
        live = self.live
        assert live
        if row and not row.is_over:
            self._since.pop("missing", None)
            self.confirmed_at = time.monotonic()
            is_waiting = row.state in client.system.waiting_states
            self._pending_at = self.confirmed_at if is_waiting else None
            if not self.is_involved or live.job_id is None:
                verb = "was submitted after all, as" if self.is_mine else "is adopted: it is"
                self._tell(f"{verb} {client.system.name} job {row.job_id} ({row.state})")
            elif row.state != live.state:
                self._tell(f"is {row.state} ({client.system.name} job {row.job_id})")
            self.is_involved = True
            if (row.job_id, row.state) != (live.job_id, live.state):
                with self._locked():
                    self.live = self._files(live).update(job_id=row.job_id, state=row.state)
        elif ended := self._ending(live, row, client):
            self._close(live, row, *ended)

    def observe_from_disk(self) -> None:
        """For a submission to another batch system, whose commands this machine lacks."""
        live = self.live
        assert live
        files, system = self._files(live), system_named(live.system)
        if files.void():
            self._tell(f"({_job(live)}) had not started, and is withdrawn")
            self._close(live, None, "unsent", "withdrawn by a launch under another profile")
            return
        if not self.is_involved:
            self._tell(
                f"is adopted: it is {_job(live)}, which cannot be listed from here. If it is "
                f"gone without a trace, `echo 137 > {files.exit}` submits it again"
            )
        self.is_involved = True
        status = files.exit_status()
        has_begun = any(each.job_name == live.name for each in self.job.shared.attempts())
        if status is None and (not has_begun or self._holds_guard(live.job_id)):
            self._since.pop("missing", None)
        elif self._waited("missing", self.site.settle_time):  # For the exit record and the report.
            account = system.read_report(tail(files.report, 1 << 20)) or Account()
            self._close(live, None, *name_ending(system, status, account.reason))

    def _close(self, live: Submission, row: Row | None, ending: Ending, detail: str) -> None:
        with self._locked():
            files = self._files(live)
            if (stored := files.read()).ending is None:
                files.void()
                stored = files.update(
                    job_id=row.job_id if row else stored.job_id or files.started_as(),
                    ending="cancelled" if stored.cancelled and ending != "done" else ending,
                    detail=detail,
                )
        if self.is_involved and stored.wish == ask_of(self.system, self.job, self.site):
            self._last_alike = stored
        if ending == "unsent":
            self._sender.note_unsent(live)
        self.live = None

    def accept_if_proven(self, row: Row | None) -> None:
        """A manifest settles it, whatever the list says or fails to say. A job may first finish."""
        if self.job.is_proven() and (not row or row.state != "RUN" or self._waited("exit", 0)):
            self.verdict = Verdict()

    def has_exited(self) -> bool:
        """By the job's own record."""
        return self.live is not None and os.path.exists(self._files(self.live).exit)

    def withdraw(self) -> None:
        """Mark the live submission as cancelled, and keep it from starting."""
        assert self.live
        files = self._files(self.live)
        never_starts = files.void()
        with self._locked():
            if files.read().ending is None:
                files.update(cancelled=True, ending="cancelled" if never_starts else None)

    def _is_cancelled(self) -> bool:
        """Then that is the verdict."""
        if is_cancelled := self.job.shared.cancel_mark.exists():
            self.verdict = Verdict(f"{self.job.title} was cancelled. Launch again to continue it")
        return is_cancelled

    def _may_submit(self) -> bool:
        """One of a run's several jobs may have to stay behind."""
        return True

    def _holds_guard(self, job_id: str | None) -> bool:
        return bool(guard.holder(self.job.folder.guard))

    def _next_step(self, last: Submission) -> Retry | Verdict | None:
        request = self.job.request
        if last.wish != ask_of(self.system, self.job, self.site):
            if self._last_alike is None:
                return Retry()
            # Judge by our own last submission. Two launches that ask for different resources
            # would otherwise retry after each other for ever.
            last = self._last_alike
        if not self.is_involved and not (self._start and last.submitted >= self._start):
            more = more_memory(last, request, self.site) if last.ending == "memory" else None
            raised, cap = more or last.mem_mb, self.site.max_mem
            if raised and cap and raised > cap:  # The user has lowered it, as after a refusal.
                raised = cap if cap > (request.mem_mb or 0) else None
            return Retry(raised)
        if last.ending == "done":
            if self._files(last).void():
                cause = f"is DONE for {self.system.name}, but never ran and left no manifest."
                return Verdict(self._failure(last, f"{cause} Launch again."))
            if self.job.manifest is None:
                return Verdict()
            os.listdir(self.job.manifest.parent)  # Makes NFS look again.
            if not self._waited("manifest", self._latency):
                return None
        step = after(self.system, last, self.job.progress(), request, self.site)
        return step if isinstance(step, Retry) else Verdict(self._failure(last, step))

    def _failure(self, last: Submission, cause: str) -> str:
        if last.ending == "refused":
            if last.mem_mb:
                cause += (
                    f"\nIt asked for {last.mem_mb} MB after a kill for memory. If that is too "
                    "much here, set `max_mem` in the site's settings."
                )
            return f"{self.job.title} {cause}"
        logs = describe_logs(self._files(last))
        return f"{self.job.title} ({_job(last)}) {cause}\n{logs}"

    def _follow(self, submission: Submission, is_mine: bool) -> None:
        job_id = submission.job_id or self._files(submission).started_as()
        self.live = submission.model_copy(update={"job_id": job_id})
        self.is_mine, self._since, self._history_tries = is_mine, {}, 0
        self._pending_at = None

    def _ending(
        self, live: Submission, row: Row | None, client: Client
    ) -> tuple[Ending, str] | None:
        """For a job that is listed as over, or not at all. None: too early to tell."""
        files, system = self._files(live), client.system
        status = files.exit_status()
        if row and row.state == "DONE" and not status:
            return name_ending(system, 0, None)
        account = system.read_report(tail(files.report, 1 << 20))
        if row and row.account and (row.account.reason or not account):
            account = row.account
        # A program may answer the signal that ends it with 0, so the reason counts even then.
        if status == 0:
            return name_ending(system, 0, account.reason if account else None)
        job_id = row.job_id if row else live.job_id or files.started_as()
        is_traceless = row is None and status is None and account is None
        # A new job can take a while to show in the list, even one that a signal has ended and that
        # is requeued.
        may_yet_show = row is None and (status is None or status > 128)
        if may_yet_show and not self._waited("missing", self.site.settle_time):
            return None
        if is_traceless:
            if job_id is None:
                return ("unsent", live.detail) if files.void() else None
            if files.started_as() and self._holds_guard(job_id):
                return None
        explained = account and (account.reason or (account.status or 128) < 128)
        if job_id and not explained:
            history = client.history(job_id, live.name)
            self._history_tries += 1
            if not history.is_final and self._history_tries < _HISTORY_TRIES:
                return None
            # A job that has started and holds no guard is known to have ended.
            is_unseen = is_traceless and not (self.job.manifest and files.started_as())
            past = history.account
            may_be_live = is_unseen and not history.is_final and (past or history.is_outage)
            patience = _HISTORY_PATIENCE * self.site.settle_time
            if may_be_live and not self._waited("missing", patience):
                return None
            account = past if past and past.is_over else account
            was_pending = (
                self._pending_at and time.monotonic() - self._pending_at < system.pending_lasts
            )
            if is_traceless and was_pending and not past and not files.started_as():
                return "killed", "it left the queue without starting, as after a kill by hand"
        account = account or Account()
        return name_ending(system, account.status if status is None else status, account.reason)

    def _waited(self, what: str, seconds: float) -> bool:
        """Whether this was first asked at least so long ago. Never the first time."""
        if what not in self._since:
            self._since[what] = time.monotonic()
            return False
        return time.monotonic() - self._since[what] >= seconds

    def _files(self, submission: Submission) -> SubmissionFiles:
        return SubmissionFiles(self.job.folder, submission.number)

    def _tell(self, message: str) -> None:
        self._say(f"{self.job.title} {message}")

    @contextmanager
    def _locked(self) -> Iterator[None]:
        def give_way() -> None:
            raise Busy

        with locks.locked(self.job.folder.submission_guard, give_way):
            yield
