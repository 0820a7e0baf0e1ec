"""Noting which source a process reads, since a damaged one can crash it without a word."""

import functools
import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

from firnline.core.records.layout import JobFolder

_job: JobFolder | None = None
_open: list[str] = []


@contextmanager
def noting_sources(job: JobFolder) -> Iterator[None]:
    """The notes outlive this only if the process dies."""
    global _job
    _remove_notes(job)
    _job = job
    try:
        yield
    finally:
        _job = None
        with suppress(OSError):
            os.close(_note(job, os.getpid()))
        _note.cache_clear()
        _remove_notes(job)


@contextmanager
def reading(name: str) -> Iterator[None]:
    _open.append(name)
    _write()
    try:
        yield
    finally:
        _open.remove(name)
        _write()


def sources_of_the_dead(alive: Collection[int]) -> list[str]:
    """What this job's processes were reading, but for those with these ids."""
    return _job.sources_being_read(alive) if _job else []


def _write() -> None:
    if _job:
        with suppress(OSError):  # No ingest fails for want of a note.
            os.pwrite(_note(_job, os.getpid()), os.fsencode("".join(_open[-1:])) + b"\0", 0)


@functools.cache
def _note(job: JobFolder, pid: int) -> int:
    """Kept open, so that a shared file system gets no request for each source."""
    return os.open(job.reading_note(pid), os.O_WRONLY | os.O_CREAT, 0o666)


def _remove_notes(job: JobFolder) -> None:
    for note in job.reading_notes():
        note.unlink(missing_ok=True)
