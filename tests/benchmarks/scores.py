"""What `scores:` costs, and how often its intervals hold the truth.

Memory is the peak resident size of the job of an ensemble of three, mapped store included, on two
years of synthetic daily test fields and on twenty. Coverage is over 2,000 seeded series whose
errors follow a first-order autoregression.
"""

import multiprocessing
import os
import re
import tempfile
import textwrap
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import firnline.train.predict.job  # noqa: F401  torch cannot be first imported under `runpy`.
from firnline.train.predict.formulas import FORMULAS
from tests.campaigns import Campaign
from tests.data.ingest.archives import field, save
from tests.quick import finish
from tests.train.predict.coverage import coverage
from tests.train.predict.forecasts import MODEL, POPULATION

STEPS, SIDE = 730, 48
SERIES = [(0, 30), (0.7, 30), (0.5, 100), (0.9, 100), (0.7, 365), (0.97, 365), (0.9, 3650)]


def config_of(steps, **predictions):
    held_in = 100 / (steps + 200)
    split = {"train": held_in, "val": held_in, "test": 1 - 2 * held_in}
    entry = {"model": "s", "predictor": "model.py:load", "ensemble": 3} | predictions
    return {
        "datasets": {"d": {"files": "all.nc", "variables": "tas", "synthetic": True}},
        "windows": {"w": {"dataset": "d", "length": 1, "split": split}},
        "sweeps": {"s": POPULATION},
        "predictions": {"p": entry} if predictions else {},
    }


def measured(folder, config):
    os.environ["LOADS"] = os.devnull
    start = time.process_time()
    finish(Campaign(folder), config)
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return f"{peak:.0f} MB and {time.process_time() - start:.0f} s of CPU"


def costs(folder, steps):
    source = field(steps + 200, SIDE, SIDE).assign_coords(lat=np.linspace(-60, 60, SIDE))
    save(source, folder / "all.nc")
    (folder / "model.py").write_text(textwrap.dedent(MODEL))
    finish(Campaign(folder), config_of(steps))
    for work, scores in ("forecasts and rmse", ["rmse"]), ("then all scores", list(FORMULAS)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            found = process.submit(measured, folder, config_of(steps, scores=scores)).result()
        print(f"{steps:,} steps, {work}: {found}")


if __name__ == "__main__":
    for correlation, dates in SERIES:
        shares = coverage(correlation, dates, trials=2000)
        listed = ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        print(f"correlation {correlation}, {dates:,} dates: {listed}")
    for steps in STEPS, 10 * STEPS:
        with tempfile.TemporaryDirectory() as folder:
            costs(Path(folder), steps)
