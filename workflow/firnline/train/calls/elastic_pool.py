"""A pool whose slots come and go with the other jobs of the run."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack

from firnline.compute.batch.team import Invitation, TeamFolder
from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.peers import Peer, live_peers
from firnline.compute.cluster.ray_session import TOKEN
from firnline.compute.cluster.slots import count_slots
from firnline.compute.jobs.job import Job
from firnline.compute.jobs.team import environment_of
from firnline.core.processes.signals import raise_if_terminated
from firnline.train.calls.call import Call, CallOutcome, Context
from firnline.train.calls.ray_pool import RayPool, Slot, Turn

# When a job is ended, its workers may hear of it a moment before the rest of it does.
_SIGNAL_LAG = 1.0
_ANSWER_SECONDS = 1.0


class ElasticPool(RayPool):
    """Each slot lies on one host. A call whose host is lost is made again, however often."""

    _wait_seconds = 1.0

    def __init__(
        self,
        job: Job,
        context: Context,
        most: int,
        stack: ExitStack,
        on_abandoned: Callable[[Call], None],
    ) -> None:
        super().__init__(context, job.allocation, job.request.bundles, most, stack, job.say)
        self._job = job
        self._on_abandoned = on_abandoned
        self._team = TeamFolder(job.folder.job())
        self._peers: dict[Peer, str] = {}
        """With the names of their submissions."""
        self._given_back: set[Peer] = set()
        """They still answer for a while. One that was only lost is welcome if it answers again."""
        self._last_departure = self._last_look = -math.inf

    def narrow(self, most: int) -> None:
        self._most = most
        if self._slots:
            self._release()

    def _start(self) -> None:
        super()._start()
        import ray  # Only now that its settings are made.

        self._release()
        invitation = Invitation(
            address=ray.get_runtime_context().gcs_address,
            token=TOKEN,
            store_bytes=self._store_bytes,
            environment=environment_of(self._job),
        )
        self._stack.callback(self._team.withdraw_invitation)
        self._team.invite(invitation)

    def _own_node(self) -> str:
        import ray

        return str(ray.get_runtime_context().get_node_id())

    def _tend(self) -> None:
        if time.monotonic() - self._last_look < self._wait_seconds:
            return
        live = [peer for peer in live_peers() if peer not in self._given_back]
        for peer in [peer for peer in self._peers if peer not in live]:
            self._lose(peer)
        for peer in live:
            name = peer.ask_name(_ANSWER_SECONDS)
            if name == "" and peer in self._peers:
                self._lose(peer)
            elif name and peer not in self._peers:
                self._admit(peer, name)
        self._release()
        self._last_look = time.monotonic()

    def _counts(self, turn: Turn, outcome: CallOutcome) -> bool:
        # A trainer that uses Ray itself may have had tasks or actors on any host.
        may_span = outcome.error and (self._context.workers or "ray" in self._context.libraries)
        involved = [peer for peer in self._peers if may_span or peer.node == turn.slot.node]
        if outcome.error and involved:
            time.sleep(_SIGNAL_LAG)
        for peer in involved:
            if not self._is_staying(peer):
                self._lose(peer)
        return turn.slot in self._slots and not (may_span and self._last_departure > turn.began)

    def _abandoned(self, call: Call) -> None:
        self._on_abandoned(call)

    def _is_staying(self, peer: Peer) -> bool:
        """About a silent one, Ray decides within a minute or so."""
        while (name := peer.ask_name(_ANSWER_SECONDS)) is None and peer in live_peers():
            raise_if_terminated()
        return bool(name)

    def _admit(self, peer: Peer, name: str) -> None:
        self._peers[peer] = name
        if len(self._slots) < self._most:
            self._add_slots(self._room_in(peer.allocation), peer.node)
            self._job.note(f"{peer.allocation.host} has joined: {len(self._slots)} slots")

    def _lose(self, peer: Peer) -> None:
        self._drop(peer)
        self._say(
            f"the job on {peer.allocation.host} is lost, and its calls are made again: "
            f"{len(self._slots)} slot(s)"
        )
        time.sleep(_SIGNAL_LAG)  # They share a working folder with the attempts that are ending.

    def _release(self) -> None:
        """Dismiss the idle peers that the run can do without, and say how many jobs it can use."""
        dismissed = []
        for peer in reversed(list(self._peers)):
            its = self._slots_of(peer)
            is_idle = all(slot in self._idle for slot in its)
            if is_idle and len(self._slots) - len(its) >= self._most:
                dismissed.append(self._peers[peer])
                self._given_back.add(peer)
                self._drop(peer)
                self._job.note(f"{peer.allocation.host} is given back: {len(self._slots)} slot(s)")
        lacking = max(self._most - len(self._slots), 0)
        more = math.ceil(lacking / self._room_in(self._allocation))
        self._team.need(1 + len(self._peers) + more, dismissed)

    def _drop(self, peer: Peer) -> None:
        import ray
        from ray.util.placement_group import remove_placement_group

        self.slot_clock()
        for slot in self._slots_of(peer):
            ray.kill(slot.worker)
            if slot.group:
                remove_placement_group(slot.group)
            self._slots.remove(slot)
        self._idle = deque(slot for slot in self._idle if slot in self._slots)
        del self._peers[peer]
        self._last_departure = time.monotonic()

    def _slots_of(self, peer: Peer) -> list[Slot]:
        return [slot for slot in self._slots if slot.node == peer.node]

    def _room_in(self, allocation: Allocation) -> int:
        return count_slots(self._bundles, [allocation.cpus], allocation.gpus, self._most)
