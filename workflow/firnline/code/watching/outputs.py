"""Telling when two calls write different things to one path outside their own folders.

A call claims each such path before it writes, with a file in results/outputs/HASH-OF-PATH/ that is
named after its run and trial. If another has a claim, the file holds the checksum of what this
call is about to replace. Calls that write the same bytes, as to a cache, thus do not conflict.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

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
    # Before looking, so that of two calls that come at once, at least one sees the other.
    with open(own, "a") as file:
        others = [each for each in claims_on(outputs, path) if each != own]
        if others and not file.tell():
            _wait_until_quiet([path, *others])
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


def _wait_until_quiet(paths: list[str]) -> None:
    """The other call may be half way through its write."""
    for _ in range(_LONGEST_WAIT):
        ages = []
        for path in paths:
            with suppress(OSError):
                ages.append(abs(time.time() - os.stat(path).st_ctime))
        if all(age > _QUIET_SECONDS for age in ages):
            return
        time.sleep(_QUIET_SECONDS)
