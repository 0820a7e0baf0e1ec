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
from tests.benchmarks.search.methods import firnline, pb2_without_its_model, wide
from tests.benchmarks.search.rivals import optuna_pruned, stock_ray
from tests.benchmarks.search.tasks import HELD_OUT, TUNING

halving = partial(wide, scheduler="halving")
pbt, pb2, control = (partial(firnline, scheduler=name) for name in ("pbt", "pb2", "random"))

PB2 = {
    "pb2": pb2,
    "pb2, random draws": pb2_without_its_model,
    "pb2, random steps": partial(pb2_without_its_model, near=True),
    "pbt": pbt,
}
METHODS = {
    "pb2, quantile 0.5": partial(pb2, quantile=0.5),
    "pb2, quantile 0.5, wide start": partial(wide, scheduler="pb2", quantile=0.5),
    "pb2": pb2,
    "pbt": pbt,
    "pbt, quantile 0.5": partial(pbt, quantile=0.5),
    "halving": halving,
    "halving, decay": partial(halving, decay=True),
    "control": control,
    "Ray's PBT": partial(stock_ray, name="pbt"),
    "Ray's PB2": partial(stock_ray, name="pb2"),
    "Optuna": optuna_pruned,
    "Optuna, decay": partial(optuna_pruned, decay=True),
}
COMPARISONS = [
    ("pb2", "Ray's PB2"),
    ("pb2, quantile 0.5", "pb2"),
    ("pbt, quantile 0.5", "pbt"),
    *(("pb2, quantile 0.5, wide start", name) for name in ("pb2", "halving, decay", "Optuna")),
]

SUITES = {
    "held-out": Suite(list(HELD_OUT), METHODS, COMPARISONS),
    "tuning": Suite(list(TUNING), METHODS | PB2, COMPARISONS),
    "pb2": Suite(list(HELD_OUT), PB2, [("pb2", name) for name in list(PB2)[1:]]),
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
