"""How long a trainer that is slower than its data waits for shuffled batches of synthetic data.

A wait is the time that a loop spends in getting its batches, the first included. It is given as a
share of the time that they take alone, in a loop that does nothing with them. A step takes three
times as long as a batch alone: it sleeps, as a trainer does while a GPU works, or it multiplies
matrices in torch on one core, or it runs plain Python and so holds the interpreter's lock.
A step that computes may also be slowed by the thread, so the whole loop is compared with one that
reads nothing ahead.

The fields are 1 GB, and a window is 8 steps of 4 x 96 x 96, in batches of 32. The stations are a
fifth of those of `stations`. For `cold`, windows share no step and the store's pages are
dropped before each loop, which needs a real disk under $TMPDIR. These are wall times, so two cores
must be idle. Each figure is the median of three rounds.
"""

import contextlib
import itertools
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch
import xarray as xr

from firnline import open_windows
from firnline.data.windows import read_ahead
from tests.benchmarks import stations
from tests.benchmarks.windows import BATCH, CHANNELS, LENGTH, SIDE, STEPS
from tests.data.ingest.archives import field
from tests.data.ingest.jobs import ingest, make_windows

ROUNDS, SLOWER, COLD_BATCH = 3, 3, 8


def build_fields(campaign):
    campaign.mkdir()
    noise, source = np.random.default_rng(0), field(STEPS, SIDE, SIDE).tas
    named = {name: source.copy(data=noise.random(source.shape, np.float32)) for name in CHANNELS}
    xr.Dataset(named).to_netcdf(campaign / "all.nc")
    dataset = ingest(campaign, variables=CHANNELS, synthetic=True)
    (campaign / "all.nc").unlink()
    settings = {"stride": [1, LENGTH + 1], "transform": ["none", "standardize"]}
    split = {"train": 0.98, "val": 0.01, "test": 0.01}
    return make_windows(dataset, length=LENGTH, split=split, **settings).path


def build_stations(campaign):
    campaign.mkdir()
    with mock.patch.object(stations, "STATIONS", stations.STATIONS // 5):
        return stations.build(campaign)[2]


def sleeping(seconds):
    return lambda: time.sleep(seconds)


def repeating(work, seconds):
    """A step of a fixed amount of work."""
    work()
    start = time.thread_time()
    for _ in range(200):
        work()
    count = max(1, round(200 * seconds / (time.thread_time() - start)))
    return lambda: [work() for _ in range(count)]


def in_torch(seconds):
    weights = torch.rand(256, 256)
    return repeating(lambda: float((weights @ weights).relu().sum()), seconds)


def in_python(seconds):
    return repeating(lambda: sum(number * number for number in range(1000)), seconds)


def one_loop(data, size, count, step=lambda: None):
    """The seconds outside the steps and those of the whole loop, for each batch."""
    batches, steps = data.train.batches(size, seed=0), []
    start = time.perf_counter()
    for _ in itertools.islice(batches, count):
        before = time.perf_counter()
        step()
        steps.append(time.perf_counter() - before)
    whole = time.perf_counter() - start
    return np.array([whole - sum(steps), whole]) / len(steps)


def in_turn():
    """Nothing is read ahead, not even pages."""
    return mock.patch.object(read_ahead.ReadAhead, "_submit", lambda *_: None)


def compare(name, loop, trainers):
    """Prints each trainer's figures, and returns the longest wait."""

    def both(*step):
        rounds = []
        for side in (in_turn, contextlib.nullcontext) * ROUNDS:
            with side():
                rounds.append(loop(*step))
        return np.median(np.reshape(rounds, (ROUNDS, 2, 2)), axis=0)

    (_, plain), (_, alone) = both()
    print(f"{name}: {1000 * alone:.2f} ms alone, {alone / plain:.2f} of that without reading ahead")
    waits = []
    for trainer in trainers:
        (_, whole_before), (wait, whole) = both(trainer(SLOWER * alone))
        waits.append(wait / alone)
        print(
            f"  {trainer.__name__}: waits {waits[-1]:.3f} (under 0.1); "
            f"the loop takes {whole / whole_before:.2f} of the time",
            flush=True,
        )
    return max(waits)


def warm(name, data, size, count):
    one_loop(data, size, count)
    trainers = sleeping, in_torch, in_python
    return compare(name, lambda *step: one_loop(data, size, count, *step), trainers)


def cold(campaign, path):
    data = open_windows(path, stride=LENGTH + 1, transform="none")

    def loop(*step):
        data._store.unmap()  # A mapping would keep its pages in the cache.
        for shard in campaign.glob("results/datasets/*/*/data.zarr/fields/c/*/*/0/0/0"):
            with shard.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        return one_loop(data, COLD_BATCH, None, *step)

    return compare("cold", loop, [sleeping])


def measure(folder, fields, gauges):
    torch.set_num_threads(1)
    waits = [cold(folder / "fields", fields)]
    for transform in ("none", "standardize"):
        data = open_windows(fields, stride=1, transform=transform)
        waits.append(warm(f"fields, {transform}", data, BATCH, 40))
    for length, count in zip(stations.LENGTHS, (40, 400), strict=True):
        data = open_windows(gauges, length=length, transform="standardize")
        waits.append(warm(f"stations, {length} steps", data, stations.BATCH, count))
    return max(waits)


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        fields, gauges = build_fields(folder / "fields"), build_stations(folder / "stations")
        sys.exit(bool(measure(folder, fields, gauges) >= 0.1))


if __name__ == "__main__":
    main()
