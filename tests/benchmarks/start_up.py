"""What Firnline adds to small jobs: python -m tests.benchmarks.start_up

A grid of 40 runs of a program that prints one number, against a bare Snakemake workflow that runs
the same program 40 times. Times are CPU seconds of a launch and all that it starts. The sides take
turns on one core, and the bare one repeats until the other is done, so both meet the same machine.
"""

import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.campaigns import BIN, Campaign

RUNS = 40
PROGRAM = "import sys\nprint('loss', sys.argv[1])\n"
SWEEP = {
    "command": "python fit.py {n}",
    "metrics_from": {"loss": r"loss (\S+)"},
    "metric": "loss",
    "mode": "min",
    "grid": {"params.n": {"range": RUNS}},
}
BARE = f"""
    rule all:
        input: expand("out/{{n}}.txt", n=range({RUNS}))

    rule one:
        output: "out/{{n}}.txt"
        shell: "python fit.py {{wildcards.n}} > {{output}}"
"""


def seconds(campaign, *arguments):
    process = campaign.spawn(BIN / "snakemake", "--cores", "2", *arguments)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, campaign.snakemake("--cores", "2", *arguments)
    return usage.ru_utime + usage.ru_stime


def compare(ours, bare, *arguments):
    with ThreadPoolExecutor(1) as aside:
        own = aside.submit(seconds, ours, *arguments)
        theirs = [seconds(bare, "--forceall", *arguments)]
        while not own.done():
            theirs.append(seconds(bare, "--forceall", *arguments))
    return own.result(), statistics.mean(theirs)


def main(folder):
    ours, bare = Campaign.create(folder / "ours"), Campaign(folder / "bare")
    ours.configure(sweeps={"grid": SWEEP})
    bare.write("Snakefile", BARE)
    for campaign in ours, bare:
        campaign.write("fit.py", PROGRAM)
    is_met = True
    for name, arguments, limit in ("dry run", ["-n"], 2), ("launch", [], 10):
        own, theirs = compare(ours, bare, *arguments)
        print(f"{name}: {own:.1f} s against {theirs:.1f} s, {own / theirs:.1f}x (at most {limit})")
        is_met &= own <= limit * theirs
    assert len(ours.lineages("grid")) == RUNS
    return not is_met


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(main(Path(scratch)))
