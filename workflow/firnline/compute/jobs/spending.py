"""What the jobs of one key held and used, from the records in its folder."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime

from firnline.compute.batch.endings import tail
from firnline.compute.batch.submission import Submission
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import JobFolder, KeyFolder
from firnline.core.records.models import Attempt
from firnline.core.records.usage import Spent, TakenCost, Usage

Span = tuple[float, float]
"""From one time to another, in seconds."""

_UNREADABLE = (FirnlineError, OSError, ValueError)


@dataclass
class Spending:
    run: str
    usages: list[Usage] = field(default_factory=list)
    submissions: list[Submission] = field(default_factory=list)
    is_measured: bool = True
    """False if a usage is missing, or stands in for one that an earlier release did not record."""
    taken_over: list[Spent] = field(default_factory=list)
    """What other runs had spent on the training that this one took over."""

    @property
    def jobs(self) -> list[Usage]:
        """Without the records of their further hosts."""
        return [usage for usage in self.usages if usage.hosts]

    @property
    def own(self) -> Spent | None:
        """None while no job is known to have held anything."""
        if not (timed := [usage for usage in self.jobs if usage.seconds]):
            return None
        peaks = [usage.peak_mem_mb or 0 for usage in self.usages]
        return Spent(
            run=self.run,
            since=min(each.start for each in timed),
            cpu_hours=sum(each.cpus * each.seconds for each in timed) / 3600,
            gpu_hours=sum(each.gpus * _with_gpus(each) for each in timed) / 3600,
            peak_mem_mb=max(peaks) if all(peaks) else None,
            is_estimate=not self.is_measured,
        )

    @property
    def queue_seconds(self) -> float | None:
        """While a job was pending and none ran. Several that wait side by side count once."""
        jobs = self.jobs
        submitted = {each.name: _time(each.submitted) for each in self.submissions}
        names = {each.job_name for each in jobs if each.job_name}
        if not jobs or not names <= submitted.keys():
            return None
        running = [(_time(each.start), _time(each.start) + each.seconds) for each in jobs]
        # A job that is requeued starts twice under one name, and so has waited in between too.
        waiting = [(submitted[job.job_name], _time(job.start)) for job in jobs if job.job_name]
        return round(covered_seconds(running + waiting) - covered_seconds(running), 3)


def spending_of(folder: KeyFolder) -> Spending:
    """A record that cannot be read makes the cost an estimate, and never hides a run."""
    spending = Spending(folder.relative)
    for job in folder.jobs():
        try:
            _add(spending, folder, job)
        except _UNREADABLE:
            spending.is_measured = False
    if folder.taken_cost_file.exists():
        try:
            spending.taken_over = TakenCost.read(folder.taken_cost_file).runs
        except _UNREADABLE:
            spending.is_measured = False
    return spending


def handed_on(folder: KeyFolder) -> TakenCost:
    """For a run that takes over its training, some of which it may have taken over itself."""
    spending = spending_of(folder)
    return TakenCost(runs=[*spending.taken_over, *filter(None, [spending.own])])


def _add(spending: Spending, folder: KeyFolder, job: JobFolder) -> None:
    names = os.listdir(job.path)
    usages = []
    for file in job.usage_files():
        try:
            usages.append(Usage.read(file))
        except _UNREADABLE:
            spending.is_measured = False
    spending.usages += usages
    for name in names:
        if name.startswith("submission-") and name.endswith(".json"):
            spending.submissions.append(Submission.read(job.path / name))
    if not usages:  # A key keeps its frozen code, so either all its jobs measure or none does.
        for attempt in job.attempts():
            spending.is_measured = False
            spending.usages.append(_presumed(folder, attempt))


def _presumed(folder: KeyFolder, attempt: Attempt) -> Usage:
    """Earlier releases kept only the times, and what the latest launch asked for."""
    request, hosts = folder.request(), max(len(attempt.hosts), 1)
    end = _time(attempt.end) if attempt.end else _last_logged(folder, attempt)
    return Usage(
        job_name=attempt.job_name,
        start=attempt.start,
        seconds=max(end - _time(attempt.start), 0),
        work_start=0,
        cpus=request.cpus * hosts,
        gpus=request.gpus * hosts,
        hosts=hosts,
    )


def _last_logged(folder: KeyFolder, attempt: Attempt) -> float:
    """Of a job that was killed outright. Each message in its log begins with the time."""
    for line in reversed(tail(folder.path / attempt.log).splitlines()):
        with suppress(ValueError):
            return _time(line.partition(" ")[0])
    return _time(attempt.start)


def _with_gpus(usage: Usage) -> float:
    """A batch job has its GPUs from the start. A local one takes them when it begins to work."""
    if usage.job_name:
        return usage.seconds
    return 0 if usage.work_start is None else usage.seconds - usage.work_start


def _time(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def covered_seconds(spans: Iterable[Span]) -> float:
    """The time that at least one of them covers."""
    length, reached = 0.0, 0.0
    for start, end in sorted(spans):
        length += max(end - max(start, reached), 0)
        reached = max(reached, end)
    return length
