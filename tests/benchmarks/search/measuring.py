"""Runs a suite's methods on its tasks with paired seeds, and prints the tables."""

import json
import time
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from threadpoolctl import threadpool_limits

from tests.benchmarks.search.methods import GENERATIONS, Budget
from tests.benchmarks.search.tasks import task_named

FINAL_SEEDS = range(100, 120)


@dataclass(frozen=True)
class Suite:
    tasks: list[str]
    methods: dict
    """By title: a function that spends a `Budget`, and may return its run's warnings."""
    comparisons: list[tuple[str, str]]
    generations: int = GENERATIONS
    variant: str | None = None
    seeds: range = range(20)

    def key(self, task, method, seed):
        return task, self.variant, self.generations, method, seed


def logged(log):
    """The results so far, by key. Suites may share a log."""
    rows = map(json.loads, log.read_text().splitlines() if log and log.exists() else [])
    return {tuple(row["key"]): row for row in rows}


def measure(suite, log=None):
    """Every result, by key. Only those that `log` lacks are computed."""
    results = logged(log)
    for seed in suite.seeds:
        for name in suite.tasks:
            memo = {}
            for title, method in suite.methods.items():
                key = suite.key(name, title, seed)
                if key in results:
                    continue
                budget = Budget(task_named(name, suite.variant), seed, memo, suite.generations)
                results[key] = {"key": key} | _result(method, budget)
                if log:
                    with log.open("a") as file:
                        print(json.dumps(results[key]), file=file)
    return results


def _result(method, budget):
    start = time.process_time()
    with np.errstate(all="ignore"):
        warned = bool(method(budget))
        test = budget.task.score(budget.best.state, "test")
    cpu = time.process_time() - start
    return {"test": test, "calls": budget.calls, "warned": warned, "cpu": cpu}


def mean_and_error(values, sign=""):
    if len(values) == 1:
        return f"{values[0]:{sign}.3g}"
    error = np.std(values, ddof=1) / len(values) ** 0.5
    digits = int(np.clip(1 - np.floor(np.log10(error or 1)), 1, 3))
    return f"{np.mean(values):{sign}.{digits}f} ± {error:.{digits}f}"


def report(suite, log=None):
    with threadpool_limits(1):
        results = measure(suite, log)

    def column(field, method):
        """By task and seed."""
        keys = [[suite.key(task, method, seed) for seed in suite.seeds] for task in suite.tasks]
        return np.array([[results[key][field] for key in row] for row in keys])

    def line(*cells):
        print("|", " | ".join(map(str, cells)), "|")

    ranks = rankdata([column("test", method) for method in suite.methods], axis=0).mean(axis=(1, 2))
    line("method", *suite.tasks, "mean rank", "mean calls", "warned as greedy", "CPU seconds")
    for method, rank in zip(suite.methods, ranks, strict=True):
        calls, warned, cpu = (column(field, method) for field in ("calls", "warned", "cpu"))
        scores = map(mean_and_error, column("test", method))
        counts = f"{calls.mean():.0f}", f"{warned.mean():.0%}", f"{cpu.sum():.0f}"
        line(method, *scores, f"{rank:.2f}", *counts)
    print()
    line("paired difference", *suite.tasks)
    for own, other in suite.comparisons:
        differences = column("test", own) - column("test", other)
        line(f"{own} less {other}", *(mean_and_error(row, "+") for row in differences))
