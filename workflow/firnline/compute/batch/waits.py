"""Saying why a job has waited for long, and what to do about it."""

import time
from collections.abc import Callable, Iterable

from firnline.compute.batch.client import Client
from firnline.compute.batch.submission import Submission

LONG_SECONDS = 300.0
_AGAIN_SECONDS = 3600.0
_MOST_QUESTIONS = 3  # In one poll.


class Waits:
    def __init__(self, client: Client, say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        self._since: dict[tuple[str, str | None], float] = {}
        self._told: dict[tuple[str, ...], float] = {}

    def explain(self, jobs: Iterable[tuple[str, tuple[str, ...], Submission]]) -> None:
        """After each poll, with each live job's title, request and submission."""
        now, before, self._since = time.monotonic(), self._since, {}
        system, questions = self._client.system, 0
        for title, request, live in jobs:
            place = live.name, live.state
            waited = now - self._since.setdefault(place, before.get(place, now))
            if not live.job_id or waited < LONG_SECONDS:
                continue
            advice = system.out_of_touch.get(live.state or "", "").format(live.job_id)
            topic = (live.name,) if advice else request  # Like requests pend alike.
            if topic in self._told and now - self._told[topic] < _AGAIN_SECONDS:
                continue
            if live.state in system.waiting_states and questions < _MOST_QUESTIONS:
                questions += 1
                advice = self._client.pending_reason(live.job_id)
            if advice:
                self._told[topic] = now
                self._say(
                    f"{title} ({system.name} job {live.job_id}) has been {live.state} for "
                    f"{waited / 60:.0f} minutes: {advice}."
                )
