"""What `tune:` costs beyond its training, against a synchronous Tuner on the same function.

Each step sleeps for half a second and reports a checkpoint. The method is that of `population`.
"""

import os
import runpy
import sys
import tempfile
from pathlib import Path

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.ray_session import ray_session
from tests import chain
from tests.benchmarks.population import CPUS, GENERATIONS, POPULATION, overhead
from tests.campaigns import Campaign

SECONDS = 0.5
FUNCTION = f"""
    import os, random, tempfile, time
    from pathlib import Path
    from ray import tune

    def train(config):
        import torch

        checkpoint = tune.get_checkpoint()
        step = int(Path(checkpoint.path, "step").read_text()) if checkpoint else 0
        while True:
            step += 1
            with open(config["stamps"], "a") as stamps:
                print(step, time.time(), os.getpid(), file=stamps)
            time.sleep({SECONDS})
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "step").write_text(str(step))
                saved = tune.Checkpoint.from_directory(folder)
                tune.report({{"loss": random.random()}}, checkpoint=saved)
"""


def ours(campaign, stamps):
    sweep = chain.SWEEP | {"trainer": None, "tune": "timed.py:train", "resources": {"cpus": CPUS}}
    sweep |= {"population": POPULATION, "generations": GENERATIONS}
    sweep["params"] = sweep["params"] | {"stamps": str(stamps)}
    sweep["accept"] = ["unused-param"]  # It only measures what a call costs.
    campaign.configure(sweeps={"s": sweep})
    campaign.run_here()
    return overhead(stamps, SECONDS)


def stock(campaign, stamps):
    with ray_session(Allocation.local(CPUS)):
        from ray import tune

        space = {"lr": tune.loguniform(1e-4, 1e-1)}
        scheduler = tune.schedulers.PopulationBasedTraining(
            "training_iteration", perturbation_interval=1, hyperparam_mutations=space, synch=True
        )
        search = {"metric": "loss", "mode": "min", "num_samples": POPULATION}
        tune.Tuner(
            runpy.run_path(campaign.path / "timed.py")["train"],
            param_space=space | {"stamps": str(stamps)},
            tune_config=tune.TuneConfig(scheduler=scheduler, reuse_actors=True, **search),
            run_config=tune.RunConfig(
                storage_path=str(stamps.parent), stop={"training_iteration": GENERATIONS}, verbose=0
            ),
        ).fit()
    return overhead(stamps, SECONDS)


def main():
    with tempfile.TemporaryDirectory() as name:
        campaign = Campaign.create(Path(name, "campaign"))
        campaign.write("timed.py", FUNCTION)
        own, _ = ours(campaign, Path(name, "ours"))
        theirs, _ = stock(campaign, Path(name, "theirs"))
    print(f"Firnline {own:.4f} s, Tuner {theirs:.3f} s, ratio {own / theirs:.3f} (target 0.05)")
    print(f"load {os.getloadavg()[1]:.1f}")
    return int(own > theirs / 20)


if __name__ == "__main__":
    sys.exit(main())
