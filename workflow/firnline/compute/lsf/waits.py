"""Saying why a job has waited for long, and what to do about it."""

import time
from collections.abc import Callable, Iterable

from firnline.compute.batch.submission import Submission
from firnline.compute.lsf.client import Client
from firnline.compute.lsf.replies import read_pending_reason

LONG_SECONDS = 300.0
_AGAIN_SECONDS = 3600.0
_MOST_QUESTIONS = 3  # In one poll.

_OUT_OF_TOUCH = {
    "UNKWN": "LSF has lost touch with its host. It may still be running, so it is not submitted "
    "again. If the host is down for good, run `bkill -r '{0}'` and launch again",
    "ZOMBI": "it was killed while its host was out of reach, and LSF waits for that host. If the "
    "host is down for good, run `bkill -r '{0}'` and launch again",
}


class Waits:
    def __init__(self, client: Client, say: Callable[[str], None]) -> None:
        self._client, self._say = client, say
        self._since: dict[tuple[str, str | None], float] = {}
        self._told: dict[tuple[str, ...], float] = {}

    def explain(self, jobs: Iterable[tuple[str, Submission]]) -> None:
        """After each poll, with every live job and its title. Like requests pend alike."""
        now, before, self._since = time.monotonic(), self._since, {}
        questions = 0
        for title, live in jobs:
            place = live.name, live.state
            waited = now - self._since.setdefault(place, before.get(place, now))
            if not live.lsf_id or waited < LONG_SECONDS:
                continue
            advice = _OUT_OF_TOUCH.get(live.state or "", "").format(live.lsf_id)
            topic = (live.name,) if advice else tuple(live.arguments[4:])
            if topic in self._told and now - self._told[topic] < _AGAIN_SECONDS:
                continue
            if live.state in ("PEND", "PSUSP") and questions < _MOST_QUESTIONS:
                questions += 1
                reason = read_pending_reason(self._client.pending(live.lsf_id))
                advice = reason or f"LSF gives no reason. Try `bjobs -l '{live.lsf_id}'`"
            if advice:
                self._told[topic] = now
                self._say(
                    f"{title} (LSF job {live.lsf_id}) has been {live.state} for "
                    f"{waited / 60:.0f} minutes: {advice}."
                )
