"""Ending a call that hangs, or that would end the process which it shares with Firnline."""

import faulthandler
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, NoReturn

import psutil

from firnline.train.calls.call import Call, CallFailed, CallOutcome, log_tail
from firnline.train.calls.stragglers import processes_of, uptime

_SIGNAL = signal.SIGRTMIN + 5  # Trainers use the alarm themselves.
LAST_RESORT_SECONDS = 10


class _Interrupted(BaseException):
    """Not an Exception, so that a trainer's own handlers let it pass."""


def _overdue(seconds: float) -> str:
    return f"the call was ended after its `call_timeout` of {seconds:g} s"


def as_overdue(outcome: CallOutcome, call: Call, seconds: float | None) -> CallOutcome:
    """A worker that had to end itself at the timeout would only hang again."""
    if seconds and outcome.killed and "Timeout (" in log_tail(call.log, 1000):
        return replace(outcome, error=_overdue(seconds), killed=False)
    return outcome


@contextmanager
def interruptible(call: Call, seconds: float | None) -> Iterator[None]:
    """Raises CallFailed after `seconds`, or if the block calls `os._exit`."""
    causes: list[str] = []
    over, since, process, leave = threading.Event(), uptime(), os.getpid(), os._exit
    caller = threading.current_thread()

    def interrupt(*_: Any) -> None:
        if not over.is_set():
            raise _Interrupted

    def exit_call(status: int) -> NoReturn:
        if os.getpid() != process or over.is_set():
            leave(status)
        causes.append(f"the trainer called os._exit({status}). Return its metrics instead")
        if threading.current_thread() is caller:
            raise _Interrupted
        signal.pthread_kill(caller.ident or 0, _SIGNAL)
        raise SystemExit

    def end_when_due(seconds: float) -> None:
        if over.wait(seconds):
            return
        causes.append(_overdue(seconds))
        while not over.is_set():
            _kill(call, since)
            signal.pthread_kill(caller.ident or 0, _SIGNAL)
            over.wait(2)

    with ExitStack() as stack:
        if caller is threading.main_thread():
            signal.signal(_SIGNAL, interrupt)  # It stays, since a late signal would be fatal.
            stack.callback(setattr, os, "_exit", leave)
            os._exit = exit_call
        if seconds:
            # Compiled code may never let Python hear a signal. Then the process itself must end.
            log = stack.enter_context(call.log.open("ab"))
            faulthandler.dump_traceback_later(seconds + LAST_RESORT_SECONDS, exit=True, file=log)
            stack.callback(faulthandler.cancel_dump_traceback_later)
        if seconds and caller is threading.main_thread():
            timer = threading.Thread(target=end_when_due, args=[seconds], name="firnline-timeout")
            timer.start()
            stack.callback(timer.join)
        try:
            try:
                yield
            finally:
                over.set()
        except (Exception, _Interrupted):
            if not causes:
                raise
    if causes:
        _kill(call, since)
        raise CallFailed(causes[0])


def _kill(call: Call, since: float) -> None:
    for process in processes_of(call, since):
        with suppress(psutil.Error):
            process.kill()
