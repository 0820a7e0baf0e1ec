"""How long `firnline results` and `firnline status` take with a grid of many finished runs.

The runs are real ones of a trivial trainer. Each command is a new process with a warm page cache,
and its time is the least of three turns.
"""

import argparse
import contextlib
import io
import os
import sys
import tempfile
import time
from pathlib import Path

from tests.campaigns import Campaign
from tests.quick import finish

LIMIT = 3.0
TRAINER = "def train(trial): return {'loss': trial.params['lr'] + trial.seed, **trial.params}"
READING = (
    "import glob, json; "
    "[json.load(open(n)) for n in glob.glob('results/sweeps/*/*/committed.*.json')]"
)


def finished(path, runs, trainer=TRAINER):
    campaign = Campaign.create(path)
    campaign.write("fit.py", trainer)
    grid = {"params.lr": {"range": runs // 20}, "params.width": [1, 2, 3, 4], "seed": {"range": 5}}
    sweep = {"trainer": "fit.py:train", "metric": "loss", "mode": "min", "grid": grid}
    with contextlib.redirect_stderr(io.StringIO()):
        finish(campaign, sweeps={"grid": sweep})
    return campaign


def seconds(run, *command):
    """On the clock, and of CPU."""
    before, began = os.times(), time.monotonic()
    run(*command)
    return time.monotonic() - began, sum(os.times()[2:4]) - sum(before[2:4])


def measure(campaign, runs):
    assert campaign.firnline("results").stdout.count(" grid/lr=") == runs
    assert campaign.firnline("status").stdout.count(" finished ") == runs
    sides = {
        "results": (campaign.firnline, "results"),
        "status": (campaign.firnline, "status"),
        "best grid": (campaign.firnline, "best", "grid"),
        "a bare read of each lineage": (campaign.run, sys.executable, "-c", READING),
    }
    least = {name: min(seconds(*side) for _ in range(3)) for name, side in sides.items()}
    for name, (clock, cpu) in least.items():
        print(f"{name}: {clock:.2f} s, and {cpu:.2f} s of CPU")
    print(f"with {runs:,} runs; `results` and `status` may each take {LIMIT:g} s")
    return max(least["results"][0], least["status"][0])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a multiple of 20")
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as folder:
        sys.exit(measure(finished(Path(folder, "campaign"), runs), runs) > LIMIT)


if __name__ == "__main__":
    main()
