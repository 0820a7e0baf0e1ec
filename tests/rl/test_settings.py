import pytest

from firnline import FirnlineError
from firnline.rl.settings import Recipe
from firnline.trainers import ppo
from tests.rl.systems import Tank


@pytest.mark.parametrize(
    "params",
    [
        {"lr": -1e-3},
        {"gamma": 99},
        {"lambda_": 1.1},
        {"grad_clip": 0},
        {"clip_param": 0},
        {"vf_loss_coeff": -1},
        {"kl_coeff": "high"},
    ],
)
def test_a_value_that_ppo_cannot_learn_with_is_named(trial, params):
    with pytest.raises(FirnlineError, match=f"{next(iter(params))} is a number"):
        Recipe.of(trial(**params), Tank, ppo.DEFAULTS)


def test_edges_schedules_and_no_clipping_are_allowed(trial):
    params = {"gamma": 1, "lambda_": 0, "grad_clip": None}
    schedules = {"lr": [[0, 1e-3], [10, 0.0]], "entropy_coeff": [[0, 0.1], [10, 0.0]]}
    values = Recipe.of(trial(rllib=schedules, **params), Tank, ppo.DEFAULTS).values
    assert values == values | params | schedules
