"""How good a model each search finds for the same number of calls.

    python -m tests.benchmarks.search tuning|reporting|horizon [--seeds N] [--log FILE]

Every method gets the same seeds, and so the same first draws. Its winner is chosen on validation
data and scored on test data. The tuning suite compares candidates for the recommendation, on tasks
and seeds that no other suite uses. `--log` keeps each result, so that a later call adds only what
is missing.
"""

import argparse
import json
import logging
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from tests.benchmarks.search_methods import (
    Budget,
    firnline,
    optuna_asha,
    pb2_without_its_model,
    stock_ray,
)
from tests.benchmarks.search_tasks import REPORTING, TUNING, task_named

WIDE = {"population": 36, "survivors": {1: 12, 3: 4}, "decay": True}
HALF = {"population": 18, "survivors": {1: 6, 3: 2}, "decay": True}
halving, pbt, pb2, control = (
    partial(firnline, scheduler=name) for name in ("halving", "pbt", "pb2", "random")
)

RIVALS = {
    name + ", decay" * decay: partial(method, decay=decay)
    for name, method in {
        "control": control,
        "Ray's PBT": partial(stock_ray, name="pbt"),
        "Ray's PB2": partial(stock_ray, name="pb2"),
        "Optuna": optuna_asha,
    }.items()
    for decay in (False, True)
}
OWN = {
    "recommended": partial(halving, **WIDE),
    "recommended, half the calls": partial(halving, **HALF),
    "wide pbt, decay": partial(pbt, **WIDE),
    "pbt": pbt,
    "pb2": pb2,
    "pb2, random draws": pb2_without_its_model,
}
CANDIDATES = {
    "halving": partial(halving, **WIDE),
    "halving, later cuts": partial(halving, **WIDE | {"population": 24, "survivors": {2: 8, 4: 4}}),
    "wide pbt": partial(pbt, **WIDE),
    "wide pbt, bold": partial(pbt, **WIDE, factors=[2, 0.5]),
    "wide pbt, no decay": partial(pbt, **WIDE | {"decay": False}),
    "pbt from 24": partial(pbt, **WIDE | {"population": 24, "survivors": {1: 12, 2: 6}}),
    "pbt from 30": partial(pbt, **WIDE | {"population": 30, "survivors": {1: 6}}),
    "wide pbt, half replaced": partial(pbt, **WIDE, quantile=0.5),
    "wide pbt, bold, half replaced": partial(pbt, **WIDE, factors=[2, 0.5], quantile=0.5),
    "wide pb2": partial(pb2, **WIDE),
    "pb2": pb2,
    "pb2, random draws": pb2_without_its_model,
}
GREED = {
    "control": control,
    "pbt": pbt,
    "pbt, exploit_every 8": partial(pbt, exploit_every=8),
    "recommended": partial(halving, **WIDE | {"survivors": {4: 12, 12: 4}}),
}


@dataclass(frozen=True)
class Suite:
    tasks: list[str]
    methods: dict
    first_seed: int
    comparisons: list[tuple[str, str]]
    generations: int = 12


SUITES = {
    "tuning": Suite(
        list(TUNING),
        CANDIDATES,
        1000,
        [*((name, "halving") for name in list(CANDIDATES)[1:-2]), ("pb2", "pb2, random draws")],
    ),
    "horizon": Suite(
        ["MNIST-1D"],
        GREED,
        0,
        [(name, "control") for name in GREED if name != "control"],
        generations=48,
    ),
    "reporting": Suite(
        list(REPORTING),
        OWN | RIVALS,
        0,
        [
            ("recommended", "the best rival"),
            ("recommended", "Ray's PBT"),
            ("recommended, half the calls", "Ray's PBT"),
            ("wide pbt, decay", "the best rival"),
            ("pbt", "the best rival"),
            ("pb2", "pb2, random draws"),
        ],
    ),
}


def measure(suite, seeds, slow_seeds, results, log):
    for index in range(seeds):
        for name in suite.tasks:
            task, seed, memo = task_named(name), suite.first_seed + index, {}
            for title, method in suite.methods.items():
                if (name, title, seed) in results or ("PB2" in title and index >= slow_seeds):
                    continue
                budget, start = Budget(task, seed, memo, suite.generations), time.process_time()
                warned = bool(method(budget))
                row = {"task": name, "method": title, "seed": seed, "calls": budget.calls}
                row |= {"test": task.score(budget.best.state, "test"), "warned": warned}
                row["generations"] = suite.generations
                results[name, title, seed] = row | {"cpu": time.process_time() - start}
                if log:
                    with log.open("a") as file:
                        print(json.dumps(results[name, title, seed]), file=file)


def mean_and_error(values, sign=""):
    if len(values) == 1:
        return f"{values[0]:{sign}.3g}"
    error = np.std(values, ddof=1) / len(values) ** 0.5
    digits = int(np.clip(1 - np.floor(np.log10(error or 1)), 1, 3))
    return f"{np.mean(values):{sign}.{digits}f} ± {error:.{digits}f}"


def print_tables(suite, seeds, results):
    def scores(task, method):
        keys = ((task, method, suite.first_seed + index) for index in range(seeds))
        return np.array([results[key]["test"] for key in keys if key in results])

    def line(*cells):
        print("|", " | ".join(map(str, cells)), "|")

    line("method", "calls", "seeds", *suite.tasks, "warned as greedy")
    for method in suite.methods:
        rows = [row for row in results.values() if row["method"] == method]
        cells = [mean_and_error(scores(task, method)) for task in suite.tasks]
        counts = max(row["calls"] for row in rows), len(scores(suite.tasks[-1], method))
        line(method, *counts, *cells, f"{np.mean([row['warned'] for row in rows]):.0%}")
    print()
    line("paired difference", *suite.tasks)
    for own, other in suite.comparisons:
        cells = []
        for task in suite.tasks:
            complete = [name for name in RIVALS if len(scores(task, name)) == seeds]
            rivals = [other] if other in suite.methods else complete
            rival = min(rivals, key=lambda name, task=task: scores(task, name).mean())
            pairs = zip(scores(task, own), scores(task, rival), strict=False)
            differences = [a - b for a, b in pairs]
            cells.append(mean_and_error(differences, "+") + f" ({rival})" * (rival != other))
        line(f"{own} less {other}", *cells)
    print(f"\n{sum(row['cpu'] for row in results.values()):.0f} CPU seconds")


def logged(suite, log):
    """Its own results. Suites share the names of tasks and methods, and may share a log."""
    rows = map(json.loads, log.read_text().splitlines() if log and log.exists() else [])
    return {
        (row["task"], row["method"], row["seed"]): row
        for row in rows
        if row["task"] in suite.tasks and row.get("generations") == suite.generations
    }


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--seeds", type=int, default=16)
    parser.add_argument("--slow-seeds", type=int, default=1, help="for Ray's PB2, at 40 s each")
    parser.add_argument("--log", type=Path)
    args = parser.parse_args()
    logging.getLogger("ray").setLevel(logging.ERROR)
    results = logged(SUITES[args.suite], args.log)
    with threadpool_limits(1):
        measure(SUITES[args.suite], args.seeds, args.slow_seeds, results, args.log)
    print_tables(SUITES[args.suite], args.seeds, results)


if __name__ == "__main__":
    main()
