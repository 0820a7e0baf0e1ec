"""Shuffled `per_station` batches from 671 synthetic stations of 35 daily years, against memory.

An example is a year, or a month, of 5 inputs and 27 static fields, and a target, in batches of 256.
The arrays in memory hold each station's steps together, which suits such batches best. The sides
take turns on the same windows, and each ratio is one of median CPU times.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
import xarray as xr

from firnline import open_windows
from firnline.data.windows import read_ahead
from tests.data.ingest.jobs import ingest, make_windows

STATIONS, STEPS, BATCH, ROUNDS, LENGTHS = 671, 12784, 256, 40, [365, 30]
INPUTS, STATIC = list("abcde"), [f"s{number}" for number in range(27)]


def build(campaign):
    rng = np.random.default_rng(0)
    values = rng.random((STATIONS, STEPS, len(INPUTS) + 1), np.float32)
    static = rng.random((STATIONS, len(STATIC)), np.float32)
    variables = {
        name: (("time", "station"), values[..., number].T, {"units": "1"})
        for number, name in enumerate([*INPUTS, "flow"])
    }
    variables |= {name: ("station", static[:, n], {"units": "1"}) for n, name in enumerate(STATIC)}
    axes = {
        "time": xr.date_range("1980-01-01", periods=STEPS),
        "station": [f"{number:04}" for number in range(STATIONS)],
        "lat": ("station", np.linspace(30, 50, STATIONS)),
        "lon": ("station", np.linspace(-120, -70, STATIONS)),
    }
    xr.Dataset(variables, axes).to_netcdf(campaign / "all.nc")
    dataset = ingest(campaign, variables=[*INPUTS, "flow"], static=STATIC, synthetic=True)
    task = {"inputs": INPUTS + STATIC, "targets": "flow", "transform": ["none", "standardize"]}
    return values, static, make_windows(dataset, per_station=True, length=LENGTHS, **task).path


@mock.patch.object(read_ahead, "MOST_BYTES", 0)  # Its work would count for the other side.
def time_batches(values, static, path, length):
    raw, scaled = (open_windows(path, length=length, transform=t) for t in ("none", "standardize"))
    order = raw.train.pointer_batches(BATCH, seed=0)
    ours_raw, ours_scaled = (windows.train.batches(BATCH, seed=0) for windows in (raw, scaled))
    inputs, flow = np.ascontiguousarray(values[..., :-1]), values[..., -1].copy()
    windows = np.lib.stride_tricks.sliding_window_view(inputs, (length, len(INPUTS)), (1, 2))

    def from_memory(pointers):
        station, last = np.divmod(np.asarray(pointers), STEPS)
        batch = np.empty((len(pointers), length, len(INPUTS) + len(STATIC)), np.float32)
        batch[..., : len(INPUTS)] = windows[station, last + 1 - length, 0]
        batch[..., len(INPUTS) :] = static[station, None]
        return batch[..., None, None], flow[station, last + 1].reshape(-1, 1, 1, 1)

    sides = {
        "memory": from_memory,
        "raw": lambda _: next(ours_raw),
        "standardized": lambda _: next(ours_scaled),
    }
    seconds = {name: [] for name in sides}
    for _ in range(ROUNDS):
        pointers, batches = next(order), {}
        for name, side in sides.items():
            start = time.process_time()
            batches[name] = side(pointers)
            seconds[name].append(time.process_time() - start)
        assert all(map(np.array_equal, batches["raw"], batches["memory"]))
    return {name: statistics.median(times) for name, times in seconds.items()}


def main():
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        values, static, path = build(Path(folder))
        for length in LENGTHS:
            seconds = time_batches(values, static, path, length)
            ratios.append(seconds["raw"] / seconds["memory"])
            times = ", ".join(f"{name} {1000 * value:.2f} ms" for name, value in seconds.items())
            print(f"length {length}: {times}; raw over memory {ratios[-1]:.2f}x (at most 2)")
    sys.exit(max(ratios) > 2)


if __name__ == "__main__":
    main()
