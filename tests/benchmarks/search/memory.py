"""The searches that learn from earlier trainings: warm starts, and `tpe`."""

import logging
import math
from functools import cache, partial

from firnline.train.lineage.family import winner
from firnline.train.search.space import Space
from firnline.train.search.warm_start import warmed
from tests.benchmarks.search.measuring import FINAL_SEEDS, Suite
from tests.benchmarks.search.methods import GENERATIONS, Budget, ledger
from tests.benchmarks.search.tasks import HELD_OUT, TUNING, task_named

ROUNDS, ROUND_SIZE = 10, 4


def halving_settings(budget, share=1):
    """With `share` of the task's usual calls, cut to a third after generations 1 and 3."""
    calls = round(share * budget.task.population * GENERATIONS)
    last = max(calls // 24, 1)
    second = round((calls - 9 * last) / 5)
    cuts = {"population": calls - 9 * last - 2 * second, "survivors": {1: second, 3: last}}
    return budget.settings(scheduler="halving", decay=True, **cuts)


@cache
def search_before_the_edit(name, seed, settings_of):
    """It has a seed of its own, and its calls are not counted."""
    budget = Budget(task_named(name), seed + 1000, {})
    run = settings_of(budget)
    return run, winner(ledger(budget, run, whole=run.fresh), run.metric, run.mode)


def cold(budget, settings_of=halving_settings, **given):
    run = settings_of(budget, **given)
    ledger(budget, run, whole=run.fresh)


def warm(budget, settings_of=halving_settings, **given):
    earlier, best = search_before_the_edit(budget.task.name, budget.seed, settings_of)
    run = warmed(settings_of(budget, **given), [best], [earlier])
    ledger(budget, run, whole=run.fresh)


def tpe_settings(budget):
    return budget.settings(scheduler="tpe", population=ROUND_SIZE, generations=ROUNDS)


def samples(budget):
    space = Space(tpe_settings(budget))
    for index in range(ROUNDS * ROUND_SIZE):
        _whole(budget, space.params(space.first_point(index), 1), index)


def _whole(budget, params, index):
    """Named as `tpe` names it, so that equal draws get equal seeds."""
    return budget.whole(params, f"t{index:02}-g{index // ROUND_SIZE + 1:04}")


def optuna_alone(budget):
    """With its defaults, and one trial at a time, which is its best case.

    Its ten random starts are everyone's. A diverged trial is told as the worst.
    """
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    space = Space(tpe_settings(budget))
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=budget.seed))
    for index in range(10):
        study.enqueue_trial(space.first_point(index))

    def suggest(trial, d):
        if d.kind == "choice":
            return trial.suggest_categorical(d.name, d.values)
        if d.kind == "int":
            return trial.suggest_int(d.name, *d.values)
        return trial.suggest_float(d.name, *d.values, log=d.kind == "loguniform")

    def objective(trial):
        point = {d.name: suggest(trial, d) for d in space.dimensions}
        score = _whole(budget, space.params(point, 1), trial.number).val
        return math.inf if math.isnan(score) else score

    study.optimize(objective, n_trials=ROUNDS * ROUND_SIZE)


def _suites(tasks, seeds):
    third = {"share": 1 / 3}
    short = {"cold, a third": partial(cold, **third), "warm, a third": partial(warm, **third)}
    pairs = [("warm, a third", "cold"), ("cold, a third", "cold")]
    rounds = {"tpe": partial(cold, settings_of=tpe_settings), "samples": samples}
    return {
        "warm": Suite(tasks, {"cold": cold} | short, pairs, variant="changed", seeds=seeds),
        "moved": Suite(
            tasks, {"cold": cold, "warm": warm}, [("warm", "cold")], variant="moved", seeds=seeds
        ),
        "tpe": Suite(
            tasks,
            rounds | {"Optuna alone": optuna_alone},
            [("tpe", "samples"), ("tpe", "Optuna alone")],
        ),
    }


SUITES = _suites(list(HELD_OUT), FINAL_SEEDS) | {
    f"{name}-tuning": suite for name, suite in _suites(list(TUNING), range(20)).items()
}
