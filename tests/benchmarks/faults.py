"""The test suite's storm of faults, over 20 PBT runs: python -m tests.benchmarks.faults [SEED]

Each run starts a Ray, which is too slow for the suite; its runs are single calls.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from tests import chain
from tests.campaigns import Campaign
from tests.executor import storm
from tests.lsf.stand_in import StandIn

RUNS = 20

# Slow enough for a kill to land between two generations of a run.
TRAINER = """
    import time, chain

    def train(trial):
        time.sleep(0.15)
        return chain.train(trial)
"""


def histories(campaign):
    return {run["key"]: chain.history(run) for run in campaign.lineages("grid")}


def main(seed):
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign.create(Path(scratch, "campaign"))
        campaign.write("paced.py", TRAINER)
        grid = {"trainer": "paced.py:train", "grid": {"seed": list(range(RUNS))}}
        campaign.configure(sweeps={"grid": chain.SWEEP | grid})
        campaign.snakemake("--cores", "2", timeout=3600)
        calm = histories(campaign)
        shutil.rmtree(campaign.results)

        lsf = StandIn(Path(scratch, "lsf", "state"))
        campaign.env |= lsf.environment
        try:
            faults = storm.weather(campaign, lsf, seed, every=11)
            overlaps, left = storm.overlaps(lsf), lsf.processes()
        finally:
            lsf.close()
        equal = sum(calm[key] == history for key, history in histories(campaign).items())
        resumed = sum(len(run["jobs"]) > 1 for run in campaign.lineages("grid"))
        print(f"Faults: {dict(faults)}")
        print(f"{len(lsf.jobs())} jobs; {resumed} runs took several attempts")
        print(f"{equal} of {RUNS} lineages equal the undisturbed campaign's")
        print(f"Jobs of one key at once: {len(overlaps)}. Processes left: {len(left)}")
    return int(equal != RUNS or bool(overlaps or left))


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if sys.argv[1:] else 5))
