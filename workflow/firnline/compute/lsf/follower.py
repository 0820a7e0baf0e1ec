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

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.submission import Ending, Submission, SubmissionFiles
from firnline.compute.lsf.endings import Retry, after, describe_logs, more_memory, name_ending, tail
from firnline.compute.lsf.replies import Account, Row, read_history, read_report
from firnline.compute.lsf.sender import Answer, Order, Parcel, Sender, ask_of
from firnline.compute.lsf.site import Site
from firnline.core.locking import guard, locks

_HISTORY_TRIES = 5
_HISTORY_PATIENCE = 40  # In settle times: ten minutes by default.
_REMEMBERED = 600  # Seconds for which bjobs surely shows a job that has ended.
_NEVER_RAN = "is DONE for LSF, but never ran and left no manifest. Launch again."
_ROUTINE = re.compile(
    r" is (submitted) as LSF job | is (adopted): it is | is (?:PEND|RUN) \(LSF job "
)


def routine_kind(message: str) -> str | None:
    """For a message that only says that all goes well, a word that those like it share."""
    match = _ROUTINE.search(message)
    return (match[1] or match[2] or "state") if match else None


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
        self.site = site.overridden(job.request.lsf)
        self.verdict: Verdict | None = None
        self.live: Submission | None = None
        """The submission to ask LSF about."""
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
        elif step:
            if last and step.why:
                self._tell(f"(LSF job {last.lsf_id}) {step.why}; submitting it again")
            files = SubmissionFiles(self.job.folder, last.number + 1 if last else 1)
            order = Order(self.job, self.site, files, step)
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
        """Take in what `bsub` said to the parcel."""
        assert self.live
        files = self._files(self.live)
        changes = answer.changes(self.live, files)
        sent = self.live = self.live.model_copy(update=changes)
        with suppress(Busy), self._locked():  # Then the job is found by its name.
            files.update(**changes)
        if sent.ending == "refused":
            self.verdict = Verdict(self._failure(sent, f"was refused by bsub:\n{sent.detail}"))
        elif sent.ending:
            self.live = None
        elif sent.lsf_id:
            self.confirmed_at = time.monotonic()
            self._tell(f"is submitted as LSF job {sent.lsf_id}. Log: {files.log}")
        else:
            self._tell(f"waits, since bsub said: {sent.detail}")

    def observe(self, row: Row | None) -> None:
        """Take in LSF's answer about the live submission. None: it knows of no such job."""
        live = self.live
        assert live
        if row and not row.is_over:
            self._since.pop("missing", None)
            self.confirmed_at = time.monotonic()
            self._pending_at = self.confirmed_at if row.state in ("PEND", "PSUSP") else None
            if not self.is_involved or live.lsf_id is None:
                verb = "was submitted after all, as" if self.is_mine else "is adopted: it is"
                self._tell(f"{verb} LSF job {row.lsf_id} ({row.state})")
            elif row.state != live.state:
                self._tell(f"is {row.state} (LSF job {row.lsf_id})")
            self.is_involved = True
            if (row.lsf_id, row.state) != (live.lsf_id, live.state):
                with self._locked():
                    self.live = self._files(live).update(lsf_id=row.lsf_id, state=row.state)
        elif ended := self._ending(live, row):
            with self._locked():
                files = self._files(live)
                if (stored := files.read()).ending is None:
                    files.void()
                    cancelled = stored.cancelled and ended[0] != "done"
                    stored = files.update(
                        lsf_id=row.lsf_id if row else stored.lsf_id or files.started_as(),
                        ending="cancelled" if cancelled else ended[0],
                        detail=ended[1],
                    )
            if self.is_involved and stored.wish == ask_of(self.job, self.site):
                self._last_alike = stored
            if ended[0] == "unsent":
                self._sender.note_unsent(live)
            self.live = None

    def accept_if_proven(self, row: Row | None) -> None:
        """A manifest settles it, whatever LSF says or fails to say. A job may first finish."""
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
        if is_cancelled := self.job.folder.cancel_mark.exists():
            self.verdict = Verdict(f"{self.job.title} was cancelled. Launch again to continue it")
        return is_cancelled

    def _next_step(self, last: Submission) -> Retry | Verdict | None:
        request = self.job.request
        if last.wish != ask_of(self.job, self.site):
            if self._last_alike is None:
                return Retry()
            # Judge by our own last submission. Two launches that ask for different resources
            # would otherwise retry after each other for ever.
            last = self._last_alike
        if not self.is_involved and not (self._start and last.submitted >= self._start):
            more = more_memory(last, request, self.site) if last.ending == "memory" else None
            return Retry(more or last.mem_mb)
        if last.ending == "done":
            if self._files(last).void():
                return Verdict(self._failure(last, _NEVER_RAN))
            if self.job.manifest is None:
                return Verdict()
            os.listdir(self.job.manifest.parent)  # Makes NFS look again.
            if not self._waited("manifest", self._latency):
                return None
        step = after(last, self.job.progress(), request, self.site)
        return step if isinstance(step, Retry) else Verdict(self._failure(last, step))

    def _failure(self, last: Submission, cause: str) -> str:
        if last.ending == "refused":
            return f"{self.job.title} {cause}"
        logs = describe_logs(self._files(last))
        return f"{self.job.title} (LSF job {last.lsf_id}) {cause}\n{logs}"

    def _follow(self, submission: Submission, is_mine: bool) -> None:
        lsf_id = submission.lsf_id or self._files(submission).started_as()
        self.live = submission.model_copy(update={"lsf_id": lsf_id})
        self.is_mine, self._since, self._history_tries = is_mine, {}, 0
        self._pending_at = None

    def _ending(self, live: Submission, row: Row | None) -> tuple[Ending, str] | None:
        """For a job that LSF calls over, or does not know. None: too early to tell."""
        files = self._files(live)
        status, account = files.exit_status(), read_report(tail(files.report, 1 << 20))
        if status == 0 or (row and row.state == "DONE" and status is None):
            return name_ending(0, None)
        lsf_id = row.lsf_id if row else live.lsf_id or files.started_as()
        is_traceless = row is None and status is None and account is None
        if is_traceless:
            # A new job can take a while to show in bjobs, and a running one holds its guard.
            if not self._waited("missing", self.site.settle_time):
                return None
            if lsf_id is None:
                return ("unsent", live.detail) if files.void() else None
            if files.started_as() and guard.holder(self.job.folder.guard):
                return None
        explained = account and (account.reason or (account.status or 128) < 128)
        if lsf_id and not explained:
            reply = self._sender.client.history(lsf_id)
            history = read_history(reply, lsf_id, live.name)
            is_answer = history.is_over if history else "No matching job" in reply.err + reply.out
            self._history_tries += 1
            if not is_answer and reply.status != 127 and self._history_tries < _HISTORY_TRIES:
                return None
            # A job that has started and holds no guard is known to have ended.
            is_unseen = is_traceless and not (self.job.manifest and files.started_as())
            may_be_live = is_unseen and not is_answer and (history or reply.is_outage)
            patience = _HISTORY_PATIENCE * self.site.settle_time
            if may_be_live and not self._waited("missing", patience):
                return None
            account = history if history and history.is_over else account
            was_pending = self._pending_at and time.monotonic() - self._pending_at < _REMEMBERED
            if is_traceless and was_pending and not history and not files.started_as():
                return "killed", "it left the queue without starting, as after bkill -b"
        account = account or Account()
        return name_ending(account.status if status is None else status, account.reason)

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
