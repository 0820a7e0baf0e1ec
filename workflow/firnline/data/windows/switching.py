"""How soon the interpreter hands its lock to a thread that reads ahead.

That thread needs the lock again after each copy. Beside a step in plain Python it would get it only
every 5 ms, and no batch would be ready in time.
"""

import sys

_SECONDS = 5e-5
"""Long enough that a trainer is not interrupted while it takes a batch."""

_usual: list[float] = []


def shorten() -> None:
    if not _usual:
        _usual.append(sys.getswitchinterval())
        sys.setswitchinterval(_SECONDS)


def restore() -> None:
    while _usual:
        sys.setswitchinterval(_usual.pop())
