"""Ray's PBT and PB2, and Optuna's TPE with pruning, on the same calls and first draws."""

import logging
import math
import random
import warnings
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from firnline.core.config.params import DECAYS
from firnline.train.search import tune_schedulers
from firnline.train.search.space import Space


def decayed(budget, params, generation, decay):
    left = DECAYS["cosine"]((generation - 0.5) / budget.generations) if decay else 1
    return params | {"lr": params["lr"] * left}


def stock_ray(budget, name, decay=False, **given):
    """Ray's scheduler, told each result as a synchronous Tuner would tell it.

    As their users would arrange, PB2 searches the logarithms and PBT's values are kept in bounds. A
    NaN, which Ray cannot rank, is reported as the worst score of its generation.
    """
    from ray import tune
    from ray.tune.schedulers.pb2 import PB2

    run = budget.settings(scheduler="random")
    space = Space(run)
    dimensions = space.dimensions
    given = {"time_attr": "t", "metric": "val", "mode": "min", "perturbation_interval": 1} | given
    given |= {"log_config": False, "synch": True}
    configs = [space.first_point(index) for index in range(run.population)]
    if name == "pb2":
        scheduler = PB2(hyperparam_bounds={d.name: [0.0, 1.0] for d in dimensions}, **given)
        configs = [{d.name: d.to_unit(c[d.name]) for d in dimensions} for c in configs]
    else:
        scheduler = tune.schedulers.PopulationBasedTraining(
            hyperparam_mutations={d.name: getattr(tune, d.kind)(*d.values) for d in dimensions},
            custom_explore_fn=lambda config: {d.name: d.clip(config[d.name]) for d in dimensions},
            **given,
        )
    trials = [
        tune_schedulers._Trial(SimpleNamespace(checkpoint=SimpleNamespace(trial_id=t, id=t)), c)
        for t, c in zip(run.trial_ids, configs, strict=True)
    ]
    tuner = SimpleNamespace(search_alg=None, get_trials=lambda: trials)
    tuner.get_live_trials = tuner.get_trials
    random.seed(budget.seed)
    np.random.seed(budget.seed)
    for trial in trials:
        trial.is_finished = lambda: False
        scheduler.on_trial_add(tuner, trial)
    sources = {}
    for generation in range(1, run.generations + 1):
        made = {}
        for trial in trials:
            params = trial.config
            if name == "pb2":
                params = {d.name: d.from_unit(params[d.name]) for d in dimensions}
            params, own = decayed(budget, params, generation, decay), trial.trial_id
            made[own] = budget.call(sources.get(own), params, own, generation)
        worst = np.nanmax([budget.best.val, *(each.val for each in made.values())]) + 1e-6
        with _quick_pb2():
            for trial in trials if generation < run.generations else ():
                val = np.nan_to_num(made[trial.trial_id].val, nan=worst)
                scheduler.on_trial_result(tuner, trial, {"t": generation, "val": float(val)})
        for trial in trials:
            taken = trial.manager._latest_checkpoint_result
            trial.manager._latest_checkpoint_result = None
            sources[trial.trial_id] = made[taken.checkpoint if taken else trial.trial_id]


@contextmanager
def _quick_pb2():
    """Ray's PB2 spends most of its time in scikit-learn's checks of single points."""
    from ray.tune.schedulers import pb2, pb2_utils

    with (
        mock.patch.object(pb2, "optimize_acq", _optimize_acq),
        mock.patch.multiple(pb2_utils, pairwise_distances=cdist, euclidean_distances=cdist),
        warnings.catch_warnings(action="ignore"),
    ):
        yield


def quick_ucb(model, widened, fixed):
    """Ray's UCB, as a function of many points at once."""
    unroot = np.linalg.inv(widened.L_)
    kappa = math.sqrt(0.2 + max(0, math.log(0.4 * len(model.X_train_))))

    def ucb(points):
        points = np.hstack([np.tile(fixed, (len(points), 1)), points]).astype(float)
        explained = unroot @ widened.kernel_(widened.X_train_.astype(float), points)
        variance = np.maximum(widened.kernel_.variance - (explained**2).sum(axis=0), 0)
        mean = model.alpha_.ravel() @ model.kernel_(model.X_train_.astype(float), points)
        return mean + kappa * variance

    return ucb


def _optimize_acq(_, model, widened, fixed, fixed_count):
    """Ray's ten starts and 200 evaluations each, with a gradient's evaluations made together."""
    ucb, size = quick_ucb(model, widened, fixed), model.X_train_.shape[1] - fixed_count
    steps = 1e-8 * np.eye(size + 1, size, -1)

    def loss(x):
        values = -ucb(x + steps)
        return values[0], (values[1:] - values[0]) / 1e-8

    how = {"jac": True, "bounds": [(0, 1)] * size, "options": {"maxfun": 200 // (size + 1)}}
    ends = [minimize(loss, np.random.uniform(0, 1, size), **how) for _ in range(10)]
    return min(ends, key=lambda end: end.fun).x


def optuna_pruned(budget, decay=False, reduction_factor=3, **given):
    """One trial at a time, which is TPE's best case. Its random starts are everyone's."""
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    space = Space(budget.settings(scheduler="random"))
    with warnings.catch_warnings(
        action="ignore"
    ):  # Some versions call `multivariate` experimental.
        sampler = optuna.samplers.TPESampler(seed=budget.seed, **given)
    study = optuna.create_study(
        sampler=sampler,
        pruner=optuna.pruners.SuccessiveHalvingPruner(1, reduction_factor),
    )
    for index in range(given.get("n_startup_trials", 10)):
        study.enqueue_trial(space.first_point(index))
    while left := budget.task.population * budget.generations - budget.calls:
        trial, made, state = study.ask(), None, optuna.trial.TrialState.COMPLETE
        params = {
            d.name: trial.suggest_float(d.name, *d.values, log=d.kind == "loguniform")
            for d in space.dimensions
        }
        for generation in range(1, min(budget.generations, left) + 1):
            now = decayed(budget, params, generation, decay)
            made = budget.call(made, now, f"t{trial.number:02}", generation)
            trial.report(made.val, generation)
            if math.isnan(made.val) or trial.should_prune():
                state = optuna.trial.TrialState.PRUNED
                break
        study.tell(trial, made.val if state.name == "COMPLETE" else None, state)
