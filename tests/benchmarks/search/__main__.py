"""How good a model each search finds for the same number of calls.

    python -m tests.benchmarks.search SUITE [--seeds N] [--log FILE]

Every method gets the same seeds, and so the same first draws. Its winner is chosen on validation
data and scored on test data. `--log` keeps each result, so that a later call adds only what is
missing.

The protocol:

- Methods are tuned on the tuning tasks alone. Each rival takes the setting that has the best mean
  rank in its own suite, such as `tuning-optuna`.
- The final test is the suites `pb2`, `held-out`, `warm` and `moved`, with the seeds written here.
  It is run once, after all tuning, and reported whatever it says.
- An earlier PB2 and warm start were scored on the first five held-out tasks, with seeds 0 to 19.
  So the final test has other seeds, and two tasks that nothing was run on before it.
"""

import argparse
import logging
from dataclasses import replace
from functools import partial
from pathlib import Path

from tests.benchmarks.search import memory
from tests.benchmarks.search.measuring import FINAL_SEEDS, Suite, report
from tests.benchmarks.search.methods import firnline, pb2_without_scores, wide
from tests.benchmarks.search.rivals import optuna_pruned, stock_ray
from tests.benchmarks.search.tasks import HELD_OUT, TUNING

halving = partial(wide, scheduler="halving")
pbt, pb2, control = (partial(firnline, scheduler=name) for name in ("pbt", "pb2", "random"))
rays_pbt, rays_pb2 = (partial(stock_ray, name=name) for name in ("pbt", "pb2"))

HALF, BOLD = {"quantile_fraction": 0.5}, {"perturbation_factors": (2.0, 0.5)}
SELDOM, DECAY = {"perturbation_interval": 2}, {"decay": True}
KNOBS = {
    "rays-pbt": (rays_pbt, [{}, HALF, BOLD, HALF | BOLD, SELDOM, {"resample_probability": 0.5}]),
    "rays-pb2": (rays_pb2, [{}, HALF, HALF | SELDOM]),
    "optuna": (
        optuna_pruned,
        [
            decay | knob
            for decay in ({}, DECAY)
            for knob in ({}, {"reduction_factor": 6}, {"n_startup_trials": 5})
        ],
    ),
}

PB2 = {
    "pb2": pb2,
    "pb2, shuffled scores": pb2_without_scores,
    "pbt": pbt,
    "pbt, quantile 0.5": partial(pbt, quantile=0.5),
}
METHODS = {
    "pb2": pb2,
    "pb2, wide start": partial(wide, scheduler="pb2"),
    "pbt": pbt,
    "halving, decay": partial(halving, decay=True),
    "control": control,
    "Ray's PBT": partial(rays_pbt, **HALF | BOLD),
    "Ray's PB2": partial(rays_pb2, **HALF),
    "Optuna": partial(optuna_pruned, reduction_factor=6),
}


def against_pb2(tasks, methods, seeds):
    pairs = [("pb2", name) for name in methods if name != "pb2"]
    return Suite(list(tasks), methods, pairs, seeds=seeds)


def rival_tuning(name, rival, knobs):
    methods = {f"{name} {given}": partial(rival, **given) for given in knobs}
    return Suite(list(TUNING), methods, [], seeds=range(6))


SUITES = {
    "pb2": against_pb2(HELD_OUT, PB2, range(100, 140)),
    "held-out": against_pb2(HELD_OUT, METHODS, FINAL_SEEDS),
    "tuning": against_pb2(TUNING, PB2, range(20)),
    **{f"tuning-{name}": rival_tuning(name, *each) for name, each in KNOBS.items()},
    "room": Suite(
        list(HELD_OUT),
        {"halving": halving, "halving, 4 times the calls": partial(halving, times=4)},
        [("halving, 4 times the calls", "halving")],
    ),
} | memory.SUITES


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seeds", type=int, help="use only the suite's first N")
    parser.add_argument("--log", type=Path)
    args = parser.parse_args()
    logging.getLogger("ray").setLevel(logging.ERROR)
    suite = SUITES[args.suite]
    report(replace(suite, seeds=suite.seeds[: args.seeds]), args.log)


if __name__ == "__main__":
    main()
