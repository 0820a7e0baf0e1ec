"""Taking turns where a file system keeps its locks to each node.

The holder of a guard keeps touching a file of its own beside it, its heartbeat. Whoever gets the
lock and still finds another's heartbeat waits for that. One that has stopped is put aside. If its
process was only suspended, it finds that out when it wakes, and ends.
"""

import os
import random
import signal
import socket
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

BEAT_SECONDS = 1.0
STOPPED_SECONDS = 60.0


def heartbeats(guard: Path) -> list[Path]:
    """Each is called .GUARD@HOST@PID@RANDOM.pulse"""
    try:
        names = os.listdir(guard.parent)
    except FileNotFoundError:
        return []
    start = f".{guard.name}@"
    return [guard.with_name(n) for n in names if n.startswith(start) and n.endswith(".pulse")]


def is_beating(heartbeat: Path) -> bool:
    try:
        with heartbeat.open("rb") as file:  # Opening makes NFS look again.
            age = time.time() - os.fstat(file.fileno()).st_mtime
    except FileNotFoundError:
        return False
    return age < STOPPED_SECONDS and not _is_dead(heartbeat)


def _is_dead(heartbeat: Path) -> bool:
    """Only a process of this host can be known to be."""
    import psutil  # Seldom needed, and every job would pay for it.

    host, pid, _ = heartbeat.name.split("@")[-3:]
    try:
        return host == socket.gethostname() and psutil.Process(int(pid)).status() == "zombie"
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@contextmanager
def beating(guard: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    """Enter once no other heartbeat beats. The caller holds the guard's lock."""
    me = f"{socket.gethostname()}@{os.getpid()}@{uuid.uuid4().hex[:8]}"
    mine, done = guard.with_name(f".{guard.name}@{me}.pulse"), threading.Event()
    try:
        # Each writes its own file before it lists the others, so no two can miss each other.
        while True:
            os.close(os.open(mine, os.O_WRONLY | os.O_CREAT, 0o666))
            others = [heartbeat for heartbeat in heartbeats(guard) if heartbeat != mine]
            if not any(map(is_beating, others)):
                break
            mine.unlink()
            on_wait()
            time.sleep(BEAT_SECONDS * (0.5 + random.SystemRandom().random()))
        for heartbeat in others:
            with suppress(FileNotFoundError):
                if _is_dead(heartbeat):
                    heartbeat.unlink()
                else:
                    heartbeat.rename(heartbeat.with_suffix(".stopped"))
        threading.Thread(target=_beat, args=(mine, done), daemon=True).start()
        yield
        _end_if_replaced(mine)
    finally:
        done.set()
        with suppress(OSError):
            mine.unlink()


def _beat(mine: Path, done: threading.Event) -> None:
    while not done.wait(BEAT_SECONDS):
        try:
            os.utime(mine)
        except OSError:
            _end_if_replaced(mine)


def _end_if_replaced(mine: Path) -> None:
    if os.path.exists(mine.with_suffix(".stopped")):
        with suppress(OSError):
            print(f"Another process has taken over {mine.parent}, so this ends.", file=sys.stderr)
        os.kill(os.getpid(), signal.SIGKILL)  # Even cleaning up would write there.
