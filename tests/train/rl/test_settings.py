from contextlib import nullcontext

import pytest

from firnline import FirnlineError
from firnline.train.builtin import ppo
from firnline.train.rl.settings import Recipe
from tests import quick
from tests.train.rl.systems import Tank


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


@pytest.mark.parametrize(
    ("sweep", "said"),
    [
        ({"rllib": {"vf_clip_parm": 1}}, "Did you mean 'vf_clip_param'"),
        ({"rllib": {"use_ltsm": True}}, "Did you mean 'use_lstm'"),
        ({"rllib": {"algorithm": "dqn"}}, "sac"),
        ({"rllib": {"algorithm": "SAC", "kl_target": 1}}, "SACConfig has no setting 'kl_target'"),
        ({"rllib": {"algorithm": "sac", "use_lstm": True}}, "SAC has no LSTM"),
        ({"rllib": {"algorithm": "sac", "n_step": 3}}, "single steps"),
        ({"rllib": {"algorithm": "sac"}, "params": {"num_epochs": 2}}, "`sac` has no such param"),
        ({"rllib": {"algorithm": "appo", "lambda_": 0.5}}, "by V-trace"),
        ({"rllib": {"model": {"use_lstm": True}}}, "rllib.use_lstm"),
        ({"rllib": {"max_seq_len": 8}}, "needs `use_lstm: true`"),
        ({"rllib": {"policies": ["a", "b"]}}, "Multi-agent"),
        ({"rllib": {"exploration_config": {}}}, "has no effect"),
        ({"rllib": {"algorithm": "sac", "target_entropy": -1}, "params": {"tau": 0.1}}, None),
        ({"rllib": {"kl_target": 0.1, "batch_mode": "complete_episodes", "lr": 0.1}}, None),
    ],
)
def test_settings_are_checked_at_launch(campaign, sweep, said):
    quick.write_member(campaign, "a")
    sweep = sweep | {"trainer": "reservoir", "windows": "w"}
    campaign.configure(quick.CONFIG | {"sweeps": {"s": sweep}})
    with pytest.raises(FirnlineError, match=said) if said else nullcontext():
        assert campaign.plan().planned
