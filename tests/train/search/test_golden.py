"""Decisions and seeds that must not move. If one does, declare a change for that scheduler."""

import json
from pathlib import Path

import pytest

from firnline.train.search.warm_start import warmed
from firnline.train.settings.runs import RunSettings
from tests.train.search.test_decisions import SPACES, noise, simulate

GOLDEN = json.loads(Path(__file__).with_name("golden_decisions.json").read_text())
VARIANTS = [{"length": n, "transform": t} for n in (2, 4, 8) for t in ("none", "anomaly")]


def shaky(assignment, before):
    value = noise(assignment, before)
    return None if value < 0.15 else before + value


def decisions(scheduler):
    if scheduler == "warm":
        [winner, *_] = simulate(noise, 1, scheduler="random", params=SPACES, seed=8)
        new, earlier = RunSettings(params=SPACES), RunSettings(params=SPACES, seed=8)
        warm = warmed(new, [winner], [earlier]).warm_start
        return listed(simulate(noise, 1, scheduler="halving", params=SPACES, warm_start=warm))
    searched = {"params": SPACES, "variants": VARIANTS, "variant": "mutate", "scheduler": scheduler}
    alone = {"population": None, "params": {"lr": 0.1}}
    past = simulate(shaky, 5 if scheduler else 1, seed=7, **(searched if scheduler else alone))
    return listed(past)


def listed(past):
    return [[c.id, c.parent_id, c.seed, c.params | c.variant] for c in past]


@pytest.mark.parametrize("scheduler", ["pbt", "pb2", "random", "tpe", "warm", None])
def test_decisions_and_seeds_never_move(scheduler):
    # Optuna inverts a distribution numerically, which another processor may round otherwise.
    tolerance = 1e-9 if scheduler == "tpe" else 1e-12

    def near(value):
        return pytest.approx(value, rel=tolerance) if isinstance(value, float) else value

    assert decisions(scheduler) == [
        [*links, {name: near(value) for name, value in settings.items()}]
        for *links, settings in GOLDEN[scheduler or "none"]
    ]
