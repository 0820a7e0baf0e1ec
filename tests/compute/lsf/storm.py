"""A grid of runs under seeded faults: outages, unclear submissions, killed jobs and launches."""

import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

from tests.campaigns import wait_for
from tests.compute.lsf.launches import LSF, kill

FAULTS = ("outage", "unclear bsub", "crash", "preempt", "wall time", "forget", "kill launch")


def weather(campaign, lsf, seed, every=1):
    """Run the campaign, with a fault at `every`-th ledger record. Counts the faults."""
    rng, seen = random.Random(seed), Counter()
    faults = [fault for _ in range(3) for fault in rng.sample(FAULTS, len(FAULTS))]
    campaign.write("profiles/lsf/site.yaml", "settle_time: 2\nmax_attempts: 10")
    lsf.set(slots=2, noise=True, lag=1, kill_interval=5)
    arguments = (*LSF, "--jobs", "6")
    process, due = campaign.start(*arguments), 1

    def has_news():
        records = campaign.results.glob("sweeps/*/*/ledger/*.json")
        return process.poll() is not None or (len(list(records)) >= due and lsf.jobs("RUN"))

    try:
        while wait_for(has_news, "a record", 900) and process.poll() is None:
            due += every
            running = lsf.jobs("RUN")
            if not faults or not running:
                continue
            seen[fault := faults.pop()] += 1
            if fault == "outage":
                lsf.fault("bjobs", "fail", "truncate")
                lsf.fault("bsub", "fail")
            elif fault == "unclear bsub":
                lsf.fault("bsub", "accept-then-fail")
            elif fault == "forget":
                for job in lsf.jobs("DONE", "EXIT"):
                    lsf.change(job, forgotten=True, no_history=rng.random() < 0.5)
            elif fault == "kill launch":
                kill(process)
                process = campaign.start(*arguments)
            else:
                reason = {"preempt": "TERM_PREEMPT", "wall time": "TERM_RUNLIMIT"}.get(fault, fault)
                lsf.end(rng.choice(running), reason)
        assert process.returncode == 0, process.log.read_text()
    finally:
        if process.poll() is None:
            kill(process)
    lsf.wait_until_idle()
    return seen


def overlaps(lsf):
    """Pairs of jobs for one key that LSF had at the same time, pending or running."""
    by_key = {}
    for job in (job for job in lsf.jobs() if "controller" not in job["name"]):
        by_key.setdefault(Path(job["output"]).parent.resolve(), []).append(job)
    pairs = (pair for jobs in by_key.values() for pair in pairwise(jobs))
    return [(a["id"], b["id"]) for a, b in pairs if b["submitted"] < a["ended"]]
