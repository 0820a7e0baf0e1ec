"""Turning the signals that end a job into an exception."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

# LSF sends USR2 at the run limit, and INT then TERM for bkill and the memory limit.
ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)

_received: list[int] = []


class Terminated(BaseException):
    """The job was told to end. Not an Exception, so that it is never taken for a failed trial."""

    def __init__(self, number: int) -> None:
        super().__init__(f"ended by {signal.Signals(number).name}")
        self.number = number


def _handle(number: int, frame: FrameType | None) -> None:
    _received.append(number)
    if len(_received) == 1:  # A second signal must not interrupt the clean-up after the first.
        raise Terminated(number)


def catch_termination() -> None:
    for number in ENDING:
        signal.signal(number, _handle)


def raise_if_terminated() -> None:
    """For use after code that may have swallowed the exception."""
    if _received:
        raise Terminated(_received[0])


@contextmanager
def preserved() -> Iterator[None]:
    """Put the present handlers back after code that installs its own, as Ray does."""
    handlers = {number: signal.getsignal(number) for number in ENDING}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
