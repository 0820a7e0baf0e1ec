"""All calls of a run import the same versions of their packages."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from firnline.code.freezing.imports import imports_of
from firnline.compute.jobs.job import Job
from firnline.compute.jobs.packages import expected_packages, refuse_changes
from firnline.core.checks.check import Refusal
from firnline.core.processes.signals import Terminated
from firnline.train.calls.call import Call, CallOutcome
from firnline.train.calls.pool import Attempts, Pool
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.packages import Versions, merged
from firnline.train.runs import judging, unfinished
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import BUILT_IN


def package_orders(job: Job, settings: RunSettings) -> dict[str, Any]:
    """For the watch over each call."""
    # A function's process may have loaded these before its call, for Firnline's own use.
    files = job.code.user_folder.rglob("*.py")
    imports = (each for file in files for each in imports_of(file.read_bytes()) if not each.level)
    named = {each.module.partition(".")[0] for each in imports} | {*job.plan.code.libraries}
    if settings.trainer in BUILT_IN:
        named |= {"numpy", "torch"}
    return expected_packages(job) | {"began": _so_far(job), "named": sorted(named)}


def _so_far(job: Job) -> Versions:
    finished = (entry.imported for entry in Ledger(job.folder.path).entries())
    return merged([*finished, unfinished.imported_by_killed_attempts(job)])


class CheckedPool:
    """A pool that hands on no call which has met a changed package, and records unfinished ones."""

    def __init__(self, job: Job, pool: Pool) -> None:
        self._job = job
        self._pool = pool
        self._versions = _so_far(job)
        unfinished.record_killed_attempts(job)  # Their job may have had no time for it.
        unfinished.record_accepted_crashes(job)

    def run(self, calls: Attempts) -> Iterator[tuple[int, Call, CallOutcome]]:
        try:
            for index, call, outcome in self._pool.run(calls):
                self._check(call, outcome)
                yield index, call, outcome
        except Terminated:
            with suppress(Refusal, OSError):  # The next job meets it again.
                unfinished.record_killed_attempts(self._job)
            raise

    def narrow(self, most: int) -> None:
        self._pool.narrow(most)

    def slot_clock(self) -> float:
        return self._pool.slot_clock()

    def _check(self, call: Call, outcome: CallOutcome) -> None:
        changes = list(outcome.changed_packages)
        if not call.evaluating:  # It may have an environment of its own.
            changes += self._changes_within_run(outcome.imported)
            self._versions = merged([self._versions, outcome.imported])
        refuse_changes(self._job, changes)
        if outcome.killed:
            unfinished.record_killed_attempts(self._job, call.watch_file)
        elif not call.evaluating and judging.crash_of(self._job.checks, outcome.findings):
            unfinished.hold_dependencies(self._job, call.log, outcome.usage)

    def _changes_within_run(self, imported: Versions) -> Iterator[dict[str, Any]]:
        for name in imported.keys() & self._versions.keys():
            for version in set(imported[name]) - set(before := self._versions[name]):
                yield {"name": name, "version": version, "before": before[0], "since": "run"}
