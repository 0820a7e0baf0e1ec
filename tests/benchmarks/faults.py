"""200 seeded faults under `firnline submit`: python -m tests.benchmarks.faults [SEED [PBT RUNS]]

The campaign is two grids, sent as arrays: single calls, and PBT runs on Ray. Its calls wait for
the faults, so that few runs meet all of them, and meet them at every generation. Ray gives up
if it takes 30 seconds to start, so on a busy machine ask for 0 PBT runs.
"""

import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

from firnline.compute.batch.submitted import SubmittedFolder
from firnline.core.files import replace_file
from tests import chain
from tests.campaigns import Campaign, wait_for
from tests.compute.lsf import storm
from tests.compute.lsf.launches import kill
from tests.lsf.stand_in import StandIn
from tests.lsf.state import Store

TOTAL, STEPS, SINGLES, POPULATION = 200, 3, 12, 2
ENDS = ("crash", "TERM_PREEMPT", "TERM_RUNLIMIT")
FAULTS = (*ENDS, "controller", "bjobs", "bhist", "bsub", "unheard bsub", "forget", "odd state")

TRAINER = """
    import os, pathlib, time, chain

    def train(trial):
        step = trial.params.get("step", trial.generation)
        while int(pathlib.Path(os.environ["STEP"]).read_text()) < step:
            time.sleep(0.3)
        return chain.train(trial)
"""


class Weather:
    def __init__(self, lsf, folder, seed):
        self.lsf, self.folder, self.rng = lsf, folder, random.Random(seed)

    def wait_for(self, condition):
        found = wait_for(lambda: self.folder.outcome() or condition(), seconds=900)
        assert not self.folder.outcome(), self.folder.started()[-1].log.read_text()[-3000:]
        return found

    def running(self, controllers):
        jobs = [job for job in self.lsf.jobs("RUN") if not job["reason"] and not job["shown"]]
        alike = [job for job in jobs if ("controller" in job["name"]) == controllers]
        return [job for job in alike if job["sessions"] and len(self.lsf.processes(job)) > 1]

    def with_successor(self):
        waiting = {job["after"] for job in self.lsf.jobs("PEND")}
        known = len(self.folder.queued()) == 2 and all(s.job_id for s in self.folder.queued())
        return [job for job in self.running(True) if known and job["id"] in waiting]

    def end(self, reason, controller=False):
        jobs = self.wait_for(self.with_successor if controller else lambda: self.running(False))
        self.lsf.end(self.rng.choice(jobs), reason)

    def strike(self, fault):
        lsf, rng = self.lsf, self.rng
        if fault in ENDS or fault == "controller":
            self.end(rng.choice(ENDS) if fault == "controller" else fault, fault == "controller")
        elif fault == "forget":
            for job in lsf.jobs("DONE", "EXIT"):
                if not job["forgotten"]:
                    lsf.change(job, forgotten=True, no_history=rng.random() < 0.5)
        elif fault == "odd state":
            job = rng.choice(self.wait_for(lambda: self.running(False)))
            lsf.change(job, shown=rng.choice(["UNKWN", "SSUSP", "ZOMBI"]))
            polls = len(lsf.calls("bjobs"))
            self.wait_for(lambda: len(lsf.calls("bjobs")) > polls)
            lsf.change(job, shown=None)
        elif fault == "bjobs":
            lsf.fault("bjobs", rng.choice(["fail", "truncate"]))
        else:
            lsf.fault(fault.split()[-1], "accept-then-fail" if "unheard" in fault else "fail")

    def unmet(self):
        """Faults that wait for a call of their command."""
        return sum(map(len, Store(self.lsf.folder).site()["faults"].values()))


def histories(campaign):
    runs = (run for name in ("single", "search") for run in campaign.lineages(name))
    return {run["key"]: chain.history(run) for run in runs}


def weather(campaign, lsf, gate, seed, searches):
    """Counts the faults."""
    campaign.write("profiles/lsf/site.yaml", "settle_time: 1\nmax_attempts: 1000")
    lsf.set(slots=SINGLES + searches + 1, noise=True, lag=1, kill_interval=5)
    campaign.firnline("submit", "--seconds-between-status-checks", "1")
    [folder] = SubmittedFolder.every(campaign.results)
    storm, seen = Weather(lsf, folder, seed), Counter()
    for step in range(1, STEPS + 1):
        while seen.total() - storm.unmet() < TOTAL * step // STEPS:
            for fault in storm.rng.sample(FAULTS, len(FAULTS)):
                storm.strike(fault)
                seen[fault] += 1
            print(f"{seen.total()} faults, {len(lsf.jobs())} jobs", flush=True)
        replace_file(gate, str(step).encode())
        due = step * (SINGLES // STEPS + searches * POPULATION)
        if step < STEPS:
            storm.wait_for(
                lambda n=due: len(list(campaign.results.glob("*/*/*/ledger/*.json"))) >= n
            )
    assert wait_for(folder.outcome, seconds=900) == "has finished", folder.outcome()
    wait_for(lambda: not lsf.jobs("RUN"))
    return seen.total() - storm.unmet(), dict(seen)


def paced_campaign(folder, gate, step, searches):
    campaign = Campaign.create(folder)
    campaign.write("paced.py", TRAINER)
    campaign.env["STEP"] = str(gate)
    gate.write_text(str(step))
    points = {"params.step": list(range(1, STEPS + 1)), "seed": list(range(SINGLES // STEPS))}
    search = {
        "population": POPULATION,
        "generations": STEPS,
        "grid": {"seed": list(range(searches))},
    }
    paced = {"trainer": "paced.py:train"}
    sweeps = {"single": paced | {"grid": points}}
    if searches:
        sweeps["search"] = chain.SWEEP | paced | search
    campaign.configure(sweeps=sweeps)
    return campaign


def main(seed=5, searches=2):
    with tempfile.TemporaryDirectory() as scratch:
        undisturbed = paced_campaign(Path(scratch, "calm"), Path(scratch, "open"), STEPS, searches)
        beside = undisturbed.start("--cores", "2")
        campaign = paced_campaign(
            Path(scratch, "campaign"), gate := Path(scratch, "step"), 0, searches
        )
        lsf = StandIn(Path(scratch, "lsf", "state"))
        campaign.env |= lsf.environment
        try:
            met, faults = weather(campaign, lsf, gate, seed, searches)
            assert beside.wait() == 0, beside.log.read_text()
            overlaps, left = storm.overlaps(lsf), lsf.processes()
        finally:
            lsf.close()
            kill(beside)
        calm = histories(undisturbed)
        equal = sum(calm[key] == history for key, history in histories(campaign).items())
        jobs = lsf.jobs()
        print(f"{met} faults were met, of {faults}")
        print(
            f"{len(jobs)} jobs, of which {sum(bool(job['index']) for job in jobs)} in arrays and "
            f"{sum('controller' in job['name'] for job in jobs)} controllers"
        )
        print(f"{equal} of {SINGLES + searches} lineages equal the undisturbed campaign's")
        print(f"Jobs of one key at once: {overlaps}. Processes left: {len(left)}")
    return int(equal != SINGLES + searches or bool(overlaps or left))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
