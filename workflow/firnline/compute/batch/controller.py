"""The loop that submits jobs and follows them all, with one listing per poll."""

import re
import shlex
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from firnline.compute.batch.answers import Listing, NoAnswer
from firnline.compute.batch.client import Client
from firnline.compute.batch.follower import Busy, Follower, Verdict
from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.killing import kill
from firnline.compute.batch.sender import Sender
from firnline.compute.batch.site import Site
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.batch.systems import system_named
from firnline.compute.batch.team_follower import Team, is_team
from firnline.compute.batch.waits import Waits
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import JobFolder

Report = Callable[[str | None], None]
"""Called once per job, with the cause of its failure or None."""

_SHORTEST_PAUSE = 1.0
_LEAST_PAUSE = 0.1
_GATHER_SECONDS = 0.3  # Jobs that come closer together than this are sent together.
_DISK_ERRORS = 5
_ID_LIFETIME = 600  # Seconds for which an id is surely not reused.


class Controller:
    def __init__(
        self,
        client: Client,
        site: Site,
        *,
        campaign: Path,
        longest_pause: float,
        latency: float,
        say: Callable[[str], None],
        start: str | None = None,
    ) -> None:
        self._client, self._site, self._latency, self._say = client, site, latency, say
        self._sender = Sender(client, campaign, say)
        self._queues = {client.system.profile: _Queue(client, say)}
        self._start, self._seen = start, set[JobFolder]()
        self._longest_pause = max(longest_pause, _LEAST_PAUSE)
        self._inbox: deque[tuple[BatchJob, Report]] = deque()
        self._open: dict[Follower, Report] = {}
        self._teams: dict[Team, Report] = {}
        self._has_team_news = False
        self._due: deque[Follower] = deque()
        self._refilled: set[tuple[str, ...]] = set()
        self._last_added = 0.0
        self._is_out = False
        self._in_doubt: Follower | None = None
        self._disk_errors: Counter[Follower] = Counter()
        self._wake = threading.Event()
        self._stopping = False
        self._last_news = time.monotonic()

    def add(self, jobs: Iterable[tuple[BatchJob, Report]]) -> None:
        self._inbox.extend(list(jobs))
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        for queue in list(self._queues.values()):
            queue.client.hurry()
        self._wake.set()

    def run(self) -> None:
        polled = time.monotonic()
        while True:
            self._wake.clear()
            if self._stopping:
                return
            while self._inbox:
                self._take(*self._inbox.popleft())
            if self._has_team_news and not self._due:
                self._settle_teams()
            group = [] if self._due else self._next_group()
            pause = self._longest_pause if self._due or group else self._pause(polled)
            remaining = polled + pause - time.monotonic()
            gathering = self._last_added + _GATHER_SECONDS - time.monotonic()
            if remaining <= 0:
                self._poll()
                polled, self._is_out, self._has_team_news = time.monotonic(), False, True
                waiting = (each for each in self._open if not (each.live or each.order))
                self._due = deque(dict.fromkeys([*self._due, *waiting]))
            elif self._due:
                self._advance(self._due.popleft())
            elif group and gathering <= 0:
                self._send(group)
            else:
                self._wake.wait(min(remaining, gathering) if group else remaining)

    def _take(self, job: BatchJob, report: Report) -> None:
        # A job that comes a second time is one of Snakemake's `--retries`.
        start = None if job.folder in self._seen else self._start
        self._seen.add(job.folder)
        arguments = (self._site, self._sender, self._latency, self._say, start)
        reports: dict[Follower, Report]
        if is_team(job):
            self._teams[team := Team(job, self._say, *arguments)] = report
            reports = {each: partial(team.hear, each) for each in team.followers}
        else:
            reports = {Follower(job, *arguments): report}
        self._open |= reports
        self._due.extend(reports)
        self._last_added = time.monotonic()

    def _settle_teams(self) -> None:
        self._has_team_news = False
        unwanted = []
        for team in self._teams:
            with suppress(OSError, FirnlineError):  # Its followers meet the same, and report it.
                unwanted += team.settle()
        left = kill(unwanted)
        for each in unwanted:
            if each.name in left:
                self._say(f"The job {each.job_id} is not needed, but stays: {left[each.name]}")
        for team in list(self._teams):
            if team.verdict:
                for follower in team.followers:
                    self._open.pop(follower, None)
                self._teams.pop(team)(team.verdict.failure)

    def _pause(self, polled: float) -> float:
        """Short after a submission, when mistakes show; longer the longer jobs have lasted."""
        return min(self._longest_pause, max(_SHORTEST_PAUSE, (polled - self._last_news) / 5))

    def _advance(self, follower: Follower) -> None:
        with self._handling(follower):
            follower.advance()
        if follower.live:
            self._last_news = time.monotonic()

    def _next_group(self) -> list[Follower]:
        """Like jobs that are due to be submitted."""
        # After a submission without a clear answer, more of them would only wait or fail as well.
        doubted = self._in_doubt.live if self._in_doubt in self._open and self._in_doubt else None
        if self._is_out or (doubted and doubted.job_id is None):
            return []
        groups: dict[tuple[tuple[str, ...], int], list[Follower]] = {}
        pending: Counter[tuple[str, ...]] = Counter()
        for each in self._open:
            if each.order:
                groups.setdefault((each.kind, each.order.files.number), []).append(each)
            elif each.live and each.is_mine and each.live.state == "PEND":
                pending[each.kind] += 1
        for (kind, _), group in groups.items():
            assert group[0].order
            # At the job limit, jobs become ready one by one. While others of their kind still
            # pend, they can wait at no cost and be sent together as one array.
            wanted = min(pending[kind], self._sender.array_capacity(group[0].order))
            may_wait = kind in self._refilled and not any(each.is_involved for each in group)
            if not may_wait or len(group) >= wanted:
                return group
        return []

    def _send(self, group: list[Follower]) -> None:
        if not self._sender.learn_site():
            self._is_out = True
            return
        orders = [each.order for each in group if each.order]
        orders = orders[: self._sender.array_capacity(orders[0])]
        parcel = None
        with self._handling(group[0]):
            self._is_out = True  # Until the next poll, unless the array's folder can be made.
            parcel, self._is_out = self._sender.parcel(orders), False
        if parcel is None:
            return
        for follower in group[: len(orders)]:
            with self._handling(follower):
                follower.join(parcel)
        joined = [follower for follower in group if follower.live]
        if not joined or self._stopping:
            return
        answer = self._sender.send(parcel)
        self._last_news = time.monotonic()
        for follower in joined:
            with self._handling(follower):
                follower.hear(answer)
        if not (answer.job_id or answer.ending):
            self._in_doubt = joined[0]
            for follower in filter(self._open.__contains__, joined):
                self._open[follower] = self._open.pop(follower)  # Others get the next turn.

    def _poll(self) -> None:
        for follower in [each for each in self._open if each.order]:
            with self._handling(follower):
                follower.accept_if_proven(None)
        by_system: dict[str, dict[Follower, Submission]] = {}
        for follower in self._open:
            if follower.live:
                by_system.setdefault(follower.live.system, {})[follower] = follower.live
        for profile, followed in by_system.items():
            if profile not in self._queues:
                with suppress(FirnlineError):
                    client = system_named(profile).client(self._site.command_timeout)
                    self._queues[profile] = _Queue(client, self._say)
            if profile in self._queues:
                self._observe(self._queues[profile], followed)
                continue
            for follower in followed:
                with self._handling(follower):
                    follower.observe_from_disk()
                    follower.accept_if_proven(None)

    def _observe(self, queue: "_Queue", followed: dict[Follower, Submission]) -> None:
        # Only a list of all the user's jobs finds one by name; only ids find another user's.
        known = [live for live in followed.values() if live.job_id]
        queue.listed_all = len(known) < len(followed) and not (known and queue.listed_all)
        listing = queue.list([] if queue.listed_all else known, is_quiet=lambda: self._stopping)
        for follower, live in followed.items():
            if self._stopping:
                return
            with self._handling(follower):
                row = listing.find(live.name) if listing else None
                was_asked = queue.listed_all == (live.job_id is None)
                if row or (listing and was_asked and not listing.is_silent_on(live.job_id)):
                    follower.observe(row, queue.client)
                follower.accept_if_proven(row)
        if listing:
            still = [(f, f.live) for f in followed if f in self._open and f.live]
            queue.waits.explain(
                (f.job.title, f.kind[1:] or (f.job.family,), live) for f, live in still
            )
            queue.waits.note_reasons(
                (f.kind or (f.job.family,), live, SubmissionFiles(f.job.folder, live.number))
                for f, live in still
            )

    @contextmanager
    def _handling(self, follower: Follower) -> Iterator[None]:
        """One job's trouble is that job's alone."""
        try:
            yield
            self._disk_errors.pop(follower, None)
        except Busy:
            pass
        except OSError as error:
            self._disk_errors[follower] += 1
            if self._disk_errors[follower] >= _DISK_ERRORS:
                follower.verdict = Verdict(
                    f"{follower.job.title} cannot be submitted or followed: {error}. Put that "
                    "right and launch again; a job that is under way goes on."
                )
        except (FirnlineError, ValueError) as error:
            follower.verdict = Verdict(f"{follower.job.title}: {error}")
        if follower.verdict:
            self._refilled.add(follower.kind)
            self._has_team_news = True
            self._open.pop(follower)(follower.verdict.failure)

    def cancel(self) -> None:
        """End the jobs that this launch submitted. `run` has returned."""
        mine = {f: f.live for f in self._open if f.live and f.is_mine}
        if others := sum(bool(f.live) for f in self._open) - len(mine):
            self._say(f"Adopted jobs go on: {others}.")
        if not mine:
            return
        for follower in mine:
            for _ in range(20):
                with suppress(Busy, OSError, FirnlineError):
                    follower.withdraw()
                    break
                time.sleep(0.05)
        system = self._client.system
        if listing := self._queues[system.profile].list([], is_quiet=lambda: True):
            rows = {f: listing.find(live.name) for f, live in mine.items()}
        else:
            rows = dict.fromkeys(mine)
        ids = [row.job_id for row in rows.values() if row and not row.is_over]
        recently = time.monotonic() - _ID_LIFETIME
        for follower, live in mine.items():  # Too new for the list, or there is none.
            is_still_its_own = follower.confirmed_at > recently and not follower.has_exited()
            if live.job_id and is_still_its_own and not (listing and listing.has_id(live.job_id)):
                ids.append(live.job_id)
        command, name = system.commands.kill, system.name
        if left := self._client.kill(ids) if ids else {}:
            said = next(iter(left.values()))
            self._say(f"{command} said: {said}\nEnd the rest with: {command} {shlex.join(left)}")
        elif not listing and len(ids) < len(mine):
            self._say(f"{name} does not answer. Look with {system.commands.list} for running jobs.")
        else:
            self._say(f"Cancelled in {name}: {', '.join(ids) or 'nothing was left'}.")


class _Queue:
    """A batch system that has jobs of this launch: its own, or one that an earlier launch used."""

    def __init__(self, client: Client, say: Callable[[str], None]) -> None:
        self.client, self.waits, self._say = client, Waits(client, say), say
        self.listed_all = False
        self._trouble: str | None = None

    def list(self, known: list[Submission], is_quiet: Callable[[], bool]) -> Listing | None:
        """Says when an outage begins and ends."""
        command, listing = self.client.system.commands.list, None
        try:
            listing = self.client.list_jobs(known)
            trouble, news = None, f"{command} answers again."
        except NoAnswer as said:
            trouble = re.sub(r"\d+", "", str(said))
            news = f"No usable answer from {command}; jobs go on, and we wait. It said: {said}"
        if trouble != self._trouble and not is_quiet():
            self._say(news)
        self._trouble = trouble
        return listing
