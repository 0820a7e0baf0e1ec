"""Where calls run. The simplest place is this process."""

import time
from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.gpus import visible_gpus
from firnline.compute.cluster.slots import Bundles, count_slots, describe
from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import raise_if_terminated
from firnline.train.calls.call import Call, CallOutcome, Context
from firnline.train.calls.worker import perform

THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

Attempts = Sequence[Callable[[], Call]]
"""Each makes a call with folders of its own, so that a retry shares none with a dead worker."""


class Pool(Protocol):
    def run(self, calls: Attempts) -> Iterator[tuple[int, Call, CallOutcome]]:
        """Each call's place in the list, its last attempt and its outcome, as they finish.

        The caller may append to the list whenever it is handed a result. Calls start in its order.
        """

    def narrow(self, most: int) -> None:
        """Hear that from now on no more calls than this will be due at once."""

    def slot_clock(self) -> float:
        """A clock that gains a second each second for every slot that the pool has."""


class InProcess:
    def __init__(self, context: Context) -> None:
        self._context = context

    def run(self, calls: Attempts) -> Iterator[tuple[int, Call, CallOutcome]]:
        for index, make in enumerate(calls):
            call = make()
            outcome = perform(self._context, call)
            raise_if_terminated()
            yield index, call, outcome

    def narrow(self, most: int) -> None:
        """It has nothing to give back."""

    def slot_clock(self) -> float:
        return time.monotonic()


def require_slots(bundles: Bundles, allocation: Allocation, most: int) -> int:
    """How many trials can run at once. Refuses at once what Ray would leave pending for ever."""
    if allocation.gpus > (visible := len(visible_gpus()) if allocation.gpus else 0):
        raise FirnlineError(
            f"The sweep asks for {allocation.gpus} GPU(s), and this host shows {visible}. Lower "
            "`resources.gpus`, or run it where there are GPUs."
        )
    slots = count_slots(bundles, list(allocation.hosts.values()), allocation.gpus, most)
    if not slots:
        raise FirnlineError(
            f"One trial needs {describe(bundles)}, and this job has {allocation.cpus} CPU(s) and "
            f"{allocation.gpus} GPU(s) on each of {len(allocation.hosts)} host(s). Raise --cores, "
            "or ask less per trial."
        )
    return slots
