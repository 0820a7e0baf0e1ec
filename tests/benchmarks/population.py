"""What a population costs beyond its training: python -m tests.benchmarks.population

A call either sleeps for half a second, in place of training, or returns at once. The target applies
to the first. In the second, one of Tune's workers can finish a whole generation before another has
started, and Tune always keeps one: it then pays for no start-up, but trains nothing in parallel.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.ray_session import ray_session
from firnline.train.lineage.ledger import Ledger
from tests import chain
from tests.campaigns import Campaign
from tests.train.runs.in_process import finished

POPULATION, GENERATIONS, CPUS = 4, 12, 2

TRAINER = """
    import os, time, torch, chain

    def train(trial):
        with open(os.environ["STAMPS"], "a") as stamps:
            print(trial.generation, time.time(), os.getpid(), file=stamps)
        time.sleep(trial.params.get("seconds", 0))
        return chain.train(trial)
"""


def overhead(stamps, seconds):
    """Seconds lost per trial and generation, from generation 2 on, and how many workers trained."""
    starts, workers = {}, set()
    for line in stamps.read_text().splitlines():
        generation, stamp, worker = line.split()
        starts.setdefault(int(generation), float(stamp))
        workers.add(worker)
    per_call = (starts[GENERATIONS] - starts[2]) / ((GENERATIONS - 2) * POPULATION)
    return per_call - seconds / CPUS, len(workers)


def ours(folder, seconds):
    campaign = Campaign.create(folder)
    campaign.write("timed.py", TRAINER)
    sizes = {"population": POPULATION, "generations": GENERATIONS, "resources": {"cpus": CPUS}}
    sizes["params"] = chain.SWEEP["params"] | {"seconds": seconds}
    campaign.configure(sweeps={"s": chain.SWEEP | sizes | {"trainer": "timed.py:train"}})
    campaign.env["STAMPS"] = str(folder / "stamps")
    campaign.run_here()
    return overhead(folder / "stamps", seconds)


def stock(folder, seconds):
    folder.mkdir()
    stamps = folder / "stamps"
    with ray_session(Allocation.local(CPUS)):
        import random

        from ray import tune

        class Trainer(tune.Trainable):
            def setup(self, config):
                import torch  # noqa: F401

            def step(self):
                with stamps.open("a") as file:
                    print(self.iteration + 1, time.time(), os.getpid(), file=file)
                time.sleep(seconds)
                return {"loss": random.random()}

            def save_checkpoint(self, checkpoint_dir):
                Path(checkpoint_dir, "weights").write_text("x" * 64)

            def load_checkpoint(self, checkpoint_dir):
                Path(checkpoint_dir, "weights").read_text()

            def reset_config(self, config):
                return True

        scheduler = tune.schedulers.PopulationBasedTraining(
            time_attr="training_iteration",
            perturbation_interval=1,
            hyperparam_mutations={"lr": tune.loguniform(1e-4, 1e-1)},
            synch=True,
        )
        search = {"metric": "loss", "mode": "min", "num_samples": POPULATION}
        tune.Tuner(
            Trainer,
            tune_config=tune.TuneConfig(scheduler=scheduler, reuse_actors=True, **search),
            run_config=tune.RunConfig(
                storage_path=str(folder), stop={"training_iteration": GENERATIONS}, verbose=0
            ),
        ).fit()
    return overhead(stamps, seconds)


def resume(folder):
    """Seconds per record from a new job's start to generation 51's first call, under PB2."""
    campaign = Campaign.create(folder)
    campaign.write("timed.py", TRAINER)
    stamps = folder / "stamps"
    os.environ["STAMPS"] = str(stamps)
    sweep = chain.SWEEP | {"trainer": "timed.py:train", "scheduler": "pb2", "population": 16}
    finished(campaign, **sweep | {"generations": 50})
    assert len(Ledger(campaign.folders("s")[0]).by_id) == 800
    stamps.unlink()
    campaign.configure(sweeps={"s": sweep | {"generations": 51}})
    start = time.time()
    campaign.run_here()
    return (float(stamps.read_text().split()[1]) - start) / 800


def main():
    with tempfile.TemporaryDirectory() as name:
        ratios = {}
        for seconds in (0.5, 0):
            theirs, their_workers = stock(Path(name, f"stock{seconds}"), seconds)
            own, own_workers = ours(Path(name, f"ours{seconds}"), seconds)
            ratios[seconds] = own / theirs
            print(
                f"calls of {seconds} s: Firnline {own:.4f} s on {own_workers} worker(s), stock "
                f"{theirs:.3f} s on {their_workers}, ratio {own / theirs:.3f} (target 0.05)",
                flush=True,
            )
        per_record = resume(Path(name, "resume"))
        print(f"resuming a 16 x 50 PB2 ledger: {per_record:.4f} s per record, start-up included")
    sys.exit(ratios[0.5] > 0.05 or per_record > 0.1)


if __name__ == "__main__":
    main()
