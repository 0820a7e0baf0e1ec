"""Seeded faults on either batch system, for a test and for the `faults` benchmark."""

import random
import time
from collections import Counter
from itertools import pairwise

from firnline.compute.batch.submission import Submission
from tests.campaigns import wait_for

ENDS = ("crash", "preempt", "walltime", "requeue")
OF_COMMANDS = {
    "failed list": ("list", "fail"),
    "cut-off list": ("list", "truncate"),
    "failed history": ("history", "fail"),
    "failed submission": ("submit", "fail"),
    "unheard submission": ("submit", "accept-then-fail"),
}
FAULTS = (*ENDS, *OF_COMMANDS, "odd state", "outage", "forget", "controller")

# Its weights are written before it waits, so a fault meets a call that is half done. It goes by
# the size of a file, since reading one that changes would be refused.
TRAINER = """
    import os, time, chain

    def train(trial):
        metrics, step = chain.train(trial), trial.params.get("step", trial.generation)
        while os.path.getsize(os.environ["STEP"]) < step:
            time.sleep(0.3)
        return metrics
"""


def _run(job):
    """A requeued job runs again under its id."""
    return job["id"], job["started"]


class Storm:
    def __init__(self, cluster, results, seed, end_controller, check=lambda: None):
        """`check` raises if the launch is over, so that nothing waits for it in vain."""
        self.cluster, self.results, self.rng = cluster, results, random.Random(seed)
        self._end_controller, self._check = end_controller, check
        self._struck, self._doomed = Counter(), set()

    def wait_for(self, condition):
        return wait_for(lambda: self._check() or condition(), seconds=900)

    def running(self, is_controller=False):
        """Those that have begun their script, and that no fault is ending yet."""
        jobs = self.cluster.jobs("RUN")
        self._doomed &= set(map(_run, jobs))
        pattern = "launches/submitted/*" if is_controller else "sweeps/*/*/jobs/*"
        starts = self.results.glob(f"{pattern}/submission-*.start")
        begun = {
            file.read_text().strip() for file in starts if not file.with_suffix(".exit").exists()
        }
        return [job for job in jobs if job["id"] in begun and _run(job) not in self._doomed]

    def end(self, job, how):
        self.cluster.end(job, how)
        self._doomed.add(_run(job))

    def strike(self, fault):
        if fault in OF_COMMANDS:
            self.cluster.fault(*OF_COMMANDS[fault])
        elif fault == "controller":
            self._end_controller(self)
        elif fault == "forget":
            if not self.cluster.forget(self.rng):
                return
        elif fault == "outage":
            self._wait_for_polls(1)
            with self.cluster.outage():
                # A controller that ends meanwhile has no successor until the outage is over.
                self._wait_for_polls(2, seconds=20)
        elif fault == "odd state":
            with self.cluster.odd_state(self.rng.choice(self.wait_for(self.running)), self.rng):
                self._wait_for_polls(1)
        else:
            self.end(self.rng.choice(self.wait_for(self.running)), fault)
        self._struck[fault] += 1

    def _wait_for_polls(self, count, seconds=900):
        target, end = len(self.cluster.calls("list")) + count, time.monotonic() + seconds
        self.wait_for(lambda: len(self.cluster.calls("list")) >= target or time.monotonic() > end)

    def settle(self):
        """Until every job that was told to end has done so."""
        self.wait_for(lambda: self.running() is not None and not self._doomed)

    def met(self):
        """Counts by kind. A command's fault counts only once a call has met it."""
        counts = Counter()
        for fault, count in self._struck.items():
            counts[OF_COMMANDS[fault][0] if fault in OF_COMMANDS else fault] += count
        roles = {role for role, _ in OF_COMMANDS.values()}
        return counts - Counter({role: self.cluster.unmet(role) for role in roles})


def overlaps(cluster, results):
    """Pairs of jobs for one key that were in the queue at the same time, pending or running."""
    records = results.glob("sweeps/*/*/jobs/*/submission-*.json")
    folders = {Submission.read(file).name: file.parent for file in records}
    stays = {folder: [] for folder in folders.values()}
    for came, left, name in sorted(cluster.stays()):
        if name in folders:
            stays[folders[name]].append((came, left, name))
    assert all(stays.values()), "each key has had a job"
    pairs = (pair for each in stays.values() for pair in pairwise(each))
    return [(a[2], b[2]) for a, b in pairs if a[2] != b[2] and b[0] < a[1]]
