import random
import statistics
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ray import tune

from firnline.core.config.choices import admits
from firnline.core.errors import FirnlineError
from firnline.train.lineage.models import Checkpoint
from firnline.train.search import tune_schedulers as schedulers
from firnline.train.search.gaussian_process import GaussianProcess
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.runs import RunSettings
from tests import chain

SPACES = {
    "u": {"uniform": [-1.0, 1.0]},
    "log": {"loguniform": [1e-5, 1e-1]},
    "n": {"int": [0, 3]},
    "size": {"choice": [6, 12, 24]},
    "act": {"choice": ["relu", "tanh", None, True]},
    "a/b": {"uniform": [0.0, 1.0], "mutate": False},
}


def simulate(score, generations, **given_settings):
    """The checkpoints of a run in which `score(assignment, parent's score)` stands for training."""
    run = RunSettings(**{"population": 4, "metric": "q", "mode": "max"} | given_settings)
    run = scheduler_of(run).resolved(run.model_copy(update={"generations": generations}))
    past, scores = [], {None: 0.0}
    for generation in range(1, generations + 1):
        for each in scheduler_of(run).decide(run, generation, list(past)):
            value = scores[each.checkpoint_id] = score(each, scores[each.parent_id])
            status = "failed" if value is None else "ok"
            made = {"id": each.checkpoint_id, "status": status, "path": None, "sha256": None}
            past.append(Checkpoint(**dict(each), **made, metrics={"q": value}))
    return past


def noise(assignment, before):
    return random.Random(assignment.seed).random()


def moves(past):
    by_id = {c.id: c for c in past}
    pairs = ((by_id[c.parent_id], c) for c in past if c.parent_id)
    return [(parent, child) for parent, child in pairs if parent.trial_id != child.trial_id]


@pytest.mark.parametrize("scheduler", ["pbt", "pb2"])
@settings(max_examples=3)
@given(seed=st.integers(0, 999), population=st.integers(2, 4))
def test_values_stay_in_their_spaces_whatever_fails(scheduler, seed, population):
    def shaky(assignment, before):
        value = noise(assignment, before)
        return None if value < 0.2 and assignment.trial_id != "t01" else value

    params = SPACES | {"epochs": 2, "net": {"fixed": {"depth": [1, 2]}}}
    past = simulate(shaky, 4, scheduler=scheduler, params=params, seed=seed, population=population)
    by_id = {c.id: c for c in past}
    for c in past:
        assert all(admits(space, c.params[name]) for name, space in SPACES.items())
        assert (type(c.params["n"]), type(c.params["size"]), type(c.params["u"])) == (
            int,
            int,
            float,
        )
        assert (c.params["epochs"], c.params["net"]) == (2, {"depth": [1, 2]})
        if c.parent_id:
            parent = by_id[c.parent_id]
            assert (parent.status, parent.generation) == ("ok", c.generation - 1)
            assert c.params["a/b"] == parent.params["a/b"]
            assert c.params == parent.params or c.trial_id != parent.trial_id


def test_every_scheduler_starts_alike_and_seeds_differ():
    def start(scheduler, seed):
        past = simulate(noise, 1, scheduler=scheduler, params=SPACES, seed=seed)
        return [(c.params, c.seed) for c in past]

    assert start("pbt", 0) == start("pb2", 0) == start("random", 0) != start("pbt", 1)
    assert {params["size"] for params, _ in start("pbt", 0)} == {6, 12, 24}


def test_decisions_ignore_and_keep_the_global_random_state():
    runs = []
    for seed in (1, 2):
        random.seed(seed)
        runs.append(simulate(noise, 4, scheduler="pb2", params=SPACES))
        assert random.random() == random.Random(seed).random()
    assert runs[0] == runs[1]


def test_quantile_factors_and_starting_points_apply():
    past = simulate(
        noise,
        3,
        scheduler="pbt",
        population=8,
        quantile=0.5,
        resample_probability=0,
        factors=[2],
        params={
            "x": {"loguniform": [1e-9, 1e9]},
            "zero": {"uniform": [0, 9]},
            "n": {"int": [0, 9]},
        },
        start=[{"x": 1, "zero": 0, "n": 0}] * 8,
    )
    assert len(moves(past)) == 8
    for parent, child in moves(past):
        assert child.params["x"] == 2 * parent.params["x"]
        assert child.params["zero"] > 0 and child.params["n"] > parent.params["n"]


def test_pb2_replaces_half_unless_told_otherwise(campaign):
    sweep = chain.SWEEP | {"grid": {"scheduler": ["pb2", "pbt", "random"]}}
    campaign.configure(sweeps={"s": sweep, "told": sweep | {"quantile": 0.25}})
    plans = [each.plan for each in campaign.plan().planned]
    shares = {(p.name, p.settings["scheduler"]): p.settings["quantile"] for p in plans}
    assert shares.pop(("s", "pb2")) == 0.5 and list(shares.values()) == [0.25] * 5


@pytest.mark.parametrize("given", [{"scheduler": "PB2"}, {"grid": {"scheduler": ["pb2"]}}])
def test_cases_are_told_apart_by_the_quantile_that_they_get(campaign, given):
    def quantiles(written):
        cases = {"usual": {}, "other": {"quantile": written}}
        campaign.configure(sweeps={"s": chain.SWEEP | given | {"cases": cases}})
        return [each.plan.settings["quantile"] for each in campaign.plan().planned]

    assert sorted(quantiles(0.25)) == [0.25, 0.5]
    with pytest.raises(FirnlineError, match="the same settings as 'usual'"):
        quantiles(0.5)


def test_cases_that_meet_at_one_point_of_the_grid_both_keep_that_run(campaign):
    given = {"grid": {"scheduler": ["pbt", "pb2"]}, "cases": {"a": {}, "b": {"quantile": 0.5}}}
    campaign.configure(sweeps={"s": chain.SWEEP | given})
    labels = [each.plan.label for each in campaign.plan().planned]
    assert [label["case"] for label in labels if label["scheduler"] == "pb2"] == ["a", "b"]


def test_ties_break_by_trial_id():
    [(parent, child)] = moves(simulate(lambda *_: 1.0, 2, scheduler="pbt"))
    assert (parent.trial_id, child.trial_id) == ("t00", "t03")


@pytest.mark.parametrize("scheduler", ["pbt", "pb2"])
@pytest.mark.parametrize("mode", ["mutate", "inherit"])
def test_variants_mutate_only_when_asked(scheduler, mode):
    variants = [{"length": n, "transform": t, "lead": 1} for n in (2, 4, 8) for t in ("a", "b")]
    past = simulate(noise, 8, scheduler=scheduler, variants=variants, variant=mode)
    assert all(c.variant in variants and c.params == {} for c in past)
    assert any(parent.variant != child.variant for parent, child in moves(past)) == (
        mode == "mutate"
    )


def test_pb2_finds_the_peak_and_its_bandit_the_better_choice():
    def gain(assignment, before):
        return (
            before + (assignment.params["act"] == "good") - 4 * (assignment.params["x"] - 0.8) ** 2
        )

    params = {"x": {"uniform": [0, 1]}, "act": {"choice": ["bad", "good", "poor"]}}
    late = [
        c.params
        for _, c in moves(simulate(gain, 14, scheduler="pb2", population=6, params=params))[-12:]
    ]
    assert Counter(p["act"] for p in late)["good"] >= 9
    assert sum(abs(p["x"] - 0.8) < 0.15 for p in late) >= 9


@pytest.mark.parametrize("others", [0, 2])
def test_pb2_keeps_away_from_settings_that_fail(others):
    """The gain rises right up to the edge, so that only the failures can hold it back."""

    def cliff(assignment, before):
        x = assignment.params["x"]
        return None if x > 0.7 else before + x + 0.2 * noise(assignment, before)

    params = {name: {"uniform": [0, 1]} for name in "xyz"[: 1 + others]}
    runs = (
        simulate(cliff, 12, scheduler="pb2", population=8, params=params, seed=s) for s in range(4)
    )
    late = [c.params["x"] for run in runs for _, c in moves(run) if c.generation > 5]
    assert sum(x > 0.7 for x in late) < len(late) / 5 and statistics.median(late) > 0.5


def test_the_model_sees_through_noise():
    rng = np.random.default_rng(0)
    x = np.column_stack([np.zeros(120), rng.random((120, 2))])
    truth = np.sin(5 * x[:, 1])
    model = GaussianProcess(x, truth + rng.normal(0, 0.3, 120), length=0.25)
    assert np.std(model.mean(x) - truth) < 0.15


@pytest.mark.parametrize("trend", [0, 1])
def test_a_pending_point_is_as_certain_as_a_tried_one(trend):
    x = np.random.default_rng(0).random((9, 3))
    model, whole = (GaussianProcess(rows, rows[:, 1], 0.25, trend) for rows in (x[:-1], x))
    mean = model.mean(x)
    model.add_pending(x[-1])
    assert model.deviation(x) == pytest.approx(whole.deviation(x))
    assert model.mean(x) == pytest.approx(mean)


def test_pb2_follows_a_best_value_that_moves_from_one_bound_to_the_other():
    def gain(assignment, before):
        return before - abs(assignment.params["x"] - (assignment.generation > 8))

    params = {name: {"uniform": [0, 1]} for name in "xyz"}
    past = simulate(gain, 18, scheduler="pb2", population=8, params=params)
    early, late = (
        statistics.median(c.params["x"] for _, c in moves(past) if c.generation in span)
        for span in (range(5, 9), range(15, 19))
    )
    assert early < 0.15 and late > 0.85


def test_the_hooks_into_rays_scheduler_are_still_called(monkeypatch):
    """Fails when a new Ray no longer decides through the methods that we wrap."""
    called = Counter()

    def watch(owner, name):
        original = vars(owner)[name]

        def counting(*arguments):
            called[name] += 1
            return original(*arguments)

        monkeypatch.setattr(owner, name, counting)

    for name in ("_get_new_config", "_exploit", "_checkpoint_or_exploit"):
        watch(tune.schedulers.PopulationBasedTraining, name)
    watch(schedulers._Repeatable, "_quantiles")
    simulate(noise, 3, scheduler="pbt", params=SPACES)
    assert called == {
        "_exploit": 2,
        "_checkpoint_or_exploit": 8,
        "_quantiles": 2,
        "_get_new_config": 2,
    }
