"""How long a trainer waits for shuffled batches when the store is not in the page cache.

The store is synthetic, of 1 GB. Windows are 8 steps of 4 x 96 x 96 (1.2 MB), in batches of 8, and
share no step. Before each side the store's pages are dropped, which needs a real disk under
$TMPDIR. The trainer's step is a sleep, twice as long as reading a batch without read-ahead. Its
wait is the time outside that step, less the copying, which a warm pass takes as well. Each figure
is the median of five rounds.
"""

import os
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import xarray as xr

from firnline import open_windows
from firnline.data.windows import batches
from tests.benchmarks.windows import CHANNELS, LENGTH, SIDE, STEPS
from tests.data.ingest.archives import field
from tests.data.ingest.jobs import ingest, make_windows

BATCH, ROUNDS = 8, 5


def build(campaign):
    noise, source = np.random.default_rng(0), field(STEPS, SIDE, SIDE).tas
    named = {name: source.copy(data=noise.random(source.shape, np.float32)) for name in CHANNELS}
    xr.Dataset(named).to_netcdf(campaign / "all.nc")
    dataset = ingest(campaign, variables=CHANNELS, synthetic=True)
    (campaign / "all.nc").unlink()
    split = {"train": 0.98, "val": 0.01, "test": 0.01}
    made = make_windows(dataset, length=LENGTH, stride=LENGTH + 1, transform="none", split=split)
    return [p for p in (dataset.path / "data.zarr/fields/c").rglob("*") if p.is_file()], made.path


def drop(shards):
    for shard in shards:
        with shard.open("rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def sequential(shards):
    buffer, start = bytearray(1 << 22), time.perf_counter()
    for shard in shards:
        with shard.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass
    return time.perf_counter() - start


def one_pass(path, is_ahead, step):
    """Seconds outside the trainer's steps, and the number of batches."""
    with mock.patch.object(
        batches, "WORTH_A_THREAD", batches.WORTH_A_THREAD if is_ahead else 2**60
    ):
        loop = open_windows(path).train.batches(BATCH, seed=0)
    start, steps = time.perf_counter(), []
    for _ in loop:
        before = time.perf_counter()
        time.sleep(step)
        steps.append(time.perf_counter() - before)
    return time.perf_counter() - start - sum(steps), len(steps)


def in_child(path, is_ahead, step=0.0):
    """A process of its own leaves no mapping behind that would keep pages in the cache."""
    reading, writing = os.pipe()
    if not (child := os.fork()):
        os.write(writing, b"%f %d" % one_pass(path, is_ahead, step))
        os._exit(0)
    os.close(writing)
    os.waitpid(child, 0)
    with os.fdopen(reading) as answer:
        seconds, count = answer.read().split()
    return float(seconds), int(count)


def one_round(shards, path):
    drop(shards)
    found = {"sequential": sequential(shards)}
    for name, is_ahead in {"plain": False, "ahead": True}.items():
        drop(shards)
        found[f"cold {name}"], count = in_child(path, is_ahead)
        found[f"warm {name}"], _ = in_child(path, is_ahead)
    step = 2 * found["cold plain"] / count
    for name, is_ahead in {"plain": False, "ahead": True}.items():
        drop(shards)
        cold, warm = (in_child(path, is_ahead, step)[0] for _ in range(2))
        found[f"wait {name}"] = cold - warm
    return found


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        shards, path = build(Path(folder))
        rounds = [one_round(shards, path) for _ in range(ROUNDS)]
    seconds = {name: statistics.median(each[name] for each in rounds) for name in rounds[0]}
    print(", ".join(f"{name} {value:.3f} s" for name, value in seconds.items()))
    wait, cold, warm = (
        seconds[f"{kind} ahead"] / seconds[f"{kind} plain"] for kind in ("wait", "cold", "warm")
    )
    print(f"the trainer's wait, over that without read-ahead: {wait:.2f} (at most 0.1)")
    print(f"batches alone, over those without: {cold:.2f} cold, {warm:.2f} warm (at most 1)")
    print(
        f"cold batches over a sequential read: {seconds['cold ahead'] / seconds['sequential']:.2f}"
    )
    sys.exit(not (wait <= 0.1 and cold <= 1 and warm <= 1))


if __name__ == "__main__":
    main()
