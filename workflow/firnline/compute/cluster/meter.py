"""Recording what a job holds and uses, from a thread of its own."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Self

from firnline.code.watching.unheard import Unheard
from firnline.compute.batch.systems import batch_system
from firnline.compute.cluster.allocation import Allocation
from firnline.core.files import replace_file
from firnline.core.processes.gauge import Gauge, age
from firnline.core.records.layout import JobFolder
from firnline.core.records.usage import Usage

_FOLDER_VARIABLE = "FIRNLINE_USAGE"
_READ_SECONDS = 1
# A kill loses the time since the last write: this share of the job's, and at most so many seconds.
_UNWRITTEN_SHARE, _UNWRITTEN_SECONDS = 0.02, 30
# What these start is no descendant of the job, so the gauge misses it.
_LAUNCHERS = {"ssh", "docker", "podman"}


class Meter:
    """A context manager. Without an allocation it is on a further host, and only measures."""

    def __init__(self, folder: JobFolder, allocation: Allocation | None = None) -> None:
        system, seconds = batch_system(), age()
        grant, hosts = system.grant(), allocation.hosts if allocation else {}
        self._began = time.monotonic() - seconds
        self._usage = Usage(
            job_name=grant.name if grant else None,
            start=(datetime.now(UTC) - timedelta(seconds=seconds)).isoformat(),
            cpus=sum(hosts.values()),
            gpus=allocation.gpus * len(hosts) if allocation else 0,
            hosts=len(hosts),
        )
        self._file = folder.new_usage_file()
        # With several hosts the job itself uses the batch system's, and measures on each.
        self._launchers = _LAUNCHERS | {system.commands.launch} if len(hosts) == 1 else _LAUNCHERS
        self._gauge = Gauge()
        self._work_start: float | None = None
        self._written = 0.0
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._keep_recording, daemon=True)

    def __enter__(self) -> Self:
        os.environ[_FOLDER_VARIABLE] = str(self._file.parent)
        self._record()
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        self._thread.join()
        self._record()

    def begin_work(self) -> None:
        """Before this, it may have waited for another job or for a GPU."""
        self._work_start = round(self._seconds, 3)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._began

    def _keep_recording(self) -> None:
        with Unheard():  # The watch over a call in this process would take these files for its own.
            while not self._done.wait(_READ_SECONDS):
                unwritten = min(self._seconds * _UNWRITTEN_SHARE, _UNWRITTEN_SECONDS)
                self._record(may_write=self._seconds - self._written >= unwritten)

    def _record(self, may_write: bool = True) -> None:
        with suppress(OSError):  # A full disk is for the work to report.
            self._gauge.read()
            if may_write:
                self._written = self._seconds
                replace_file(self._file, self._so_far().to_bytes(), durable=False)

    def _so_far(self) -> Usage:
        gauge = self._gauge
        known = {"seconds": round(self._seconds, 3), "work_start": self._work_start}
        if gauge.peak_mem_mb and not gauge.names & self._launchers:
            known["peak_cpus"] = round(gauge.peak_cpus, 2)
            known["peak_mem_mb"] = round(gauge.peak_mem_mb, 1)
            known["summed_mem_mb"] = round(gauge.summed_mem_mb, 1)
        return self._usage.model_copy(update=known)


@contextmanager
def measuring_further_host() -> Iterator[None]:
    """Beside the record of the job's first host, if that keeps one."""
    if folder := os.environ.get(_FOLDER_VARIABLE):
        with Meter(JobFolder(Path(folder))):
            yield
    else:
        yield
