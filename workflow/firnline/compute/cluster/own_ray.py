"""For a single call whose function starts Ray itself, by `ray.init()` or by its first use."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.demand import Demand
from firnline.compute.cluster.ray_session import is_ours, prepare_environment, ray_session
from firnline.core.errors import FirnlineError

_SIGNAL = signal.SIGRTMIN + 3


@contextmanager
def own_ray() -> Iterator[None]:
    """It gets the Ray that it asks for, but private like a job's, and ending with the block."""
    prepare_environment()
    import ray
    from ray._private import auto_init_hook

    usual = ray.init

    def init(address: str | None = None, **options: Any) -> Any:
        if is_ours(options) or ray.is_initialized():
            return usual(address, **options)
        if address not in (None, "local"):
            os.environ.pop("RAY_AUTH_MODE", None)  # That cluster has no token of ours.
            return usual(address, **options)
        cpus = options.pop("num_cpus", None) or len(os.sched_getaffinity(0))
        options = {"num_gpus": None, "object_store_memory": None, "log_to_driver": True} | options
        stack.close()  # What is left of a Ray that it has shut down.
        stack.enter_context(ray_session(Allocation.local(cpus), **options))
        stack.enter_context(_watching())
        return ray._private.worker.RayContext(dict(ray._private.worker._global_node.address_info))

    with ExitStack() as stack:
        ray.init, auto_init_hook.enable_auto_connect = init, True
        try:
            yield
        finally:
            ray.init, auto_init_hook.enable_auto_connect = usual, False


@contextmanager
def _watching() -> Iterator[None]:
    """The main thread is busy with the call, so it hears of a hopeless request by a signal."""
    import ray

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    over, demand, faults = threading.Event(), Demand(print), []

    def watch() -> None:
        try:
            while not over.wait(5) and ray.is_initialized():
                demand.check()
        except FirnlineError as fault:
            faults.append(fault)
            os.kill(os.getpid(), _SIGNAL)

    def interrupt(*_: Any) -> None:
        raise KeyboardInterrupt  # The one exception that gets out of every wait of Ray's.

    before, watcher = signal.signal(_SIGNAL, interrupt), threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    except KeyboardInterrupt:
        if not faults:
            raise
        raise FirnlineError(f"{faults[0]} This Ray is as large as ray.init() made it.") from None
    finally:
        over.set()
        watcher.join()
        signal.signal(_SIGNAL, before)
