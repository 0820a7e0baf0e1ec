"""Why jobs wait: in a file for `firnline watch`, and in words once a wait has been long."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from firnline.compute.batch.client import Client
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.core.files import replace_file

LONG_SECONDS = 300.0
_AGAIN_SECONDS = 3600.0
_MOST_QUESTIONS = 3  # In one poll.
FIRST_NOTE_SECONDS = 3.0
_NOTE_PAUSES = (60.0, 600.0)


class Waits:
    def __init__(self, client: Client, say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        self._since: dict[tuple[str, str | None], float] = {}
        self._told: dict[tuple[str, ...], float] = {}
        self._noted: dict[tuple[str, ...], float] = {}

    def note_reasons(
        self, jobs: Iterable[tuple[tuple[str, ...], Submission, SubmissionFiles]]
    ) -> None:
        """After `explain`. Of each kind, only the last job is asked about: it waits longest."""
        now, states = time.monotonic(), self._client.system.waiting_states
        last = {kind: (live, files) for kind, live, files in jobs if live.state in states}
        questions = 0
        for kind, (live, files) in last.items():
            waited = now - self._since.get((live.name, live.state), now)
            pause = min(max(_NOTE_PAUSES[0], waited / 5), _NOTE_PAUSES[1])
            is_due = waited >= FIRST_NOTE_SECONDS and now - self._noted.get(kind, -pause) >= pause
            if is_due and live.job_id and questions < _MOST_QUESTIONS:
                questions += 1
                self._noted[kind] = now
                reason = self._client.pending_reason(live.job_id)
                with suppress(OSError):
                    replace_file(files.reason, reason.encode(errors="replace"), durable=False)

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
