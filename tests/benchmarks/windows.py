"""Shuffled batches from a synthetic 1 GB store: against memory, against xbatcher, and shared.

Windows are 8 steps of 4 x 96 x 96 and a target, in batches of 32. The sides take turns on the same
windows, and each ratio is one of median CPU times.
"""

import multiprocessing
import statistics
import sys
import tempfile
import time
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
import xarray as xr
import xbatcher

from firnline import open_windows
from firnline.data.windows import read_ahead
from tests.data.ingest.archives import field
from tests.data.ingest.jobs import ingest, make_windows

STEPS, CHANNELS, SIDE, LENGTH, BATCH, ROUNDS, READERS = 7300, list("abcd"), 96, 8, 32, 25, 8


def build(campaign):
    values = np.random.default_rng(0).random((STEPS, len(CHANNELS), SIDE, SIDE), np.float32)
    source = field(STEPS, SIDE, SIDE).tas
    named = {name: source.copy(data=values[:, n]) for n, name in enumerate(CHANNELS)}
    xr.Dataset(named).to_netcdf(campaign / "all.nc")
    dataset = ingest(campaign, variables=CHANNELS, synthetic=True)
    (campaign / "all.nc").unlink()
    split = {"train": 0.98, "val": 0.01, "test": 0.01}
    windows = make_windows(dataset, length=LENGTH, transform=["none", "standardize"], split=split)
    stacked = xr.Dataset({"fields": (("time", "channel", "y", "x"), values)})
    encoding = {"fields": {"chunks": (1, *values.shape[1:]), "compressors": None}}
    stacked.to_zarr(campaign / "plain.zarr", encoding=encoding)
    return values, windows.path


@mock.patch.object(read_ahead, "MOST_BYTES", 0)  # Its work would count for the other side.
def time_batches(campaign, values, path):
    raw, scaled = (open_windows(path, transform=name) for name in ("none", "standardize"))
    mean, std = (np.float32(list(d.values()))[:, None, None] for d in (scaled.mean, scaled.std))
    lazy = xr.open_zarr(campaign / "plain.zarr", chunks=None).fields
    generator = xbatcher.BatchGenerator(
        lazy,
        input_dims={"time": LENGTH + 1, "channel": len(CHANNELS), "y": SIDE, "x": SIDE},
        input_overlap={"time": LENGTH},
    )
    order = raw.train.pointer_batches(BATCH, seed=0)
    ours_raw, ours_scaled = (windows.train.batches(BATCH, seed=0) for windows in (raw, scaled))

    def from_memory(pointers):
        return values[pointers[:, None] + np.arange(1 - LENGTH, 1)], values[pointers + 1]

    def from_xbatcher(pointers):
        batch = np.stack([generator[int(p) - LENGTH + 1].values for p in pointers])
        batch -= mean
        batch /= std
        return batch[:, :-1], batch[:, -1]

    sides = {
        "memory": from_memory,
        "raw": lambda _: next(ours_raw),
        "xbatcher": from_xbatcher,
        "standardized": lambda _: next(ours_scaled),
    }
    for pointers in np.array_split(raw.train.pointers, 100):  # As after the first epoch.
        raw.frames(pointers)
    seconds = {name: [] for name in sides}
    for _ in range(ROUNDS):
        pointers, batches = next(order), {}
        for name, side in sides.items():
            start = time.process_time()
            batches[name] = side(pointers)
            seconds[name].append(time.process_time() - start)
        for ours, theirs in (("raw", "memory"), ("standardized", "xbatcher")):
            assert all(map(np.array_equal, batches[ours], batches[theirs]))
    return {name: statistics.median(times) for name, times in seconds.items()}


def read_everything(path, barrier):
    windows = open_windows(path, transform="standardize")
    barrier.wait()
    barrier.wait()
    for pointers in np.array_split(np.arange(LENGTH - 1, STEPS, LENGTH), 200):
        windows.gather(pointers)
    barrier.wait()
    barrier.wait()


def memory_added_by_readers(path):
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(READERS + 1, timeout=600)
    readers = [
        context.Process(target=read_everything, args=(path, barrier)) for _ in range(READERS)
    ]
    for reader in readers:
        reader.start()
    totals = []
    for _ in ("before", "after"):
        barrier.wait()
        totals.append(sum(psutil.Process(r.pid).memory_full_info().pss for r in readers))
        barrier.wait()
    for reader in readers:
        reader.join()
    return totals[1] - totals[0]


def main():
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as folder:
        values, path = build(Path(folder))
        # First, while this process has not mapped the store and so holds no share of it.
        copies = memory_added_by_readers(path) / values.nbytes
        seconds = time_batches(Path(folder), values, path)
    print(", ".join(f"{name} {1000 * value:.1f} ms" for name, value in seconds.items()))
    raw, scaled = seconds["raw"] / seconds["memory"], seconds["xbatcher"] / seconds["standardized"]
    print(f"raw batches over a copy from memory: {raw:.2f}x (at most 1.3)")
    print(f"standardized batches faster than xbatcher: {scaled:.1f}x (at least 10)")
    print(f"copies that {READERS} readers of {values.nbytes / 2**30:.1f} GB hold: {copies:.2f}")
    sys.exit(not (raw <= 1.3 and scaled >= 10 and 0.9 < copies < 1.15))


if __name__ == "__main__":
    main()
