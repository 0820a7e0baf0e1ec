"""How good a model each search finds for the same number of calls.

    python -m tests.benchmarks.search SUITE [--seeds N] [--log FILE]

Every method gets the same seeds, and so the same first draws. Its winner is chosen on validation
data and scored on test data. `--log` keeps each result, so that a later call adds only what is
missing.
"""

import argparse
import logging
from functools import partial
from pathlib import Path

from tests.benchmarks.search import memory
from tests.benchmarks.search.measuring import Suite, report
from tests.benchmarks.search.methods import wide
from tests.benchmarks.search.tasks import HELD_OUT, TUNING

halving = partial(wide, scheduler="halving")

SUITES = {
    "room": Suite(
        [*TUNING, *HELD_OUT],
        {"halving": halving, "halving, 4 times the calls": partial(halving, times=4)},
        [("halving, 4 times the calls", "halving")],
    ),
} | memory.SUITES


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--log", type=Path)
    args = parser.parse_args()
    logging.getLogger("ray").setLevel(logging.ERROR)
    report(SUITES[args.suite], args.seeds, args.log)


if __name__ == "__main__":
    main()
