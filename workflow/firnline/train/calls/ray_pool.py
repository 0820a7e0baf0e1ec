"""Ray workers that stay warm for the whole job."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Any

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.demand import Demand
from firnline.compute.cluster.ray_session import STORE_BYTES, ray_session
from firnline.compute.cluster.slots import NODE_LABEL, RESERVED_CPU, Bundles, describe
from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import raise_if_terminated
from firnline.core.records.models import now
from firnline.train.calls.call import Call, CallOutcome, Context
from firnline.train.calls.interruption import as_overdue
from firnline.train.calls.pool import THREAD_VARIABLES, Attempts, require_slots
from firnline.train.calls.worker import perform

_RESERVE_SECONDS = 50
# Train would hide its workers' output, and take two seconds over each of their reports.
_TRAIN_SETTINGS = {
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.25",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


def _running_ray(*args: Any, **kwargs: Any) -> Any:
    """What `ray.init(ignore_reinit_error=True)` returns."""
    from ray._private import worker

    node: Any = worker._global_node
    return worker.RayContext(dict(node.address_info))


class _Worker:
    def __init__(self, context: Context) -> None:
        import ray

        self._context = replace(context, is_on_ray=True)
        # Scripts start and stop Ray themselves. Here they are in the job's, and it stays.
        ray.init, ray.shutdown = _running_ray, lambda *args, **kwargs: None

    def perform(self, call: Call) -> CallOutcome:
        import ray

        import firnline

        if not firnline.__file__.startswith(f"{self._context.code.path}/"):
            error = f"a Ray worker imported {firnline.__file__} in place of the frozen copy"
            return CallOutcome(error=error, fatal=True)
        return replace(perform(self._context, call), node=ray.util.get_node_ip_address())


@dataclass(eq=False)
class Slot:
    """Room for one trial."""

    node: str | None = None
    """Ray's id of the host that it is tied to, if any."""
    group: Any = None
    worker: Any = None


@dataclass(frozen=True)
class Turn:
    """One attempt at a call."""

    index: int
    was_killed: bool
    """Whether an earlier attempt was."""
    call: Call
    slot: Slot
    began: float


class RayPool:
    """Starts Ray at the first call, so that a job with nothing left to train never does."""

    _wait_seconds = 5.0

    def __init__(
        self,
        context: Context,
        allocation: Allocation,
        bundles: Bundles,
        most: int,
        stack: ExitStack,
        say: Callable[[str], None] = print,
    ) -> None:
        self._context = context
        self._allocation = allocation
        self._bundles = bundles
        self._most = most
        self._stack = stack
        self._say = say
        self._demand = Demand(say)
        # Ray Data passes its blocks through the object store.
        self._store_bytes = 1 << 30 if "ray" in context.libraries else STORE_BYTES
        self._slots: list[Slot] = []
        self._idle: deque[Slot] = deque()
        self._offered, self._counted_until = 0.0, time.monotonic()

    def run(self, calls: Attempts) -> Iterator[tuple[int, Call, CallOutcome]]:
        if not calls:
            return
        if not self._slots:
            self._start()
        queued = len(calls)
        waiting = deque((index, False) for index in range(queued))
        running: dict[Any, Turn] = {}
        self._idle = deque(self._slots)

        def start_waiting() -> None:
            while waiting and self._idle:
                (index, was_killed), slot = waiting.popleft(), self._idle.popleft()
                turn = Turn(index, was_killed, calls[index](), slot, time.monotonic())
                running[slot.worker.perform.remote(turn.call)] = turn

        def redo(turn: Turn) -> None:
            self._abandoned(turn.call)
            waiting.appendleft((turn.index, turn.was_killed))

        while waiting or running:
            self._tend()
            for lost in [each for each, turn in running.items() if turn.slot not in self._slots]:
                redo(running.pop(lost))
            start_waiting()
            if (finished := self._next(list(running))) is None:
                continue
            turn = running.pop(finished)
            outcome = self._result(finished, turn)
            if turn.slot in self._slots:
                self._idle.append(turn.slot)
            if outcome is None:
                redo(turn)
            elif outcome.killed and not turn.was_killed:
                waiting.append((turn.index, True))
            else:
                if not (outcome.error or outcome.findings):  # Those may stop the job.
                    start_waiting()  # So that no worker waits while a record is written.
                yield turn.index, turn.call, outcome
                waiting.extend((added, False) for added in range(queued, len(calls)))
                queued = len(calls)

    def narrow(self, most: int) -> None:
        """The job holds its hosts to the end, so their slots stay too."""

    def slot_clock(self) -> float:
        since, self._counted_until = self._counted_until, time.monotonic()
        self._offered += len(self._slots) * (self._counted_until - since)
        return self._offered

    def _start(self) -> None:
        count = require_slots(self._bundles, self._allocation, self._most)
        for name, value in _TRAIN_SETTINGS.items():
            os.environ.setdefault(name, value)
        # A peer's workers inherit nothing from this process.
        shared = {name: os.environ[name] for name in (*_TRAIN_SETTINGS, *THREAD_VARIABLES)}
        self._stack.enter_context(
            ray_session(
                self._allocation, store_bytes=self._store_bytes, runtime_env={"env_vars": shared}
            )
        )
        self._add_slots(count, self._own_node())
        if not self._slots:
            raise FirnlineError(
                f"Ray could not reserve {describe(self._bundles)} for one trial. Lower "
                "`resources.per_trial`, or raise `resources.cpus`."
            )

    def _own_node(self) -> str | None:
        """To tie the first slots to. By default a trial may span the job's hosts."""
        return None

    def _add_slots(self, count: int, node: str | None) -> None:
        from ray.util.placement_group import placement_group, remove_placement_group

        held = [self._held(each) for each in self._bundles]
        where: Any = [{NODE_LABEL: node}] * len(held) if node else None
        for _ in range(count):
            slot = Slot(node)
            if not self._context.workers:  # Else Train reserves the bundles, for each `fit`.
                slot.group = placement_group(held, "PACK", bundle_label_selector=where)
                # Ray may pack less tightly than count_slots, and then fewer trials run at once.
                if not slot.group.wait(_RESERVE_SECONDS / (4 if self._slots else 1)):
                    remove_placement_group(slot.group)
                    return
            slot.worker = self._new_worker(slot)
            self.slot_clock()
            self._slots.append(slot)
            self._idle.append(slot)

    def _held(self, bundle: Mapping[str, float]) -> dict[str, float]:
        """RLlib's processes ask for Ray's own CPUs, within their trial's group."""
        cpu = "CPU" if self._context.settings.rllib else RESERVED_CPU
        return {cpu if kind == "CPU" else kind: amount for kind, amount in bundle.items()}

    def _new_worker(self, slot: Slot) -> Any:
        import ray
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        options: dict[str, Any] = {"num_cpus": 0}
        if slot.group:
            own = self._held(self._bundles[0])
            options = {"num_cpus": own.pop("CPU", 0), "num_gpus": own.pop("GPU", 0)}
            options["resources"] = own
            options["scheduling_strategy"] = PlacementGroupSchedulingStrategy(
                slot.group,
                placement_group_bundle_index=0,
                placement_group_capture_child_tasks=bool(self._context.settings.rllib),
            )
        elif slot.node:
            options["label_selector"] = {NODE_LABEL: slot.node}
        return ray.remote(_Worker).options(**options).remote(self._context)

    def _next(self, running: list[Any]) -> Any:
        """A call that has finished, unless that takes a while."""
        import ray

        finished, _ = ray.wait(running, timeout=self._wait_seconds)
        raise_if_terminated()
        if finished:
            return finished[0]
        self._require_hosts()
        self._demand.check()
        return None

    def _result(self, finished: Any, turn: Turn) -> CallOutcome | None:
        """None if the attempt does not count."""
        import ray

        try:
            outcome: CallOutcome = ray.get(finished)
            # A CUDA error spoils the process for every later call. Train's workers outlive a `fit`
            # that is cut short, but not the process that owns them.
            is_spoilt = outcome.error and (self._context.device == "cuda" or self._context.workers)
        except ray.exceptions.RayError as error:
            raise_if_terminated()
            self._require_hosts()
            cause = "the worker died, by a crash, an exit or a kill for memory"
            if isinstance(error, ray.exceptions.RayTaskError):
                cause = f"the worker stopped with {type(error.cause).__name__}"
            outcome, is_spoilt = CallOutcome(error=cause, killed=True, start=now()), True
        counts = self._counts(turn, outcome)
        if is_spoilt and turn.slot in self._slots:
            ray.kill(turn.slot.worker)
            turn.slot.worker = self._new_worker(turn.slot)
        return as_overdue(outcome, turn.call, self._context.call_seconds) if counts else None

    def _tend(self) -> None:
        """Before calls are started: where hosts come and go, bring the slots up to date."""

    def _counts(self, turn: Turn, outcome: CallOutcome) -> bool:
        """Whether the outcome is the trial's own doing. Here a lost host ends the whole job."""
        return True

    def _abandoned(self, call: Call) -> None:
        """Hear of an attempt that does not count."""

    def _require_hosts(self) -> None:
        """All of them or, if the first slots are tied to one, that one."""
        import ray

        for node in ray.nodes():
            if not node["Alive"] and self._own_node() in (None, node["NodeID"]):
                host = node["NodeManagerHostname"]
                raise FirnlineError(f"Ray lost the host {host}. Launch again to continue the run.")
