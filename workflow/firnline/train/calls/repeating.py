"""Work on the side of a call, which must neither slow it nor make it fail."""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from firnline.code.watching.unheard import Unheard

SHORTEST_PAUSE = 1.0
_LONGEST_PAUSE = 60.0
_PAUSE_PER_WORK = 30


@contextmanager
def repeating(work: Callable[[bool], None]) -> Iterator[None]:
    """Call `work(False)` every second, or less often if it is slow, and `work(True)` at the end."""
    over = threading.Event()
    faults: set[type] = set()

    def attempt(is_last: bool) -> None:
        try:
            with Unheard():
                work(is_last)
        except Exception as error:
            if type(error) not in faults and not isinstance(error, OSError):
                faults.add(type(error))
                traceback.print_exc()

    def repeat() -> None:
        took = 0.0
        while not over.wait(min(max(SHORTEST_PAUSE, took * _PAUSE_PER_WORK), _LONGEST_PAUSE)):
            start = time.monotonic()
            attempt(is_last=False)
            took = time.monotonic() - start

    thread = threading.Thread(target=repeat, name="firnline-curves", daemon=True)
    with suppress(RuntimeError):  # No thread can be had, so all is done at the end.
        thread.start()
    try:
        yield
    finally:
        over.set()
        if thread.ident:
            thread.join()
        attempt(is_last=True)
