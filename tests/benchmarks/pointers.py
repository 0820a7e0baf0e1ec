"""PPO with pointers against PPO with images in the observation, on synthetic fields.

Frames are 4 x 100 x 100, windows 4 long, and one remote env runner samples. Each side runs in a
process and a Ray of its own. It needs Linux, about 6 GB of memory and 2.5 GB of disk.
"""

import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from firnline import Trial, open_windows
from firnline.cluster.allocation import Allocation
from firnline.cluster.ray_session import ray_session
from tests.campaigns import REPO, Campaign
from tests.rl.ensembles import SPLIT, write_member

DAYS = 150
BATCH = 1024
ITERATIONS = 3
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
    """Runs in the measured process, and tells the watcher when training starts and ends."""
    import torch
    from ray.rllib.algorithms.ppo import PPOConfig

    from firnline import rl
    from firnline.rl.algorithm import RestartingPPO
    from tests.rl.images import with_images
    from tests.rl.systems import Tank

    torch.set_num_threads(1)
    config = PPOConfig(RestartingPPO).training(**SETTINGS).debugging(seed=0)
    config.env_runners(num_env_runners=1, num_envs_per_env_runner=16, sample_timeout_s=None)
    config = rl.configure(config, Tank, open_windows(folder))
    algorithm = (with_images(config) if side == "images" else config).build_algo()
    print("built", flush=True)
    sys.stdin.readline()
    algorithm.train()
    before = cpu_seconds()
    results = [algorithm.train() for _ in range(ITERATIONS)]
    seconds = cpu_seconds() - before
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
    from firnline.rl.generation import release
    from firnline.trainers import ppo
    from tests.rl.systems import Tank

    print("built", flush=True)
    sys.stdin.readline()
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


def measure(side, folder):
    with subprocess.Popen(
        [sys.executable, "-m", __spec__.name, side, str(folder)],
        cwd=REPO,
        env=os.environ | {"PYTHONPATH": str(REPO)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as child:
        if "built\n" not in child.stdout:
            sys.exit(f"The side '{side}' did not start.")
        processes = family(psutil.Process(child.pid))
        before = peak = megabytes(processes)
        child.stdin.close()
        while child.poll() is None:
            peak = np.maximum(peak, megabytes(processes))
            time.sleep(0.02)
        if child.returncode:
            sys.exit(f"The side '{side}' failed.")
        found = json.loads(child.stdout.read().splitlines()[-1])
    return found | {"private": peak[0], "growth": peak[1] - before[1]}


def main():
    with tempfile.TemporaryDirectory() as scratch:
        small, large = build(Path(scratch, "small"), DAYS), build(Path(scratch, "large"), 10 * DAYS)
        images, pointers = measure("images", small), measure("pointers", small)
        tenfold, seconds = measure("pointers", large), measure("change-over", small)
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
