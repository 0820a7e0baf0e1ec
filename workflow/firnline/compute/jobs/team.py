"""One of a run's several jobs: it leads if the guard is free, and otherwise joins the leader."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from firnline.compute.batch.systems import batch_system
from firnline.compute.batch.team import Invitation, TeamFolder
from firnline.compute.cluster import hosts
from firnline.compute.cluster.gpus import own_gpus, visible_gpus
from firnline.compute.cluster.peers import joining
from firnline.compute.jobs.job import Job
from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from firnline.core.processes.signals import raise_if_terminated
from firnline.core.records.layout import committed

Hold = Callable[[Callable[[str], None]], AbstractContextManager[None]]

_LOOK_SECONDS = 0.5
_REJOIN_SECONDS = 2


class _Led(Exception):
    """Another job holds the guard. The message names it."""


def environment_of(job: Job) -> str:
    return digest([job.request.python, job.request.kept, job.request.environment])


def take_part(job: Job, hold: Hold, lead: Callable[[], int]) -> int:
    """Until the run is finished, has failed, or has no use for this job. Returns the status."""
    return _Participant(job).take_part(hold, lead)


class _Participant:
    def __init__(self, job: Job) -> None:
        grant = batch_system().grant()
        assert grant
        self._job, self._name, self._team = job, grant.name, TeamFolder(job.folder.job())
        self._last_said = ""
        self._failing_since: dict[str, float] = {}

    def take_part(self, hold: Hold, lead: Callable[[], int]) -> int:
        def give_way(leader: str) -> None:
            raise _Led(leader)

        while not self._is_dismissed():
            try:
                with hold(give_way):
                    return 0 if self._is_dismissed() else self._lead(lead)
            except _Led as led:
                leader = str(led)
            if committed(self._job.folder.manifest(generations=self._generations)).exists():
                return 0
            invitation = self._team.invitation()
            if invitation and invitation.environment == environment_of(self._job):
                self._join(invitation, leader)
                # Only a job that ends is submitted again with more memory.
                if batch_system().is_out_of_memory():
                    raise FirnlineError("This job needs more memory than its `mem`.")
            else:
                self._say(f"waiting for {leader}, which leads")
                time.sleep(_LOOK_SECONDS)
        self._say("this job ends, since the run has no more use for it")
        return 0

    @property
    def _generations(self) -> int | None:
        return self._job.request.generations

    def _is_dismissed(self) -> bool:
        raise_if_terminated()
        return self._name in self._team.roster().dismissed

    def _lead(self, lead: Callable[[], int]) -> int:
        self._team.withdraw_invitation()  # That of a leader which was killed.
        status = lead()
        with suppress(OSError):  # The disk may be full.
            if status == 0:
                self._team.need(None)  # More generations may be asked for.
            elif status < 128:  # The next leader would only meet the same error.
                self._team.dismiss_others(self._name)
        return status

    def _join(self, invitation: Invitation, leader: str) -> None:
        job = self._job
        if job.allocation.gpus and job.allocation.gpus > (visible := len(visible_gpus())):
            raise FirnlineError(
                f"This job asked for {job.allocation.gpus} GPU(s), and its host "
                f"{job.allocation.host} shows {visible}. Tell your administrators."
            )
        job.code.check()
        self._say(f"joining {leader}, which leads")
        began = time.monotonic()
        try:
            # The batch system has chosen the GPUs. This only names them as Ray needs.
            with own_gpus(0, job.say), joining(invitation, job.allocation, self._name) as process:
                while process.poll() is None:
                    if self._is_dismissed() or not self._stands(invitation):
                        return
                    time.sleep(_LOOK_SECONDS)
            fault = f"its Ray ended with status {process.returncode}"
        except OSError as error:
            fault = str(error)
        # The guard of a leader whose host has failed stays taken for a minute. So be patient.
        if time.monotonic() - began > hosts.join_seconds():
            self._failing_since.clear()  # It had joined, and has lost touch since.
        since = self._failing_since.setdefault(invitation.token, time.monotonic())
        if time.monotonic() - since > hosts.join_seconds():
            raise FirnlineError(
                f"{job.allocation.host} could not join {leader} at {invitation.address} within "
                f"{hosts.join_seconds():g} seconds: {fault}. The hosts must reach each other's "
                f"ports. If they are only slow, export a larger {hosts.JOIN_VARIABLE}."
            )
        time.sleep(_REJOIN_SECONDS)

    def _stands(self, invitation: Invitation) -> bool:
        return self._team.invitation() == invitation and bool(guard.holder(self._team.main.guard))

    def _say(self, message: str) -> None:
        if message != self._last_said:
            self._job.note(message)
        self._last_said = message
