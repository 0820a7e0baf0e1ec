"""Child processes that end with their parent, even if it is killed outright."""

import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

MARK = "FIRNLINE_SCRATCH"

# `read` fails when the parent's end of the pipe closes. `kill 0` reaches this group alone. The
# search is repeated because a process may start another just before it is killed.
_WATCH = f"""trap '' HUP INT TERM USR1 USR2; read _ && exit
if [ -n "$1" ]; then
    for round in 1 2 3 4 5 6 7 8; do
        marked=$(grep -lszxF "{MARK}=$1" /proc/[0-9]*/environ | cut -d/ -f3)
        [ -n "$marked" ] || break
        kill -s KILL $marked
    done
    rm -rf -- "$1"
fi
kill -s KILL 0"""


@contextmanager
def process_group(scratch: Path | None = None, *, spare: bool = False) -> Iterator[int]:
    """A group for `Popen(process_group=...)`. At the end it is killed and `scratch` is removed.

    So is any process that has inherited `scratch` as the variable `MARK`, though it may have left
    its group and lost its parent. With `spare`, nothing happens if the block ends normally.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCH, "firnline-lifeline", str(scratch or "")],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath},
        process_group=0,
    ) as watcher:
        yield watcher.pid
        if spare and watcher.stdin:
            with suppress(BrokenPipeError):
                os.write(watcher.stdin.fileno(), b"\n")
