"""SAC, APPO and PPO with an LSTM, each against itself shown shuffled fields, on held-out data.

The agent must say whether it rained much. For the LSTM that rain has left the window, so only a
memory can tell. Then the bytes of SAC's buffer over 4 x 100 x 100 fields, against the images
that it points to, each counted once. The data is synthetic. Arguments pick parts: `SAC buffer`.
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from firnline import Source, Trial, open_windows
from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.ray_session import ray_session
from tests.campaigns import Campaign
from tests.train.rl.ensembles import SPLIT, rain_windows, small_ensemble, write_member

SAC = {"steps": 3072, "gamma": 0, "lr": 3e-3, "training_intensity": 8}
SAC |= {"train_batch_size_per_learner": 64, "num_steps_sampled_before_learning_starts": 512}
APPO = {"steps": 4096, "gamma": 0, "lr": 3e-3, "train_batch_size_per_learner": 128}
LSTM = {"steps": 12288, "gamma": 0, "lr": 3e-3, "train_batch_size_per_learner": 640}
LSTM |= {"minibatch_size": 160}
AGENTS = {
    "SAC": ({"algorithm": "sac"}, SAC),
    "SAC, continuous": ({"algorithm": "sac", "env_config": {"continuous": True}}, SAC),
    "APPO": ({"algorithm": "appo"}, APPO),
    "PPO with an LSTM": ({"use_lstm": True, "env_config": {"delay": 2}}, LSTM),
}


def trained(folder, windows, rllib, params):
    from firnline.train.builtin import ppo
    from tests.train.rl.systems import Guess

    folder.mkdir()
    places = {"checkpoint_dir": folder, "work_dir": folder, "rllib": {"env": Guess, **rllib}}
    ppo.train(trial := Trial(id="t", generation=1, params=params, seed=0, data=windows, **places))
    same = {"generation": 1, "params": params, "checkpoint_dir": folder, "trial_dir": folder}
    return replace(trial, source=Source(trial_id="t", checkpoint_id="c", **same))


def large_windows(folder):
    campaign, random = Campaign.create(folder), np.random.default_rng(0)
    for member in range(4):
        fields = {name: random.random((24, 100, 100)) for name in ("pr", "a", "b", "c")}
        write_member(folder / f"data/m{member}.nc", np.arange(24), **fields)
    dataset = {"files": "data/{member}.nc", "variables": list(fields), "synthetic": True}
    campaign.configure(
        datasets={"d": dataset}, windows={"w": {"dataset": "d", "length": 1, "split": SPLIT}}
    )
    campaign.run_here()
    return open_windows(campaign.folders("w", "windows")[0])


def main():
    torch.set_num_threads(1)
    wanted = sys.argv[1:] or [*AGENTS, "buffer"]
    with tempfile.TemporaryDirectory() as name, ray_session(Allocation.local(1)):
        from firnline.train.builtin import ppo

        scratch, missed = Path(name), False
        windows = rain_windows(small_ensemble(scratch / "small"))
        for title, (rllib, params) in AGENTS.items():
            if title not in wanted:
                continue
            start = time.process_time()
            scores = ppo.evaluate(trained(scratch / title, windows, rllib, params))
            own, shuffled = scores["test_reward"], scores["test_reward_shuffled"]
            took = time.process_time() - start
            print(f"{title}: {own:.2f}, shuffled {shuffled:.2f}, {took:.0f} CPU s", flush=True)
            missed |= own < shuffled + 0.1

        if "buffer" not in wanted:
            return int(missed)
        filling = {"steps": 2048, "num_steps_sampled_before_learning_starts": 10**6}
        large = large_windows(scratch / "large")
        trial = trained(scratch / "buffer", large, {"algorithm": "sac"}, filling)
        file = trial.checkpoint_dir / "replay.npz"
        per_step = file.stat().st_size / len(np.load(file)["reward"])
        image = large.gather(large.train.pointers[:1]).nbytes
        print(f"buffer: {per_step:.0f} bytes a step, image {image}, ratio 1/{image / per_step:.0f}")
    return int(missed or per_step > image / 1000)


if __name__ == "__main__":
    sys.exit(main())
