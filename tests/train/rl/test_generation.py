"""The built-in trainers, called as a worker calls them."""

import os
import shutil
import signal

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pydantic import ValidationError

from firnline import FirnlineError, open_windows, rl
from firnline.train.builtin import ppo, reservoir
from firnline.train.lineage.curve_file import read_points
from firnline.train.rl import generation
from firnline.train.rl.checkpoint import Checkpoint
from firnline.train.rl.envs import tiles_of
from firnline.train.settings.rllib import RllibConfig
from tests.train.rl.systems import Linear, Tank, Valve

pytestmark = pytest.mark.usefixtures("rllib_ray")


def trained(trial):
    ppo.train(trial)
    return trial


def outcome(trial):
    metrics = ppo.train(trial)
    return metrics, {path.name: path.read_bytes() for path in trial.checkpoint_dir.iterdir()}


def algorithm():
    return generation._kept[0].algorithm


def runner_pids():
    group = algorithm().env_runner_group
    return group.foreach_env_runner(lambda _: os.getpid(), local_env_runner=False)


@pytest.fixture
def adam_steps(monkeypatch):
    """The rate that Adam really uses, and how many steps it has behind it, at each step."""
    seen, step = [], torch.optim.Adam.step

    def watched(self, *args, **kwargs):
        before = {int(state["step"]) for state in self.state.values()}
        seen.append((float(self.param_groups[0]["lr"]), max(before, default=0)))
        return step(self, *args, **kwargs)

    monkeypatch.setattr(torch.optim.Adam, "step", watched)
    return seen


def test_each_iteration_is_logged_at_the_steps_that_the_weights_have_seen(trial):
    second = trained(trial(trained(trial(steps=128)), steps=128))
    curves = read_points(second.curve_file)
    assert [point.step for point in curves["entropy"]] == [192, 256]
    assert np.isfinite(curves["train_return"][-1].value)


def test_a_mutated_rate_holds_from_the_first_update(trial, adam_steps):
    donor = trained(trial(lr=1e-2))
    taken = len(adam_steps)
    heir = trained(trial(donor, lr=1e-7))
    assert adam_steps[taken] == (1e-7, taken)
    assert {rate for rate, _ in adam_steps[taken:]} == {1e-7}
    before, after = (Checkpoint.read(t.checkpoint_dir).weights for t in (donor, heir))
    assert 0 < max(np.abs(after[name] - before[name]).max() for name in before) < 1e-5


def test_every_param_changes_the_first_update_after_an_exploit(trial):
    base = {"steps": 64, "lr": 1e-2, "kl_coeff": 0.1}
    donor = trained(trial(**base))
    usual = outcome(trial(donor, **base))[1]["weights.npz"]
    changes = {
        "gamma": 0.5,
        "lambda_": 0.5,
        "clip_param": 0.001,
        "entropy_coeff": 1,
        "kl_coeff": 5,
        "vf_loss_coeff": 0.01,
        "grad_clip": 100,
        "train_batch_size_per_learner": 96,
        "minibatch_size": 16,
        "num_epochs": 1,
    }
    assert ppo.DEFAULTS.keys() - changes.keys() == {"lr", "steps", "val_episodes", "width"}
    for name, value in changes.items():
        assert outcome(trial(donor, **base | {name: value}))[1]["weights.npz"] != usual, name


def test_schedules_and_the_adapted_kl_weight_carry_on(trial, adam_steps):
    settings = {"rllib": {"lr": [[0, 1e-3], [256, 0.0]], "kl_target": 1e3}, "kl_coeff": 0.8}
    second = trained(trial(trained(trial(**settings)), **settings))
    rates = list(dict.fromkeys(rate for rate, _ in adam_steps))
    assert rates == pytest.approx([1e-3, 7.5e-4, 5e-4, 2.5e-4], rel=0.05)
    assert Checkpoint.read(second.checkpoint_dir).kl_coeff == pytest.approx(0.8 / 2**4)


@pytest.mark.parametrize("layout", [{}, {"env_runners": 2, "learners": 2}], ids=["local", "remote"])
def test_a_result_does_not_depend_on_what_the_worker_did_before(trial, windows_folder, layout):
    generation.release()
    donor = trial(rllib=layout)
    first, pids = outcome(donor), runner_pids()
    heir = outcome(trial(donor, rllib=layout, lr=1e-2))
    longer = open_windows(windows_folder, length=3, lead=1)
    trained(trial(rllib=layout, data=longer, seed=1, width=8, gamma=0.5, kl_coeff=1))
    assert outcome(trial(donor, rllib=layout, lr=1e-2)) == heir
    assert outcome(trial(rllib=layout)) == first != outcome(trial(rllib=layout, seed=1))
    assert runner_pids() == pids and len(pids) == layout.get("env_runners", 0)

    # The scores are those of the saved weights, so the runners were not on stale ones.
    saved = trial(donor, rllib=layout, lr=3e-2)
    score, env = ppo.train(saved)["val_return"], Tank(saved.data, "val")
    rates = algorithm()._on_learners(lambda learner: learner.get_optimizer().param_groups[0]["lr"])
    assert rates == [3e-2] * layout.get("learners", 1)
    agent, total = rl.load_agent(saved.checkpoint_dir, env), 0
    for seed, episode in enumerate(tiles_of(env)):
        observation, _ = env.reset(seed=seed, options={"episode": episode})
        for _ in episode[1:]:
            observation, reward, *_ = env.step(agent(observation))
            total += reward
    assert score == pytest.approx(total / len(tiles_of(env)))


def test_a_lost_env_runner_costs_nothing_and_a_users_error_comes_through(trial):
    layout = {"env_runners": 1, "env_config": {"trouble_file": "trouble"}}
    first = outcome(trial(rllib=layout))
    os.kill(*runner_pids(), signal.SIGKILL)
    assert outcome(trial(rllib=layout)) == first
    troubled = trial(rllib=layout)
    (troubled.work_dir / "trouble").write_text("the pump broke")
    with pytest.raises(ValueError, match="the pump broke"):
        ppo.train(troubled)


def test_weights_move_to_another_window_length(trial, windows, windows_folder):
    longer = open_windows(windows_folder, length=3, lead=1)
    donor = trained(trial())
    logits = []
    for data in (windows, longer):
        env = Tank(data, "val")
        observation, _ = env.reset(seed=0, options={"episode": tiles_of(env)[1]})
        batch = {"obs": {k: torch.tensor(v[None]) for k, v in observation.items()}}
        module = rl.load_agent(donor.checkpoint_dir, env).module
        logits.append(module.forward_inference(batch)["action_dist_inputs"].detach())
    torch.testing.assert_close(*logits, rtol=1e-4, atol=1e-8)
    grown = trained(trial(donor, data=longer))
    assert Checkpoint.read(grown.checkpoint_dir).weights["encoder.frame_weights"][:, 0].any()
    assert ppo.train(trial(grown))["env_steps"] >= 3 * 128


def test_an_existing_environment_and_an_own_encoder(trial, windows_folder):
    own = {"env": Valve, "encoder": Linear, "env_config": {"days": 5, "episode_steps": 5}}
    first = trial(rllib=own, lr=1e-2, gamma=0)
    before = ppo.train(first)["val_reward"]
    second = trial(first, rllib=own, lr=1e-3, gamma=0, steps=1280)
    assert ppo.train(second)["val_reward"] > before
    assert "encoder.own_layer.weight" in Checkpoint.read(second.checkpoint_dir).weights
    scores = ppo.evaluate(trial(second, rllib=own))
    assert scores["test_reward"] != scores["test_reward_shuffled"]
    longer = open_windows(windows_folder, length=3, lead=1)
    with pytest.raises(FirnlineError, match="variant: inherit"):
        ppo.train(trial(second, rllib=own, data=longer))


def test_composite_actions_reach_the_system_as_its_space_has_them(trial):
    class Panel(Tank):
        action_space = spaces.Dict(
            {"gates": spaces.MultiDiscrete([3, 2]), "pump": spaces.Box(5, 6, (1,))}
        )

        def advance(self, action, weather):
            assert self.action_space.contains(action)
            return super().advance(action["gates"][0], weather)

    assert -0.5 <= ppo.train(trial(rllib={"env": Panel}))["val_reward"] < 0


def test_a_checkpoint_is_the_same_wherever_the_results_lie(
    trial, ensemble, windows_folder, tmp_path
):
    shutil.copytree(ensemble.results, tmp_path / "moved")
    moved = tmp_path / "moved" / windows_folder.relative_to(ensemble.results)
    donor = trained(trial())
    assert outcome(trial(donor, data=open_windows(moved, length=2, lead=1))) == outcome(
        trial(donor)
    )


def test_the_reservoirs_trace_bears_out_its_scores(trial):
    winner = trial(rllib={"env": None})
    scores = reservoir.train(winner)
    assert scores["val_cost_foresight"] < min(scores["val_cost"], scores["val_cost_hedging"])
    test = trial(winner, rllib={"env": None})
    scores = reservoir.evaluate(test)
    trace = np.load(test.checkpoint_dir / "trace.npz")
    assert trace["synthetic"] and trace["member"] == "m3"
    assert trace["policies"].tolist() == ["agent", "standard", "hedging", "foresight"]
    outflow = trace["release"] + trace["spill"]
    np.testing.assert_allclose(np.diff(trace["storage"]), trace["inflow"] - outflow, atol=1e-12)
    shortage = np.maximum(1 - outflow / trace["demand"], 0)
    costs = (shortage**2 + 0.3 * np.maximum(outflow - trace["safe_release"], 0)).mean(axis=1)
    names = ["test_cost", *(f"test_cost_{name}" for name in trace["policies"][1:])]
    assert costs == pytest.approx([scores[name] for name in names])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rllib": {"vf_clip_parm": 1}}, "Did you mean 'vf_clip_param'"),
        ({"rllib": {"observation_filter": "MeanStdFilter"}}, "would change the window's pointer"),
        ({"rllib": {"train_batch_size": 10}}, "Use train_batch_size_per_learner"),
        ({"rllib": {"evaluation_interval": 1}}, "validation split"),
        ({"rllib": {"sample_timeout_s": 1}}, "Firnline sets it"),
        ({"rllib": {"lr": 0.1}, "lr": 0.2}, "both params and rllib"),
        ({"rllib": {"env_runners": 50}}, "need 50 CPUs"),
        ({"rllib": {"gpus_per_learner": 1}}, "need 1 GPUs"),
        ({"rllib": {"encoder": lambda shape: torch.nn.Identity()}}, r"to \(batch, features\)"),
        ({"rllib": {"env": type("Plain", (), {})}}, "Gymnasium environment"),
        ({"minibatch_size": 31.5}, "whole number"),
    ],
)
def test_bad_settings_are_named(trial, changes, message):
    with pytest.raises(FirnlineError, match=message):
        ppo.train(trial(**changes))


@pytest.mark.parametrize(
    ("given", "gpus", "bundles"),
    [
        ({}, 0.5, [{"CPU": 2, "GPU": 0.5}]),
        ({"env_runners": 2}, 0, [{"CPU": 2}, {"CPU": 1}, {"CPU": 1}]),
        ({"env_runners": 1, "learners": 1}, 1, [{"CPU": 2}, {"CPU": 1}, {"CPU": 1, "GPU": 1}]),
        ({"learners": 2, "cpus_per_learner": 3}, 1, [{"CPU": 2}, *[{"CPU": 3, "GPU": 1}] * 2]),
        ({"learners": 1, "gpus_per_learner": 0, "grad_clip": 1}, 1, [{"CPU": 2}, {"CPU": 1}]),
    ],
)
def test_what_a_trial_reserves(given, gpus, bundles):
    config = RllibConfig.model_validate(given)
    assert config.bundles(2, gpus) == bundles
    assert (
        RllibConfig.model_validate(config.model_dump(mode="json", exclude_defaults=True)) == config
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"num_env_runners": 2}, "Use rllib.env_runners"),
        ({"env_runner": 2}, "Did you mean 'env_runners'"),
        ({"learners": 2, "gpus_per_learner": 0.5}, "cannot share a GPU"),
    ],
)
def test_the_rllib_section_is_checked_at_launch(given, message):
    with pytest.raises(ValidationError, match=message):
        RllibConfig.model_validate(given)
