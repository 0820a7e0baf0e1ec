"""Threads and processes that outlast a trainer, and may still have a save in hand."""

import gc
import io
import multiprocessing
import os
import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

import psutil

from firnline.code.watching.watch import VARIABLE
from firnline.core.files import walk_files
from firnline.train.calls.call import Call, CallFailed
from firnline.train.calls.sealing import detach
from firnline.train.calls.source import stamp
from firnline.train.calls.weights import is_like_weights, is_log

GRACE_SECONDS = 10.0
"""For one that shows no sign of saving, since a monitor never ends."""
LONGEST_SECONDS = 600.0

_SERVICES = re.compile(
    r"resource_tracker|forkserver|torch_shm_manager|loky|wandb|compile_worker|/ray/|ray::|lifeline"
)
_WAITING = ("/threading.py", "/queue.py", "/selectors.py", "/connection.py", "/futures/thread.py")

_BUFFERED = {io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom}

_outlasted: WeakSet[threading.Thread] = WeakSet()


class Straggler(NamedTuple):
    name: str
    is_saving: bool
    """Whether it is waited for even if nothing changes."""


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def processes_of(call: Call, since: float) -> list[psutil.Process]:
    """Those that the call started, even if they have left its group or lost their parent."""
    mark, boot = f"{VARIABLE}={call.watch_file}\0".encode(), psutil.boot_time()
    found = set()
    # A child that `forkserver` made has the title of that service.
    managed = {child.pid for child in multiprocessing.active_children()}
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if process.create_time() - boot >= since - 0.011:
                found.add(process)
    for pid in psutil.pids():
        with suppress(OSError, psutil.Error), open(f"/proc/{pid}/environ", "rb") as environment:
            if mark in environment.read():
                found.add(psutil.Process(pid))
    return [process for process in found if process.pid in managed or _is_at_work(process)]


def _is_at_work(process: psutil.Process) -> bool:
    with suppress(psutil.Error):
        return process.status() != "zombie" and not _SERVICES.search(_title(process))
    return False


def _title(process: psutil.Process) -> str:
    """Without the later arguments, which may name anything."""
    words = process.cmdline()
    return " ".join(words if "-c" in words[:4] else words[:3])


def _may_be_weights(call: Call, file: Path) -> bool:
    if file.is_relative_to(call.trial.checkpoint_dir):
        return is_like_weights(file.name) or not is_log(file.name)
    return file.is_relative_to(call.trial.work_dir) and is_like_weights(file.name)


def _is_writing(process: psutil.Process, call: Call) -> bool:
    with suppress(psutil.Error):
        written = (Path(file.path) for file in process.open_files() if file.mode != "r")
        return any(_may_be_weights(call, file) for file in written)
    return False


def left_processes(call: Call, since: float) -> Iterator[Straggler]:
    managed = {child.pid: child for child in multiprocessing.active_children()}
    pooled = {pid for t in threading.enumerate() for pid in getattr(t, "processes", None) or ()}
    for process in processes_of(call, since):
        with suppress(psutil.Error):
            child, name = managed.get(process.pid), f"the process `{process.name()}`"
            is_pooled = process.pid in pooled or bool(child and "Manager" in child.name)
            if _is_writing(process, call) or (child and not child.daemon and not is_pooled):
                yield Straggler(name, True)
            elif not child or (not is_pooled and "PoolWorker" not in child.name):
                # A DataLoader's workers only wait on their queue.
                if not (child and _is_loader(process.pid)):
                    yield Straggler(name, False)
            elif process.status() in ("running", "disk-sleep"):
                yield Straggler(name, False)


def _is_loader(pid: int) -> bool:
    loading = sys.modules.get("torch.utils.data.dataloader")
    kind = getattr(loading, "_MultiProcessingDataLoaderIter", None)
    loaders = (each for each in gc.get_objects() if type(each) is kind) if kind else ()
    return any(worker.pid == pid for each in loaders for worker in each._workers)


def left_threads(call: Call, code: Path, before: set[threading.Thread]) -> Iterator[Straggler]:
    """Of the threads in `before`, only a pool's can have been given work by this call."""
    frames, own = sys._current_frames(), f"{code}/"
    for thread in threading.enumerate():
        frame = frames.get(thread.ident or 0)
        if frame is None or thread is threading.current_thread() or thread in _outlasted:
            continue
        files = []
        while frame:
            files.append(frame.f_code.co_filename)
            frame = frame.f_back
        has_task = sum(file.endswith("/futures/thread.py") for file in files) > 1
        is_users = any(file.startswith(own) for file in files)
        if _awaits_processes(thread) or (has_task and is_users):
            yield Straggler(f"the thread {thread.name}", True)
        elif has_task or _has_queued_task(thread):  # A library's task may never end.
            yield Straggler(f"the thread {thread.name}", _is_writing(psutil.Process(), call))
        elif thread in before or thread.name.startswith("firnline"):
            continue
        elif isinstance(thread, threading.Timer) and not thread.daemon:
            yield Straggler(f"the thread {thread.name}", False)
        elif not files[0].endswith(_WAITING) and (is_users or not thread.daemon):
            is_saving = (is_users and not thread.daemon) or _is_writing(psutil.Process(), call)
            yield Straggler(f"the thread {thread.name}", is_saving)
        elif not files[0].endswith(_WAITING) and _is_writing(psutil.Process(), call):
            yield Straggler(f"the thread {thread.name}", False)


def _awaits_processes(thread: threading.Thread) -> bool:
    """Whether it collects results for a pool of processes that still has work."""
    if getattr(getattr(thread, "_target", None), "__name__", "") == "_handle_results":
        return bool(vars(thread).get("_args", [None])[-1])  # The tasks of a `multiprocessing.Pool`.
    return bool(getattr(thread, "pending_work_items", None))


def _has_queued_task(thread: threading.Thread) -> bool:
    """Whether it is a pool's, and has yet to pick up its work."""
    is_pooled = getattr(getattr(thread, "_target", None), "__module__", "").endswith(
        "futures.thread"
    )
    arguments = getattr(thread, "_args", ()) if is_pooled else ()
    return any(not each.empty() for each in arguments if hasattr(each, "qsize"))


def wait_for_saves(call: Call, find: Callable[[], list[Straggler]]) -> str | None:
    """Until none is left, or none has shown a sign of saving for a while. Then a warning."""
    start = last_sign = time.monotonic()
    state, pause = None, 0.005
    while left := find():
        saving = [each for each in left if each.is_saving]
        if (state, state := _state(call))[0] != state or saving:
            last_sign = time.monotonic()
        if time.monotonic() - start > LONGEST_SECONDS:
            raise CallFailed(
                f"{(saving or left)[0].name} was still at work {LONGEST_SECONDS:.0f} s after the "
                "trainer ended, so the checkpoint may be incomplete. Have the trainer wait for it"
            )
        if time.monotonic() - last_sign > GRACE_SECONDS:
            _outlasted.update(
                t for t in threading.enumerate() if (f"the thread {t.name}", False) in left
            )
            return (
                f"A call left {re.sub(r'[0-9]+', '*', left[0].name)} running, and went on after "
                f"{GRACE_SECONDS:.0f} s without a sign of saving. Have the trainer end it, or wait "
                "for it if it saves."
            )
        time.sleep(pause := min(pause * 1.5, 0.25))
    return None


def _state(call: Call) -> dict[Path, list[int]]:
    state: dict[Path, list[int]] = {}
    for folder in (call.trial.checkpoint_dir, call.trial.work_dir):
        with suppress(FileNotFoundError):
            files = (folder / name for name in walk_files(folder))
            state |= {file: stamp(file) for file in files if _may_be_weights(call, file)}
    return state


def release_open_files(call: Call) -> None:
    """Flush what a function left open, and put it beyond that handle's reach, as a logger's."""
    folders = (f"{call.trial.checkpoint_dir}/", f"{call.trial.work_dir}/")
    opened = {}
    for number in os.listdir("/proc/self/fd"):
        with suppress(OSError):
            path = os.readlink(link := f"/proc/self/fd/{number}")
            if path.startswith(folders) and os.lstat(link).st_mode & 0o200 and os.path.isfile(path):
                opened[int(number)] = Path(path)
    for each in gc.get_objects() if opened else ():
        if type(each) in _BUFFERED:
            with suppress(OSError, ValueError):
                if each.fileno() in opened:
                    each.flush()
    for file in set(opened.values()):
        detach(file)
