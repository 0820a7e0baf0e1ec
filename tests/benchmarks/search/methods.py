"""Firnline's schedulers, each as a function that spends a budget of calls."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from unittest import mock

import numpy as np

from firnline.train.lineage.models import Checkpoint
from firnline.train.search import pb2
from firnline.train.search.schedulers import scheduler_of
from firnline.train.search.space import derive_seed
from firnline.train.settings.runs import RunSettings

GENERATIONS = 12


@dataclass(eq=False)
class Trained:
    task: object
    state: object

    @cached_property
    def val(self):
        """NaN if training diverged."""
        score = self.task.score(self.state, "val")
        return score if math.isfinite(score) else math.nan


class Budget:
    """Counts one method's calls and keeps its winner. `memo` holds the calls that methods share."""

    def __init__(self, task, seed, memo, generations=GENERATIONS):
        self.task, self.seed, self.memo, self.generations = task, seed, memo, generations
        self.calls, self.best = 0, Trained(task, task.start(seed))

    def call(self, source, params, trial, generation):
        return self._judged(self._trained(source, params, trial, generation))

    def whole(self, params, trial):
        """A program that cannot resume: all generations at once, scored only at the end."""
        made = None
        for generation in range(1, self.generations + 1):
            made = self._trained(made, params, trial, generation)
        return self._judged(made)

    def settings(self, decay=False, **given):
        params = dict(self.task.space)
        if decay:
            params["lr"] = params["lr"] | {"decay": "cosine"}
        usual = {"population": self.task.population, "generations": self.generations}
        usual |= {"seed": self.seed, "params": params, "metric": "val", "mode": "min"}
        run = RunSettings(**usual | given)
        return scheduler_of(run).resolved(run)

    def _trained(self, source, params, trial, generation):
        seed = derive_seed(self.seed, generation, trial)
        key = self.task, source, tuple(sorted(params.items())), seed, self.generations
        if key not in self.memo:
            state = source.state if source else self.task.start(seed)
            state = self.task.train(state, params, seed, GENERATIONS / self.generations)
            self.memo[key] = Trained(self.task, state)
        self.calls += 1
        return self.memo[key]

    def _judged(self, made):
        if made.val < self.best.val:
            self.best = made
        return made


def ledger(budget, run, whole=False):
    """The checkpoints of a run. With `whole`, each of its calls is a whole training."""
    scheduler, past, made = scheduler_of(run), [], {}
    for generation in range(1, run.generations + 1):
        for each in scheduler.decide(run, generation, past):
            name, source = each.checkpoint_id, made.get(each.parent_id)
            if whole:
                made[name] = budget.whole(each.params, name)
            else:
                made[name] = budget.call(source, each.params, each.trial_id, generation)
            status = "failed" if math.isnan(made[name].val) else "ok"
            result = {"id": name, "status": status, "metrics": {"val": made[name].val}}
            past.append(Checkpoint(**dict(each), **result, path=None, sha256=None))
    return past


def firnline(budget, **given):
    """Returns the warnings that the run would end with."""
    run = budget.settings(**given)
    return scheduler_of(run).warnings(run, ledger(budget, run))


def wide(budget, scheduler, times=1, first_cut=1, **given):
    """Starts with 4.5 times the task's population and cuts twice, for `times` the usual calls."""
    last = round(times * budget.task.population / 2)
    survivors = {first_cut: 3 * last, 3 * first_cut: last}
    return firnline(budget, scheduler=scheduler, population=9 * last, survivors=survivors, **given)


def pb2_without_scores(budget):
    """PB2 with the same sources, steps and prior. Its model is told the scores in random order."""
    gain_model, rng = pb2._gain_model, np.random.default_rng(budget.seed)

    def misinformed(ordered, unordered, calls):
        told = []
        for _, group in groupby(calls, lambda each: each.checkpoint.generation):
            own = list(group)
            others = (own[index] for index in rng.permutation(len(own)))
            told += [replace(a, point=b.point) for a, b in zip(own, others, strict=True)]
        return gain_model(ordered, unordered, told)

    with mock.patch.object(pb2, "_gain_model", misinformed):
        return firnline(budget, scheduler="pb2")
