"""What a population costs beyond its training: python -m tests.benchmarks.population"""

import os
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

from firnline.cluster.allocation import Allocation
from firnline.cluster.ray_session import ray_session
from firnline.lineage.ledger import Ledger
from tests import chain
from tests.campaigns import Campaign
from tests.training.in_process import finished

POPULATION, GENERATIONS, CPUS = 4, 12, 2

TRAINER = """
    import os, time, torch, chain

    def train(trial):
        with open(os.environ["STAMPS"], "a") as stamps:
            print(trial.generation, time.time(), file=stamps)
        return chain.train(trial)
"""


def per_call(stamps):
    """Seconds per trial and generation, from generation 2 on, which leaves start-up out."""
    starts = {}
    for line in stamps.read_text().splitlines():
        generation, stamp = line.split()
        starts.setdefault(int(generation), float(stamp))
    return (starts[GENERATIONS] - starts[2]) / ((GENERATIONS - 2) * POPULATION)


def ours(folder):
    campaign = Campaign.create(folder)
    campaign.write("timed.py", TRAINER)
    sizes = {"population": POPULATION, "generations": GENERATIONS, "resources": {"cpus": CPUS}}
    campaign.configure(sweeps={"s": chain.SWEEP | sizes | {"trainer": "timed.py:train"}})
    campaign.env["STAMPS"] = str(folder / "stamps")
    campaign.run_here()
    return per_call(folder / "stamps")


def stock(folder):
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
                    print(self.iteration + 1, time.time(), file=file)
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
    return per_call(stamps)


def resume(folder):
    """Seconds per record from a new job's start to generation 51's first call, under PB2."""
    campaign = Campaign.create(folder)
    campaign.write("timed.py", TRAINER)
    stamps = folder / "stamps"
    os.environ["STAMPS"] = str(stamps)
    sweep = chain.SWEEP | {"trainer": "timed.py:train", "scheduler": "pb2", "population": 16}
    with mock.patch("firnline.training.schedulers._Pb2._modelled", return_value=None):
        finished(campaign, **sweep | {"generations": 50})  # Drawing instead fills it quickly.
    assert len(Ledger(campaign.folders("s")[0]).by_id) == 800
    stamps.unlink()
    campaign.configure(sweeps={"s": sweep | {"generations": 51}})
    start = time.time()
    campaign.run_here()
    return (float(stamps.read_text().split()[1]) - start) / 800


def main():
    with tempfile.TemporaryDirectory() as name:
        theirs, own = stock(Path(name, "stock")), ours(Path(name, "ours"))
        print(f"per trial and generation: Firnline {own:.4f} s, stock {theirs:.3f} s")
        print(f"ratio {own / theirs:.4f} (target: at most 0.1)", flush=True)
        per_record = resume(Path(name, "resume"))
        print(f"resuming a 16 x 50 PB2 ledger: {per_record:.4f} s per record, start-up included")
    sys.exit(own / theirs > 0.1 or per_record > 0.1)


if __name__ == "__main__":
    main()
