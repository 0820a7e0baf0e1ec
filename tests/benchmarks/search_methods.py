"""Firnline's schedulers and their rivals, each as a function that spends a budget of calls."""

import logging
import math
import random
import warnings
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

import numpy as np

from firnline.core.config.params import DECAYS
from firnline.train.lineage.models import Checkpoint
from firnline.train.search import pb2, tune_schedulers
from firnline.train.search.schedulers import scheduler_of
from firnline.train.search.space import Space, derive_seed
from firnline.train.settings.runs import RunSettings

GENERATIONS, POPULATION = 12, 8


@dataclass(eq=False)
class Trained:
    state: object
    val: float
    """NaN if training diverged."""


class Budget:
    """Counts one method's calls and keeps its winner. `memo` holds the calls that methods share."""

    def __init__(self, task, seed, memo, generations=GENERATIONS):
        self.task, self.seed, self.memo, self.generations = task, seed, memo, generations
        self.calls, self.best = 0, Trained(None, math.inf)

    def call(self, source, params, trial, generation):
        seed = derive_seed(self.seed, generation, trial)
        key = source, tuple(sorted(params.items())), seed, self.generations
        if key not in self.memo:
            with np.errstate(all="ignore"):
                share = GENERATIONS / self.generations
                state = self.task.train(source and source.state, params, seed, share)
                val = self.task.score(state, "val")
            self.memo[key] = Trained(state, val if math.isfinite(val) else math.nan)
        made = self.memo[key]
        self.calls += 1
        self.best = made if made.val < self.best.val else self.best
        return made

    def settings(self, decay=False, **given):
        params = dict(self.task.space)
        params["lr"] = params["lr"] | ({"decay": "cosine"} if decay else {})
        usual = {"population": POPULATION, "generations": self.generations, "seed": self.seed}
        run = RunSettings(**usual | given, params=params, metric="val", mode="min")
        return scheduler_of(run).resolved(run)


def decayed(params, generation, decay):
    left = DECAYS["cosine"]((generation - 0.5) / GENERATIONS) if decay else 1
    return params | {"lr": params["lr"] * left}


def firnline(budget, **given):
    """Returns the warnings that the run would end with."""
    run, past, made = budget.settings(**given), [], {}
    scheduler = scheduler_of(run)
    for generation in range(1, budget.generations + 1):
        for each in scheduler.decide(run, generation, past):
            name, source = each.checkpoint_id, made.get(each.parent_id)
            made[name] = budget.call(source, each.params, each.trial_id, generation)
            status = "failed" if math.isnan(made[name].val) else "ok"
            result = {"id": name, "status": status, "metrics": {"val": made[name].val}}
            past.append(Checkpoint(**dict(each), **result, path=None, sha256=None))
    return scheduler.warnings(run, past)


def pb2_without_its_model(budget, **given):
    def draws(ordered, unordered, seen, donors, seed):
        return np.random.default_rng(seed).random((len(donors), len(ordered)))

    with mock.patch.object(pb2, "_modelled", draws):
        return firnline(budget, scheduler="pb2", **given)


def stock_ray(budget, name, decay=False):
    """Ray's scheduler with its defaults, told each result as a synchronous Tuner would tell it.

    PB2 searches the logarithms, as its users would arrange. A NaN, which Ray cannot rank, is
    reported as the worst score of its generation.
    """
    from ray import tune
    from ray.tune.schedulers import pb2 as rays_pb2

    run = budget.settings(scheduler="random")
    space = Space(run)
    shared = {"time_attr": "t", "metric": "val", "mode": "min", "perturbation_interval": 1}
    shared |= {"log_config": False, "synch": True}
    configs = [space.first_point(index) for index in range(POPULATION)]
    if name == "pb2":
        bounds = {d.name: [0.0, 1.0] for d in space.dimensions}
        scheduler = rays_pb2.PB2(hyperparam_bounds=bounds, **shared)
        configs = [{d.name: d.to_unit(c[d.name]) for d in space.dimensions} for c in configs]
    else:
        mutations = {d.name: tune.loguniform(*d.values) for d in space.dimensions}
        scheduler = tune.schedulers.PopulationBasedTraining(
            hyperparam_mutations=mutations, **shared
        )
    trials = [
        tune_schedulers._Trial(
            SimpleNamespace(checkpoint=SimpleNamespace(trial_id=t, id=t)), config
        )
        for t, config in zip(run.trial_ids, configs, strict=True)
    ]
    tuner = SimpleNamespace(search_alg=None, get_trials=lambda: trials)
    tuner.get_live_trials = tuner.get_trials
    random.seed(budget.seed)
    np.random.seed(budget.seed)
    for trial in trials:
        trial.is_finished = lambda: False
        scheduler.on_trial_add(tuner, trial)
    sources = {}
    for generation in range(1, GENERATIONS + 1):
        made = {}
        for trial in trials:
            params = trial.config
            if name == "pb2":
                params = {d.name: d.from_unit(params[d.name]) for d in space.dimensions}
            params, own = decayed(params, generation, decay), trial.trial_id
            made[own] = budget.call(sources.get(own), params, own, generation)
        worst = np.nanmax([each.val for each in made.values()]) + 1e-6
        with mock.patch.object(rays_pb2, "UCB", _quick_ucb), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for trial in trials if generation < GENERATIONS else ():
                val = np.nan_to_num(made[trial.trial_id].val, nan=worst)
                scheduler.on_trial_result(tuner, trial, {"t": generation, "val": float(val)})
        for trial in trials:
            taken, trial.manager._latest_checkpoint_result = (
                trial.manager._latest_checkpoint_result,
                None,
            )
            sources[trial.trial_id] = made[taken.checkpoint if taken else trial.trial_id]


def _quick_ucb(model, widened, x, fixed):
    """The value of Ray's UCB, without scikit-learn's checks, which take most of its time."""
    point = np.concatenate([fixed, x]).astype(float)

    def kernel(gp):
        k, apart = gp.kernel_, gp.X_train_.astype(float, copy=False) - point
        fading = (1 - min(max(k.epsilon, 1e-5), 0.5)) ** (np.abs(apart[:, 0]) / 2)
        return k.variance * np.exp(-(apart[:, 1:] ** 2).sum(axis=1) / k.lengthscale) * fading

    if not hasattr(widened, "unroot"):
        widened.unroot = np.linalg.inv(widened.L_)
    explained = widened.unroot @ kernel(widened)
    variance = max(widened.kernel_.variance - explained @ explained, 0)
    kappa = math.sqrt(0.2 + max(0, math.log(0.4 * len(model.X_train_))))
    return kernel(model) @ model.alpha_.ravel() + kappa * variance


def optuna_asha(budget, decay=False):
    """One trial at a time, which is TPE's best case. Its ten random starts are everyone's."""
    import optuna

    optuna.logging.set_verbosity(logging.ERROR)
    space = Space(budget.settings(scheduler="random"))
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=budget.seed),
        pruner=optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=3),
    )
    for index in range(10):
        study.enqueue_trial(space.first_point(index))
    while left := POPULATION * GENERATIONS - budget.calls:
        trial, made, state = study.ask(), None, optuna.trial.TrialState.COMPLETE
        params = {
            d.name: trial.suggest_float(d.name, *d.values, log=True) for d in space.dimensions
        }
        for generation in range(1, min(GENERATIONS, left) + 1):
            name = f"t{trial.number:02}"
            made = budget.call(made, decayed(params, generation, decay), name, generation)
            trial.report(made.val, generation)
            if math.isnan(made.val) or trial.should_prune():
                state = optuna.trial.TrialState.PRUNED
                break
        study.tell(trial, made.val if state.name == "COMPLETE" else None, state)
