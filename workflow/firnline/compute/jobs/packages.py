"""Stopping a job that imports a package which has changed since its launch."""

import platform
import time
from collections.abc import Iterable
from typing import Any

from firnline.code.freezing.oversight import Event
from firnline.code.watching.packages import PackageWatch
from firnline.compute.jobs.job import Job
from firnline.core.checks.dependencies import CHANGED_PACKAGE
from firnline.core.files import read_json


def packages_at_launch(job: Job) -> dict[str, Any] | None:
    file = job.folder.results / "frozen" / job.request.environment
    return read_json(file) if file.is_file() else None


def expected_packages(job: Job) -> dict[str, Any]:
    """The orders for a `PackageWatch`."""
    return {
        "folders": (packages_at_launch(job) or {}).get("folders", {}),
        "launched": job.folder.request_file.stat().st_mtime,
        "started": time.time(),
        "began": {},  # By package, the versions that a run's earlier calls imported.
        "stops": CHANGED_PACKAGE.name not in job.request.accept,
    }


def check_loaded(job: Job, modules: Iterable[str]) -> None:
    """For the job's own process."""
    events: list[Event] = []
    expected = expected_packages(job)
    watch = PackageWatch(expected, lambda kind, **facts: events.append({"kind": kind, **facts}))
    watch.note_loaded(modules)
    changes = [event for event in events if event["kind"] == "changed package"]
    now = platform.python_version()
    if (before := (packages_at_launch(job) or {}).get("python", now)) != now:
        changes.append({"name": "Python", "version": now, "before": before, "since": "launch"})
    refuse_changes(job, changes)


def refuse_changes(job: Job, changes: list[Event]) -> None:
    if not changes:
        return
    listed = ", ".join(dict.fromkeys(map(_in_words, changes[:10])))
    if any(change["since"] == "run" for change in changes):
        finding = (
            f"This run began with other packages than it imports now: {listed}. Install the "
            "earlier versions and launch again, or rename the sweep to train it anew."
        )
    else:
        finding = (
            f"Packages that this job imports have changed since its launch: {listed}. To use "
            "the new ones, launch again from the config. Or install the earlier versions."
        )
    job.checks.refuse(CHANGED_PACKAGE, finding)


def _in_words(change: Event) -> str:
    if change["before"]:
        return f"{change['name']} {change['before']} -> {change['version']}"
    return f"{change['name']} {change['version']} was installed"
