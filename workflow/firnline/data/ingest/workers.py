"""Using a job's CPUs. The NetCDF library is not thread-safe, so these are processes."""

import collections
import ctypes
import gc
import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any, TypeVar

from firnline.core.errors import FirnlineError
from firnline.core.processes.signals import ENDING
from firnline.data.ingest.crashes import sources_of_the_dead

T = TypeVar("T")
R = TypeVar("R")

_PR_SET_PDEATHSIG = 1
_function: Any = None


def _start(function: Any, parent: int) -> None:
    global _function
    _function = function
    gc.freeze()  # A collection would write to every page that is shared with the parent.
    for number in ENDING:
        signal.signal(number, signal.SIG_IGN)  # The parent says why the job ends, and ends them.
    if sys.platform == "linux":  # An orphan would hold the job's guard for ever.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def _call(item: Any) -> Any:
    return _function(item)


@contextmanager
def mapped(function: Callable[[T], R], items: Sequence[T], cpus: int) -> Iterator[Iterator[R]]:
    """The results in order, of which few are held at once. `function` is inherited, not pickled."""
    count = min(cpus, len(items))
    if count <= 1:
        yield map(function, items)
        return
    others = set(multiprocessing.active_children())
    context = multiprocessing.get_context("fork")
    pool = ProcessPoolExecutor(count, context, _start, (function, os.getpid()))

    def results() -> Iterator[R]:
        futures = (pool.submit(_call, item) for item in items)
        running = collections.deque(itertools.islice(futures, 4 * count))
        while running:
            yield running.popleft().result()
            running.extend(itertools.islice(futures, 1))

    try:
        yield results()
    except BaseException as error:
        workers = set(multiprocessing.active_children()) - others
        ended = multiprocessing.connection.wait([worker.sentinel for worker in workers], 0)
        alive = [
            os.getpid(),
            *(worker.pid or 0 for worker in workers if worker.sentinel not in ended),
        ]
        for worker in workers:
            worker.kill()
        pool.shutdown(wait=False, cancel_futures=True)
        if isinstance(error, BrokenProcessPool):
            what = " and ".join(sources_of_the_dead(alive)) or "sources"
            raise FirnlineError(
                f"A process that was reading {what} died: it ran out of memory, or a damaged file "
                "crashed it. Raise `resources: {mem: ...}`, or check the file with `ncdump` or "
                "`grib_ls`. Then launch again; finished work is kept."
            ) from None
        raise
    pool.shutdown()
