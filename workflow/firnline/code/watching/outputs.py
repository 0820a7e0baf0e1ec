"""Telling when two calls write different things to one path outside their own folders.

A call claims each such path before it writes, with a file in results/outputs/HASH-OF-PATH/ that is
named after its run and trial. If another has a claim, the file holds the checksum of what this
call is about to replace. Calls that write the same bytes, as to a cache, thus do not conflict.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress
from typing import Callable

_QUIET_SECONDS = 1.0
_LONGEST_WAIT = 60


def claims_folder(outputs: str, path: str) -> str:
    import hashlib

    return f"{outputs}/{hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:20]}"


def claims_on(outputs: str, path: str) -> list[str]:
    """The files, one for each writer."""
    folder = claims_folder(outputs, path)
    try:
        return [f"{folder}/{name}" for name in sorted(os.listdir(folder))]
    except OSError:
        return []


def claim(outputs: str, writer: str, path: str) -> None:
    own = f"{claims_folder(outputs, path)}/{writer}"
    os.makedirs(os.path.dirname(own), exist_ok=True)

    def others() -> list[str]:
        return [each for each in claims_on(outputs, path) if each != own]

    # Before looking, so that of two calls that come at once, at least one sees the other.
    with open(own, "a") as file:
        if others() and not file.tell():
            _take_turn(file.fileno(), lambda: [path, *others()])
            file.write(checksum(path))


def checksum(path: str) -> str:
    """Empty if there is no such file."""
    import hashlib

    if not os.path.isfile(path):
        return ""
    total = hashlib.sha256()
    with open(path, "rb") as file:
        for piece in iter(lambda: file.read(1 << 20), b""):
            total.update(piece)
    return total.hexdigest()


def _take_turn(own_claim: int, paths: Callable[[], list[str]]) -> None:
    """Another call may be half way through its write, or waiting as this one is."""
    for _ in range(_LONGEST_WAIT):
        if _are_quiet(paths()):
            # Before looking again, so that of two calls that have waited, at most one goes on.
            os.utime(own_claim)
            if _are_quiet(paths()):
                return
        # A varying wait parts them. `random` would draw from the user's seeded generator.
        time.sleep(_QUIET_SECONDS * (1 + os.urandom(1)[0] / 1000))


def _are_quiet(paths: list[str]) -> bool:
    ages = []
    for path in paths:
        with suppress(OSError):
            ages.append(abs(time.time() - os.stat(path).st_ctime))
    return all(age > _QUIET_SECONDS for age in ages)
