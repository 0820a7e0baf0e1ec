"""The loop that submits jobs and follows them all, with one `bjobs` call per poll."""

import re
import shlex
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from firnline.compute.batch.job import BatchJob
from firnline.compute.lsf.client import Client
from firnline.compute.lsf.follower import Busy, Follower, Verdict
from firnline.compute.lsf.replies import Listing, read_listing, without_index
from firnline.compute.lsf.sender import Sender
from firnline.compute.lsf.site import Site
from firnline.compute.lsf.waits import Waits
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
        self._waits = Waits(client, say)
        self._start, self._seen = start, set[JobFolder]()
        self._longest_pause = max(longest_pause, _LEAST_PAUSE)
        self._inbox: deque[tuple[BatchJob, Report]] = deque()
        self._open: dict[Follower, Report] = {}
        self._due: deque[Follower] = deque()
        self._refilled: set[tuple[str, ...]] = set()
        self._last_added = 0.0
        self._is_out = False
        self._in_doubt: Follower | None = None
        self._disk_errors: Counter[Follower] = Counter()
        self._wake = threading.Event()
        self._stopping = False
        self._listed_all = False
        self._trouble: str | None = None
        self._last_news = time.monotonic()

    def add(self, jobs: Iterable[tuple[BatchJob, Report]]) -> None:
        self._inbox.extend(list(jobs))
        self._wake.set()

    def stop(self) -> None:
        self._stopping = True
        self._client.hurry()
        self._wake.set()

    def run(self) -> None:
        polled = time.monotonic()
        while True:
            self._wake.clear()
            if self._stopping:
                return
            while self._inbox:
                job, report = self._inbox.popleft()
                # A job that comes a second time is one of Snakemake's `--retries`.
                start = None if job.folder in self._seen else self._start
                self._seen.add(job.folder)
                follower = Follower(job, self._site, self._sender, self._latency, self._say, start)
                self._open[follower] = report
                self._due.append(follower)
                self._last_added = time.monotonic()
            group = [] if self._due else self._next_group()
            pause = self._longest_pause if self._due or group else self._pause(polled)
            remaining = polled + pause - time.monotonic()
            gathering = self._last_added + _GATHER_SECONDS - time.monotonic()
            if remaining <= 0:
                self._poll()
                polled, self._is_out = time.monotonic(), False
                waiting = (each for each in self._open if not (each.live or each.order))
                self._due = deque(dict.fromkeys([*self._due, *waiting]))
            elif self._due:
                self._advance(self._due.popleft())
            elif group and gathering <= 0:
                self._send(group)
            else:
                self._wake.wait(min(remaining, gathering) if group else remaining)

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
        # After a bsub without a clear answer, more of them would only wait or fail as well.
        doubted = self._in_doubt.live if self._in_doubt in self._open and self._in_doubt else None
        if self._is_out or (doubted and doubted.lsf_id is None):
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
        if not (answer.lsf_id or answer.ending):
            self._in_doubt = joined[0]
            for follower in filter(self._open.__contains__, joined):
                self._open[follower] = self._open.pop(follower)  # Others get the next turn.

    def _poll(self) -> None:
        for follower in [each for each in self._open if each.order]:
            with self._handling(follower):
                follower.accept_if_proven(None)
        followed = {follower: follower.live for follower in self._open if follower.live}
        if not followed:
            return
        # Only a list of all the user's jobs finds one by name; only ids find another user's.
        ids = [live.lsf_id for live in followed.values() if live.lsf_id]
        self._listed_all = len(ids) < len(followed) and not (ids and self._listed_all)
        listing = self._list([] if self._listed_all else ids)
        for follower, live in followed.items():
            if self._stopping:
                return
            with self._handling(follower):
                row = listing.find(live.name) if listing else None
                was_asked = self._listed_all == (live.lsf_id is None)
                if row or (listing and was_asked and not listing.is_silent_on(live.lsf_id)):
                    follower.observe(row)
                follower.accept_if_proven(row)
        if listing:
            self._waits.explain((each.job.title, each.live) for each in self._open if each.live)

    def _list(self, ids: list[str]) -> Listing | None:
        reply = self._client.list_jobs(ids)
        listing = read_listing(reply, ids)
        trouble = None if listing else re.sub(r"\d+", "", reply.gist)
        if trouble != self._trouble and not self._stopping:
            waiting = f"No usable answer from bjobs; jobs go on, and we wait. It said: {reply.gist}"
            self._say("bjobs answers again." if listing else waiting)
        self._trouble = trouble
        return listing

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
        if listing := self._list([]):
            rows = {f: listing.find(live.name) for f, live in mine.items()}
        else:
            rows = dict.fromkeys(mine)
        ids = [row.lsf_id for row in rows.values() if row and not row.is_over]
        recently = time.monotonic() - _ID_LIFETIME
        taken = {without_index(row.lsf_id) for row in listing.rows.values()} if listing else set()
        for follower, live in mine.items():  # Too new for bjobs, or bjobs is out.
            is_still_its_own = follower.confirmed_at > recently and not follower.has_exited()
            if live.lsf_id and without_index(live.lsf_id) not in taken and is_still_its_own:
                ids.append(live.lsf_id)
        reply = self._client.kill(ids) if ids else None
        answered = set(re.findall(r"Job <([\d\[\]]+)>", reply.out + reply.err)) if reply else set()
        if reply and reply.status != 0 and (left := [i for i in ids if i not in answered]):
            self._say(f"bkill said: {reply.gist}\nEnd the rest with: bkill {shlex.join(left)}")
        elif not listing and len(ids) < len(mine):
            self._say("LSF does not answer. Look with bjobs for jobs that are still running.")
        else:
            self._say(f"Cancelled in LSF: {', '.join(ids) or 'nothing was left'}.")
