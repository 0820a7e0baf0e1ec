"""`jobs: 3` against `nodes: 3` on a partly busy Slurm: python -m tests.benchmarks.elastic

Each side has a real Slurm of its own, with three nodes of three CPUs, and both run at the same
time. When a side submits, other jobs take two of its nodes, for 30 and 150 seconds. Nine trials
run under PBT for 4 generations, and then under halving for 9. A call sleeps for 20 seconds, in
place of training. Times are Slurm's own: from the other jobs' start to the end of the run's last
job, and the sum over the run's jobs of CPUs times seconds.
"""

import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from firnline.compute.slurm.system import expand_nodes
from tests import chain
from tests.campaigns import Campaign, wait_for
from tests.slurm.cluster import Cluster

CPUS, POPULATION, CALL_SECONDS = 3, 9, 20
BUSY_SECONDS = {"node2": 30, "node3": 150}
MOST_SLOT_TIME = 0.6

TRAINER = f"""
    import time, chain

    def train(trial):
        time.sleep({CALL_SECONDS})
        return chain.train(trial)
"""


@dataclass(frozen=True)
class Side:
    seconds: float
    slot_seconds: float
    history: tuple


def measure(folder, scheduler, generations, setting):
    campaign = Campaign.create(folder / f"{scheduler}-{setting}")
    campaign.write("sleeping.py", TRAINER)
    sweep = {"trainer": "sleeping.py:train", "scheduler": scheduler, "population": POPULATION}
    sweep |= {"generations": generations, "resources": {"cpus": CPUS, setting: 3}}
    campaign.configure(sweeps={"s": chain.SWEEP | sweep})
    with Cluster(["MinJobAge=3600"], cpus=CPUS) as slurm:
        campaign.env |= slurm.environment
        slurm.hold()
        others = [
            slurm.submit(f"sleep {seconds}", f"--nodelist={node}", "--exclusive")
            for node, seconds in BUSY_SECONDS.items()
        ]
        launch = campaign.start("--profile", "slurm")
        wait_for(lambda: len(slurm.jobs()) > len(others), "the submission")
        slurm.release()
        assert launch.wait() == 0, launch.log.read_text()
        ours = partial(_ours, slurm, others)
        wait_for(lambda: not ours("RUNNING,PENDING,COMPLETING"), "the run's jobs to end")
        began = min(_time(job.start) for job in slurm.jobs() if job.id in others)
        ran = [job for job in ours("all") if job.nodes]
    held = [len(expand_nodes(job.nodes)) * (_time(job.end) - _time(job.start)) for job in ran]
    seconds = max(_time(job.end) for job in ran) - began
    return Side(seconds, CPUS * sum(held), chain.history(campaign.lineages("s")[0]))


def _ours(slurm, others, states):
    return [job for job in slurm.jobs(states) if job.id not in others]


def _time(text):
    return datetime.fromisoformat(text).timestamp()


def compare(folder, scheduler, generations):
    with ThreadPoolExecutor() as both:
        sides = both.map(partial(measure, folder, scheduler, generations), ("jobs", "nodes"))
        elastic, fixed = sides
    assert elastic.history == fixed.history
    for name, side in (("jobs", elastic), ("nodes", fixed)):
        print(f"{scheduler}, {name}: 3: {side.seconds:.0f} s, {side.slot_seconds:.0f} slot seconds")
    return elastic.seconds / fixed.seconds, elastic.slot_seconds / fixed.slot_seconds


def main():
    with tempfile.TemporaryDirectory() as folder:
        time, _ = compare(Path(folder), "pbt", 4)
        _, slot_time = compare(Path(folder), "halving", 9)
    print(f"PBT takes {time:.2f} times as long (target: below 1)")
    print(f"halving holds {slot_time:.2f} times the slot time (target: {MOST_SLOT_TIME} or less)")
    return int(time >= 1 or slot_time > MOST_SLOT_TIME)


if __name__ == "__main__":
    sys.exit(main())
