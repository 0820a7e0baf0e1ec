"""Keeping a call's source whole. Other calls start from it too, and the winner may be it.

Its files are read-only. Its folder cannot be, or `rm -r` would fail, so a call keeps a spare hard
link to each file, from which one that was deleted or replaced is put back.
"""

import fcntl
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from firnline.core.checksums import file_sha256
from firnline.core.files import scratch_name, walk_files
from firnline.train.calls.call import Call, JobFault
from firnline.train.lineage.ledger import lost_mark
from firnline.train.lineage.models import CallRecord

SPARE = ".source"
ADVICE = (
    "Other trials start from it too. Save in checkpoint_dir, or set `checkpoint:` so that a "
    "program gets a copy of its own"
)
_MOST_LEASES = 200


def stamp(file: Path) -> list[int]:
    status = file.stat()
    return [status.st_size, status.st_mtime_ns]


def make_read_only(file: Path) -> None:
    if (mode := file.stat().st_mode) & 0o222:
        with suppress(PermissionError):  # It is a colleague's, or the file system has no modes.
            file.chmod(mode & ~0o222)


def _is_intact(file: Path, name: str, record: CallRecord) -> bool:
    """A file is read only if its size or its time is not as recorded."""
    if not file.is_file():
        return False
    return stamp(file) == record.stamps.get(name) or file_sha256(file) == record.files[name]


def damaged(folder: Path, record: CallRecord) -> list[str]:
    return [name for name in record.files if not _is_intact(folder / name, name, record)]


def repair(folder: Path, record: CallRecord, run: Path) -> list[str]:
    """Put back what a call of `run`, living or killed, holds a spare of. Returns what is lost."""
    for name in damaged(folder, record):
        for spare in (*run.glob(f"trials/*/*{SPARE}"), *run.glob(f"evaluations/*{SPARE}")):
            link, copy = spare / "links" / name, spare / "copies" / name
            with suppress(FileNotFoundError):  # Its call has just ended.
                if _is_intact(copy, name, record) and not _is_intact(link, name, record):
                    shutil.copy2(copy, link)  # In place, since other checkpoints may share it.
                if _is_intact(link, name, record):
                    _put(link, folder / name)
                    break
    return damaged(folder, record)


def _put(link: Path, file: Path) -> None:
    if not (file.exists() and file.samefile(link)):
        file.parent.mkdir(parents=True, exist_ok=True)
        os.link(link, scratch := scratch_name(link))
        os.replace(scratch, file)


def _added(folder: Path, record: CallRecord) -> list[str]:
    return [n for n in walk_files(folder) if n not in record.files] if folder.is_dir() else []


@contextmanager
def guarded_source(call: Call) -> Iterator[None]:
    """Raises JobFault if the source is not as recorded, before the block or after it."""
    source, record = call.trial.source, call.source_record
    if not (source and record):
        yield
        return
    folder, spare = source.checkpoint_dir, call.log.with_suffix(SPARE)
    # A working folder that is the result also holds what its call was given.
    is_whole = record.path != record.work_dir
    if lost := repair(folder, record, call.run):
        raise JobFault(_lost(call, f"{folder / lost[0]} is not what the ledger recorded"))
    if is_whole and (added := _added(folder, record)):
        raise JobFault(f"{folder / added[0]} was added to a checkpoint. Move it out of there")
    for name in record.files:
        make_read_only(folder / name)
        (link := spare / "links" / name).parent.mkdir(parents=True, exist_ok=True)
        with suppress(PermissionError):  # Linux refuses a link to a colleague's read-only file.
            os.link(folder / name, link)
    try:
        with _copying_before_writes(folder, list(record.files), spare / "copies"):
            yield
    finally:
        changed, added = damaged(folder, record), _added(folder, record) if is_whole else []
        lost = repair(folder, record, call.run) if changed else []
        for name in added:
            with suppress(FileNotFoundError):
                (aside := call.log.with_suffix(".added") / name).parent.mkdir(
                    parents=True, exist_ok=True
                )
                os.rename(folder / name, aside)
        shutil.rmtree(spare, ignore_errors=True)
    if lost:
        raise JobFault(_lost(call, f"the trainer changed its source, {folder / lost[0]}. {ADVICE}"))
    if changed or added:
        what = f"{folder / changed[0]}" if changed else f"by adding {folder / added[0]}"
        raise JobFault(f"the trainer changed its source, {what}. That has been undone. {ADVICE}")


def _lost(call: Call, fault: str) -> str:
    assert call.trial.source
    folder = call.trial.source.checkpoint_dir
    if not folder.is_relative_to(call.run):
        return f"{fault}. Restore it, or rename that sweep so that it trains anew"
    lost_mark(folder).touch()
    return f"{fault}. Unless you restore it, the next launch goes back and trains it again"


@contextmanager
def _copying_before_writes(folder: Path, names: list[str], copies: Path) -> Iterator[None]:
    """File modes do not stop root. A lease holds up a writer until the file has been copied."""
    leases: dict[int, str] = {}
    for name in names[:_MOST_LEASES] if os.geteuid() == 0 else ():
        descriptor = os.open(folder / name, os.O_RDONLY)
        leases[descriptor] = name
        with suppress(OSError):  # Not every file system has leases.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)  # Which is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    held = {d for d in leases if fcntl.fcntl(d, fcntl.F_GETLEASE) == fcntl.F_RDLCK}
    over = threading.Event()

    def serve() -> None:
        while not over.wait(0.02):
            for descriptor in [
                d for d in held if fcntl.fcntl(d, fcntl.F_GETLEASE) != fcntl.F_RDLCK
            ]:
                (copy := copies / leases[descriptor]).parent.mkdir(parents=True, exist_ok=True)
                with open(descriptor, "rb", closefd=False) as file, copy.open("wb") as target:
                    shutil.copyfileobj(file, target)
                status = os.fstat(descriptor)
                os.utime(copy, ns=(status.st_atime_ns, status.st_mtime_ns))
                copy.chmod(status.st_mode)
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
                held.remove(descriptor)

    server = threading.Thread(target=serve, name="firnline-leases", daemon=True)
    if held:
        server.start()
    try:
        yield
    finally:
        over.set()
        if server.ident:
            server.join()
        for descriptor in leases:
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            os.close(descriptor)
