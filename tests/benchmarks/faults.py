"""Seeded faults under `firnline submit`, 500 on each batch system.

    python -m tests.benchmarks.faults [--faults N] [--seed N] [--searches N] [--profiles lsf slurm]

The campaign is a grid of single calls, sent as an array, and a PBT run on Ray. Its calls wait for
the faults, so that few runs meet all of them, and meet them at every generation. Ray gives up if
it takes 30 seconds to start, so on a busy machine ask for 0 searches.
"""

import argparse
import shutil
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from firnline.compute.batch.submitted import SubmittedFolder
from firnline.core.files import replace_file
from tests import chain
from tests.campaigns import Campaign, wait_for
from tests.compute.batch import clusters
from tests.compute.batch.storm import ENDS, OF_COMMANDS, TRAINER, Storm, overlaps
from tests.lsf.stand_in import StandIn
from tests.slurm.cluster import Cluster

STEPS, SEEDS, POPULATION = 4, 2, 2
ROUND = (*ENDS, *OF_COMMANDS, *OF_COMMANDS, "failed list", "odd state", "outage", "forget")
SITE = "settle_time: 1\nmax_attempts: 1000\ncommand_timeout: 5"


def paced_campaign(folder, step, searches):
    campaign = Campaign.create(folder)
    campaign.write("paced.py", TRAINER)
    campaign.env["STEP"] = str(gate := folder.with_suffix(".step"))
    gate.write_text("." * step)
    paced = {"trainer": "paced.py:train"}
    points = {"params.step": list(range(1, STEPS + 1)), "seed": list(range(SEEDS))}
    sweeps = {"single": paced | {"grid": points}}
    if searches:
        size = {"population": POPULATION, "generations": STEPS}
        sweeps["search"] = chain.SWEEP | paced | size | {"grid": {"seed": list(range(searches))}}
    campaign.configure(sweeps=sweeps)
    return campaign


def histories(campaign):
    runs = (run for name in ("single", "search") for run in campaign.lineages(name))
    return {run["key"]: chain.history(run) for run in runs}


def start_cluster(profile, folder, room, stack):
    folder.mkdir()
    if profile == "lsf":
        stand_in = StandIn(folder / "state")
        stack.callback(stand_in.close)
        stand_in.set(slots=room, noise=True, lag=1, kill_interval=5)
        return clusters.Lsf(stand_in)
    settings = [*clusters.Slurm.settings(folder), "MinJobAge=2"]
    return clusters.Slurm(stack.enter_context(Cluster(settings, nodes=room, cpus=1)), folder)


def weather(campaign, cluster, options):
    """Counts the faults that were met."""
    profile = cluster.system.profile
    campaign.write(f"profiles/{profile}/site.yaml", SITE)
    campaign.firnline("submit", "--profile", profile, "--seconds-between-status-checks", "1")
    [folder] = SubmittedFolder.every(campaign.results)

    def check():
        assert not folder.outcome(), folder.started()[-1].log.read_text()[-3000:]

    def with_successor(storm):
        """Until a controller has sent its successor, its end is the launch's."""
        latest = folder.submissions()[-1]
        waits = latest.read().job_id and not latest.read().ending and not latest.started_as()
        return waits and folder.is_running() and storm.running(is_controller=True)

    def end_controller(storm):
        [job] = storm.wait_for(lambda: with_successor(storm))
        storm.end(job, storm.rng.choice(ENDS))

    storm, rounds = Storm(cluster, campaign.results, options.seed, end_controller, check), 0
    for step in range(1, STEPS + 1):
        while storm.met().total() < options.faults * step // STEPS:
            rounds += 1
            faults = [*ROUND, "controller"] if rounds % 3 == 1 else list(ROUND)
            for fault in storm.rng.sample(faults, len(faults)):
                # More would only pile up, and keep every job from being sent.
                if fault not in OF_COMMANDS or cluster.unmet(OF_COMMANDS[fault][0]) < 4:
                    storm.strike(fault)
            print(f"{profile}: {storm.met().total()} faults", flush=True)
        if step == STEPS:
            storm.settle()
        replace_file(Path(campaign.env["STEP"]), b"." * step)
        due = step * (SEEDS + options.searches * POPULATION)
        if step < STEPS:
            storm.wait_for(
                lambda n=due: len(list(campaign.results.glob("*/*/*/ledger/*.json"))) >= n
            )
    assert wait_for(folder.outcome, seconds=900) == "has finished", folder.outcome()
    wait_for(lambda: not cluster.jobs("RUN", "COMPLETING"))
    return storm.met()


def run_on(profile, scratch, calm, options):
    """True if nothing went wrong."""
    campaign = paced_campaign(scratch / profile, 0, options.searches)
    with ExitStack() as stack:
        cluster = start_cluster(profile, scratch / f"{profile}-cluster", len(calm) + 2, stack)
        campaign.env |= cluster.environment
        met = weather(campaign, cluster, options)
        twice, jobs = overlaps(cluster, campaign.results), len(cluster.stays())
    equal = sum(calm[key] == history for key, history in histories(campaign).items())
    print(
        f"{profile}: {met.total()} faults were met by {jobs} jobs: {dict(met)}\n"
        f"{profile}: {equal} of {len(calm)} lineages equal the undisturbed campaign's\n"
        f"{profile}: jobs of one key at once: {twice}",
        flush=True,
    )
    return equal == len(calm) and not twice


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--faults", type=int, default=500, help="on each system")
    parser.add_argument("--seed", type=int, default=5)
    parser.add_argument("--searches", type=int, default=1)
    parser.add_argument("--profiles", nargs="+", default=["lsf", "slurm"])
    options = parser.parse_args()
    scratch = Path(tempfile.mkdtemp(prefix="firnline-faults-"))
    print(f"Working in {scratch}, which is kept if anything goes wrong.", flush=True)
    undisturbed = paced_campaign(scratch / "calm", STEPS, options.searches)
    undisturbed.run_here()
    calm = histories(undisturbed)
    assert len(calm) == STEPS * SEEDS + options.searches
    with ThreadPoolExecutor() as threads:
        runs = [threads.submit(run_on, name, scratch, calm, options) for name in options.profiles]
        for run in runs:
            run.add_done_callback(lambda done: done.exception() and print(done.exception()))
    if not all(run.result() for run in runs):
        return 1
    shutil.rmtree(scratch, ignore_errors=True)
    return 0


if __name__ == "__main__":
    sys.exit(main())
