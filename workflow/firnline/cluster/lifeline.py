"""Child processes that end with their parent, even if it is killed outright."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# `read` fails when the parent's end of the pipe closes. `kill 0` reaches this group alone.
_WATCH = """trap '' HUP INT TERM USR1 USR2; read _ && exit
[ -z "$1" ] || rm -rf -- "$1"
kill -s KILL 0"""


@contextmanager
def process_group(scratch: Path | None = None, *, spare: bool = False) -> Iterator[int]:
    """A group for `Popen(process_group=...)`. At the end it is killed and `scratch` is removed.

    With `spare`, that happens only if the block does not end normally.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCH, "firnline-lifeline", str(scratch or "")],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        process_group=0,
    ) as watcher:
        yield watcher.pid
        if spare and watcher.stdin:
            with suppress(BrokenPipeError):
                os.write(watcher.stdin.fileno(), b"\n")
