"""What a million calls of `trial.log` cost, and a refresh of `firnline watch` with many runs.

The calls are made in a real job, under its watch. Memory is the growth of the job's peak, and
disk the curve's file and TensorBoard's together.

The runs are real ones of a trivial trainer that logs 200 points. They are looked at when all have
finished, and again with their records removed and their guards held, as if all were running. Each
command is a new process in a pipe, and its CPU time is the least of three turns. A refresh is the
second look of one process at a screen of 120 by 40.
"""

import argparse
import contextlib
import io
import resource
import sys
import tempfile
import time
from pathlib import Path

from rich.console import Console

from firnline.core.locking import locks
from firnline.core.records.layout import KeyFolder
from firnline.results.watch.screen import Screen
from firnline.results.watch.sweeps import Watcher
from tests.benchmarks.results import seconds
from tests.campaigns import Campaign
from tests.quick import finish

MOST_SECONDS, MOST_MB = 10, 100
TRAINERS = """
    import resource, time

    def million(trial):
        before, start = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.process_time()
        for step in range(1_000_000):
            trial.log(step, loss=1 / (step + 1), accuracy=step / 1e6)
        grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        return {"seconds": time.process_time() - start, "megabytes": grown / 1024}

    def short(trial):
        for step in range(200):
            trial.log(step, loss=trial.params["lr"] + 1 / (step + 1))
        return {"loss": trial.params["lr"] + trial.seed}
"""


def logging_is_cheap(campaign):
    campaign.configure(sweeps={"million": {"trainer": "fit.py:million"}})
    campaign.run_here()
    [lineage], [run] = campaign.lineages("million"), campaign.folders("million")
    took = lineage["checkpoints"][0]["metrics"]
    files = [*run.glob("trials/*/*.curve"), *run.glob("tensorboard/*/*")]
    disk = sum(file.stat().st_size for file in files) / 2**20
    print(
        f"a million calls with two metrics: {took['seconds']:.1f} s of CPU, "
        f"{took['megabytes']:.0f} MB of memory, {disk:.1f} MB of disk"
    )
    return took["seconds"] < MOST_SECONDS and max(took["megabytes"], disk) < MOST_MB


def watching_is_cheap(campaign, state, runs):
    assert f"{runs:,} {state}" in campaign.firnline("watch", "grid").stdout
    turns = [
        [seconds(campaign.firnline, command, "grid")[1] for command in ("watch", "status")]
        for _ in range(3)
    ]
    watch, status = map(min, zip(*turns, strict=True))
    watcher = Watcher(campaign.results, lambda folder: folder.path.parent.name == "grid")
    screen = Screen(Console())
    for _ in range(2):
        start = time.process_time()
        screen.lines(watcher.look(), 120, 40)
    refresh = time.process_time() - start
    print(
        f"{runs:,} runs, {state}: `status` {status:.2f} s of CPU; `watch` in a pipe "
        f"{watch / status:.2f} times that, and a refresh {refresh / status:.2f}"
    )
    return max(watch, refresh) <= status


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="a multiple of 5")
    runs = parser.parse_args().runs
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as guards:
        campaign = Campaign.create(Path(folder, "campaign"))
        campaign.write("fit.py", TRAINERS)
        passed = [logging_is_cheap(campaign)]
        grid = {"params.lr": {"range": runs // 5}, "seed": {"range": 5}}
        sweep = {"trainer": "fit.py:short", "metric": "loss", "mode": "min", "grid": grid}
        with contextlib.redirect_stderr(io.StringIO()):
            folders = finish(campaign, sweeps={"grid": sweep})
        passed.append(watching_is_cheap(campaign, "finished", runs))
        for run in folders:
            for record in [*run.glob("*lineage*.json"), *run.glob("ledger/*.json")]:
                record.unlink()
            guards.enter_context(locks.locked(KeyFolder(run).job().guard, sys.exit))
        passed.append(watching_is_cheap(campaign, "running", runs))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
