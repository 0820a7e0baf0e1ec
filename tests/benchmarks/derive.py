"""The peak memory of `derive` on 100 MB of synthetic daily fields, and on ten times as much.

Each function runs as a job of its own, whose peak resident size includes the mapped store.
"""

import multiprocessing
import re
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from tests.campaigns import REPO, Campaign
from tests.data.ingest.archives import field, save
from tests.quick import finish

STEPS, SIDE = 1460, 132
FUNCTIONS = ("monthly", "celsius", "coarse", "area_mean")
SOURCE = {"files": "all.nc", "variables": "tas", "synthetic": True}


def peak(folder, datasets):
    finish(Campaign(folder), datasets=datasets)
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peaks(folder, steps):
    source = field(steps, SIDE, SIDE).assign_coords(lat=np.linspace(-60, 60, SIDE))
    save(source, folder / "all.nc")
    (folder / "tasks.py").write_text((REPO / "config/examples/tasks.py").read_text())
    finish(Campaign(folder), datasets={"d": SOURCE})
    spawn, found = multiprocessing.get_context("spawn"), {}
    for name in FUNCTIONS:
        datasets = {"d": SOURCE, name: {"from": "d", "derive": f"tasks.py:{name}"}}
        with ProcessPoolExecutor(1, spawn) as process:
            found[name] = process.submit(peak, folder, datasets).result()
    return found


def main():
    sizes = []
    for steps in (STEPS, 10 * STEPS):
        with tempfile.TemporaryDirectory() as folder:
            sizes.append(peaks(Path(folder), steps))
    small, large = sizes
    for name in FUNCTIONS:
        print(f"{name}: {small[name]:.0f} MB, then {large[name]:.0f} MB")
    worst = max(large[name] / small[name] for name in FUNCTIONS)
    print(f"ten times the data takes {worst:.2f} times the memory (at most 1.5)")
    sys.exit(worst > 1.5)


if __name__ == "__main__":
    main()
