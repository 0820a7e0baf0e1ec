"""PPO with pointers against PPO with images in the observation, on synthetic fields.

Frames are 4 x 100 x 100, windows 4 long, and one remote env runner samples. Each side runs in a
process and a Ray of its own. It needs Linux, about 8 GB of memory and 2.5 GB of disk.

The image side estimates values for the whole train batch at once, as RLlib's own modules do. So
the ratios of memory and speed measure pointers and the chunked value pass together.
"""

import json
import os
import pickle
import select
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from firnline import Trial, open_windows
from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.ray_session import ray_session
from tests.campaigns import REPO, Campaign
from tests.train.rl.ensembles import SPLIT, write_member

DAYS = 150
BATCH = 1024
ITERATIONS = 4
SETTINGS = {"train_batch_size_per_learner": BATCH, "minibatch_size": 128, "num_epochs": 4}


def build(folder, days):
    campaign = Campaign.create(folder)
    random, names = np.random.default_rng(0), ["pr", "tas", "psl", "uas"]
    for member in range(4):
        fields = {name: random.random((days, 100, 100), np.float32) for name in names}
        write_member(folder / f"data/m{member}.nc", np.arange(days), **fields)
    campaign.configure(
        datasets={"d": {"files": "data/{member}.nc", "variables": names, "synthetic": True}},
        windows={"w": {"dataset": "d", "length": 4, "split": SPLIT}},
    )
    campaign.run_here()
    return campaign.folders("w", "windows")[0]


def family(process):
    return [process, *process.children(recursive=True)]


def cpu_seconds():
    return sum(sum(process.cpu_times()[:2]) for process in family(psutil.Process()))


def megabytes(processes):
    """Private memory, and that plus Ray's object store. The page cache is in neither."""
    private = store = 0
    for process in processes:
        with suppress(OSError, KeyError):
            lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
            sizes = {line.split(":")[0]: line.split()[1] for line in lines if line[:3] == "Rss"}
            private += int(sizes["RssAnon"])
            store = max(store, int(sizes["RssShmem"]))
    return np.array([private, private + store]) / 1024


def train(side, folder):
    """Runs in the measured process, and trains one iteration for each line of its input."""
    import torch
    from ray.rllib.algorithms.ppo import PPOConfig

    from firnline import rl
    from firnline.train.rl.algorithm import RestartingPPO
    from tests.train.rl.images import with_images
    from tests.train.rl.systems import Tank

    torch.set_num_threads(1)
    config = PPOConfig(RestartingPPO).training(**SETTINGS).debugging(seed=0)
    config.env_runners(num_env_runners=1, num_envs_per_env_runner=16, sample_timeout_s=None)
    config = rl.configure(config, Tank, open_windows(folder))
    algorithm = (with_images(config) if side == "images" else config).build_algo()
    print("ready", flush=True)
    results, spent = [], []
    for _ in sys.stdin:
        before = cpu_seconds()
        results.append(algorithm.train())
        spent.append(cpu_seconds() - before)
        print("ready", flush=True)
    results, seconds = results[1:], sum(spent[1:])  # The first iteration warms up.
    steps = sum(result["env_runners"]["num_env_steps_sampled"] for result in results)
    [size] = algorithm.env_runner_group.foreach_env_runner(
        lambda runner: len(pickle.dumps(sample := runner.sample())) / sum(map(len, sample)),
        local_env_runner=False,
    )
    algorithm.stop()
    loss = float(results[-1]["learners"]["default_policy"]["total_loss"])
    return {"bytes": size, "speed": steps / seconds, "loss": loss}


def change_over(folder):
    """Seconds for the shortest generation, with two env runners kept or started."""
    from firnline.train.builtin import ppo
    from firnline.train.rl.generation import release
    from tests.train.rl.systems import Tank

    params = {"steps": 8, "train_batch_size_per_learner": 8, "minibatch_size": 8, "val_episodes": 2}
    seconds = {"started": [], "kept": []}
    for number, how in enumerate(["started", "kept"] * 3):
        if how == "started":
            release()
        with tempfile.TemporaryDirectory() as scratch:
            trial = Trial(
                id="t",
                generation=1,
                params=params,
                seed=number,
                checkpoint_dir=Path(scratch),
                work_dir=folder,
                data=open_windows(folder),
                rllib={"env": Tank, "env_runners": 2, "envs_per_runner": 4},
            )
            start = time.monotonic()
            ppo.train(trial)
            seconds[how].append(time.monotonic() - start)
    release()
    return {how: float(np.median(values)) for how, values in seconds.items()}


class Side:
    """A measured process. It works only when told to, so that the sides can take turns."""

    def __init__(self, name, folder):
        self.name = name
        self.child = subprocess.Popen(
            [sys.executable, "-m", __spec__.name, name, str(folder)],
            cwd=REPO,
            env=os.environ | {"PYTHONPATH": str(REPO)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def begin(self):
        self._await_ready()
        self.processes = family(psutil.Process(self.child.pid))
        self.before = self.peak = megabytes(self.processes)

    def iterate(self):
        print(file=self.child.stdin, flush=True)
        while not select.select([self.child.stdout], [], [], 0.02)[0]:
            self.peak = np.maximum(self.peak, megabytes(self.processes))
        self._await_ready()

    def _await_ready(self):
        if "ready\n" not in self.child.stdout:
            sys.exit(f"The side '{self.name}' failed.")

    def result(self):
        output, _ = self.child.communicate()
        if self.child.returncode:
            sys.exit(f"The side '{self.name}' failed.")
        return json.loads(output.splitlines()[-1])


def take_turns(sides):
    """A busy machine slows even CPU time, so every side must meet the same load."""
    for side in sides:
        side.begin()
    for side in sides * (1 + ITERATIONS):
        side.iterate()
    return [
        side.result() | {"private": side.peak[0], "growth": side.peak[1] - side.before[1]}
        for side in sides
    ]


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = build(Path(scratch, "small"), DAYS), build(Path(scratch, "large"), 10 * DAYS)
        sides = [Side("images", small), Side("pointers", small), Side("pointers", large)]
        images, pointers, tenfold = take_turns(sides)
        seconds = Side("change-over", small).result()
    heads = ("bytes/step", "growth MB", "private MB", "steps/CPU s", "loss")
    print(" " * 22 + "".join(f"{head:>12}" for head in heads))
    for name, row in [("images", images), ("pointers", pointers), ("pointers, 10x data", tenfold)]:
        figures = "".join(f"{row[k]:12.0f}" for k in ("bytes", "growth", "private", "speed"))
        print(f"{name:22}{figures}{row['loss']:12.7f}")
    print(f"change-over: {seconds['kept']:.2f} s kept, {seconds['started']:.2f} s started anew")
    checks = [
        ("times fewer bytes per step", images["bytes"] / pointers["bytes"], 1000, np.inf),
        ("times less memory growth", images["growth"] / pointers["growth"], 10, np.inf),
        ("times the steps per CPU second", pointers["speed"] / images["speed"], 1.8, np.inf),
        (
            "times the private memory for 10x data",
            tenfold["private"] / pointers["private"],
            0,
            1.05,
        ),
    ]
    for words, ratio, least, most in checks:
        print(f"{ratio:10.2f} {words}: {'met' if least <= ratio <= most else 'MISSED'}")
    return int(not all(least <= ratio <= most for _, ratio, least, most in checks))


if __name__ == "__main__":
    if len(sys.argv) == 1:
        sys.exit(main())
    side, folder = sys.argv[1], Path(sys.argv[2])
    with ray_session(Allocation.local(3), store_bytes=2 << 30):
        found = change_over(folder) if side == "change-over" else train(side, folder)
    print(json.dumps(found))
