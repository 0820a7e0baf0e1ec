"""Ray workers that stay warm for the whole job."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.demand import Demand
from firnline.compute.cluster.ray_session import ray_session
from firnline.compute.cluster.slots import RESERVED_CPU, Bundles, describe
from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import raise_if_terminated
from firnline.core.records.models import now
from firnline.train.calls.call import Call, CallOutcome, Context
from firnline.train.calls.interruption import as_overdue
from firnline.train.calls.pool import Attempts, require_slots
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


class RayPool:
    """Starts Ray at the first call, so that a job with nothing left to train never does."""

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
        self._demand = Demand(say)
        self._groups: list[Any] = []
        self._workers: list[Any] = []

    def run(self, calls: Attempts) -> Iterator[tuple[int, Call, CallOutcome]]:
        if not calls:
            return
        if not self._workers:
            self._start()
        queued = len(calls)
        waiting = deque((index, False) for index in range(queued))
        idle = deque(range(len(self._workers)))
        running: dict[Any, tuple[int, int, bool, Call]] = {}

        def start_waiting() -> None:
            while waiting and idle:
                (index, is_retry), slot = waiting.popleft(), idle.popleft()
                call = calls[index]()
                running[self._workers[slot].perform.remote(call)] = slot, index, is_retry, call

        while waiting or running:
            start_waiting()
            finished = self._next(list(running))
            slot, index, is_retry, call = running.pop(finished)
            outcome = as_overdue(self._result(finished, slot), call, self._context.call_seconds)
            idle.append(slot)
            if outcome.killed and not is_retry:
                waiting.append((index, True))
            else:
                if not (outcome.error or outcome.findings):  # Those may stop the job.
                    start_waiting()  # So that no worker waits while a record is written.
                yield index, call, outcome
                waiting.extend((added, False) for added in range(queued, len(calls)))
                queued = len(calls)

    def _start(self) -> None:
        slots = require_slots(self._bundles, self._allocation, self._most)
        for name, value in _TRAIN_SETTINGS.items():
            os.environ.setdefault(name, value)
        # Ray Data passes its blocks through the object store.
        store = {"store_bytes": 1 << 30} if "ray" in self._context.libraries else {}
        self._stack.enter_context(ray_session(self._allocation, **store))
        if not self._context.workers:  # Else Train reserves the bundles, for each `fit`.
            slots = self._reserve(slots)
        self._workers = [self._new_worker(slot) for slot in range(slots)]

    def _reserve(self, slots: int) -> int:
        from ray.util.placement_group import placement_group, remove_placement_group

        for slot in range(slots):
            group = placement_group([self._held(each) for each in self._bundles], strategy="PACK")
            # Ray may pack less tightly than count_slots, and then fewer trials run at once.
            if not group.wait(_RESERVE_SECONDS / (4 if slot else 1)):
                remove_placement_group(group)
                break
            self._groups.append(group)
        if not self._groups:
            raise FirnlineError(
                f"Ray could not reserve {describe(self._bundles)} for one trial. Lower "
                "`resources.per_trial`, or raise `resources.cpus`."
            )
        return len(self._groups)

    def _held(self, bundle: Mapping[str, float]) -> dict[str, float]:
        """RLlib's processes ask for Ray's own CPUs, within their trial's group."""
        cpu = "CPU" if self._context.settings.rllib else RESERVED_CPU
        return {cpu if kind == "CPU" else kind: amount for kind, amount in bundle.items()}

    def _new_worker(self, slot: int) -> Any:
        import ray
        from ray.util.scheduling_strategies import PlacementGroupSchedulingStrategy

        if self._context.workers:
            return ray.remote(_Worker).options(num_cpus=0).remote(self._context)
        strategy = PlacementGroupSchedulingStrategy(
            self._groups[slot],
            placement_group_bundle_index=0,
            placement_group_capture_child_tasks=bool(self._context.settings.rllib),
        )
        own = self._held(self._bundles[0])
        options = {"num_cpus": own.pop("CPU", 0), "num_gpus": own.pop("GPU", 0), "resources": own}
        return (
            ray.remote(_Worker)
            .options(scheduling_strategy=strategy, **options)
            .remote(self._context)
        )

    def _next(self, running: list[Any]) -> Any:
        import ray

        while True:
            finished, _ = ray.wait(running, timeout=5)
            raise_if_terminated()
            if finished:
                return finished[0]
            self._require_hosts()
            self._demand.check()

    def _result(self, finished: Any, slot: int) -> CallOutcome:
        import ray

        try:
            outcome: CallOutcome = ray.get(finished)
        except ray.exceptions.RayError as error:
            raise_if_terminated()
            self._require_hosts()
            ray.kill(self._workers[slot])
            self._workers[slot] = self._new_worker(slot)
            cause = "the worker died, by a crash, an exit or a kill for memory"
            if isinstance(error, ray.exceptions.RayTaskError):
                cause = f"the worker stopped with {type(error.cause).__name__}"
            return CallOutcome(error=cause, killed=True, start=now())
        # A CUDA error spoils the process for every later call. Train's workers outlive a `fit`
        # that is cut short, but not the process that owns them.
        if outcome.error and (self._context.device == "cuda" or self._context.workers):
            ray.kill(self._workers[slot])
            self._workers[slot] = self._new_worker(slot)
        return outcome

    def _require_hosts(self) -> None:
        import ray

        if lost := [node["NodeManagerHostname"] for node in ray.nodes() if not node["Alive"]]:
            raise FirnlineError(f"Ray lost the host {lost[0]}. Launch again to continue the run.")
