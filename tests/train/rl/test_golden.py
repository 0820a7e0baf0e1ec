"""Scores that must not move. If one does, raise that trainer's version in trainers/versions.py."""

import numpy as np
import pytest

from firnline.train.builtin import ppo, reservoir

pytestmark = pytest.mark.usefixtures("rllib_ray")

SCORES = {
    "ppo": {
        "val_return": -5.06836,
        "vf_loss": 0.5506306,
        "entropy": 1.09507,
        "env_steps": 256,
        "test_return": -5.643703,
        "weights": 1213.951,
    },
    "reservoir": {
        "val_cost": 0.07606447,
        "val_cost_hedging": 0.04374859,
        "vf_loss": 0.128495,
        "entropy": 1.734591,
        "test_cost": 0.05670533,
        "test_cost_standard": 0.02655765,
        "test_cost_foresight": 0.000258042,
        "weights": 1204.621,
    },
}


@pytest.mark.parametrize(("trainer", "rllib"), [(ppo, {}), (reservoir, {"env": None})])
def test_two_generations_never_move(trial, trainer, rllib):
    trainer.train(first := trial(seed=1, rllib=rllib))
    scores = trainer.train(second := trial(first, seed=2, rllib=rllib, lr=1e-3))
    scores |= trainer.evaluate(trial(second, rllib=rllib))
    with np.load(second.checkpoint_dir / "weights.npz") as weights:
        scores["weights"] = sum(float(np.abs(values).sum()) for values in weights.values())
    expected = SCORES[trainer.__name__.rpartition(".")[2]]
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)
