"""SAC, APPO and the LSTM. tests/benchmarks/algorithms.py shows that each of them learns."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from ray.rllib.algorithms.appo import APPOConfig
from ray.rllib.algorithms.dqn import DQNConfig
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.sac import SACConfig
from ray.rllib.env.multi_agent_env import MultiAgentEnv

from firnline import FirnlineError, open_windows, rl
from firnline.train.builtin import ppo
from firnline.train.rl import generation
from firnline.train.rl.checkpoint import Checkpoint
from firnline.train.rl.envs import make_env, tiles_of
from firnline.train.rl.replay import Replay
from firnline.train.settings.algorithms import defaults_of
from tests.train.rl.ensembles import rain_windows
from tests.train.rl.systems import QUICK, Guess, Tank, Valve

pytestmark = pytest.mark.usefixtures("rllib_ray")

SMALL = {"steps": 64, "train_batch_size_per_learner": 32}
EARLY = {"num_steps_sampled_before_learning_starts": 32, "training_intensity": 2}
KINDS = {
    "sac": ({"algorithm": "sac"}, SMALL | EARLY),
    "sac, continuous": ({"algorithm": "sac", "env": Valve}, SMALL | EARLY),
    "appo": ({"algorithm": "appo"}, SMALL),
    "appo, lstm": ({"algorithm": "appo", "use_lstm": True, "max_seq_len": 6}, SMALL),
    "ppo, lstm": ({"use_lstm": True, "max_seq_len": 6}, QUICK),
}


@pytest.fixture
def of_kind(trial):
    def make(kind, after=None, rllib=(), data=None, **params):
        own, usual = KINDS[kind]
        made = trial(after, rllib=own | dict(rllib), **({"data": data} if data else {}))
        made.params.clear()
        made.params.update(usual | {"val_episodes": 2} | params)
        return made

    return make


def outcome(trial):
    metrics = ppo.train(trial)
    return metrics, {path.name: path.read_bytes() for path in trial.checkpoint_dir.iterdir()}


@pytest.mark.parametrize("kind", KINDS)
def test_each_resumes_bit_for_bit_and_at_the_new_rate(of_kind, kind, windows_folder, monkeypatch):
    seen, step = [], torch.optim.Adam.step

    def watched(self, *args, **kwargs):
        before = max((int(state["step"]) for state in self.state.values()), default=0)
        seen.append((float(self.param_groups[0]["lr"]), before > 0))
        return step(self, *args, **kwargs)

    ppo.train(donor := of_kind(kind, lr=1e-2))
    monkeypatch.setattr(torch.optim.Adam, "step", watched)
    first = outcome(heir := of_kind(kind, donor, lr=1e-5))
    assert set(seen) == {(1e-5, True)}
    before, after = (Checkpoint.read(each.checkpoint_dir) for each in (donor, heir))
    moved = [np.abs(after.weights[k] - v).max() for k, v in before.weights.items() if k[0] != "t"]
    assert 0 < max(moved) < 1e-3 and abs((after.log_alpha or 0) - (before.log_alpha or 0)) < 1e-3

    ppo.train(of_kind(kind, heir, data=open_windows(windows_folder, length=3, lead=1)))
    assert outcome(of_kind(kind, donor, lr=1e-5)) == first
    generation.release()
    assert outcome(of_kind(kind, donor, lr=1e-5)) == first

    env = (Valve if "continuous" in kind else Tank, heir.data, "val", {})
    env, total = make_env(*env), 0
    agent = rl.load_agent(heir.checkpoint_dir, env)
    for seed, episode in enumerate(tiles_of(env, 2)):
        agent.reset()
        (observation, _), ends = env.reset(seed=seed, options={"episode": episode}), ()
        while not any(ends):
            observation, reward, *ends, _ = env.step(agent(observation))
            total += reward
    assert first[0]["val_return"] == pytest.approx(total / len(tiles_of(env, 2)), rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (
            "sac",
            {"actor_lr": 0.1, "critic_lr": 0.1, "alpha_lr": 0.1, "tau": 0.5, "initial_alpha": 2}
            | {"grad_clip": 1e-3, "training_intensity": 4, "capacity": 8}
            | {"num_steps_sampled_before_learning_starts": 999},
        ),
        (
            "appo",
            {"clip_param": 1e-4, "entropy_coeff": 1, "kl_coeff": 5, "vf_loss_coeff": 0.01}
            | {"grad_clip": 1e-3, "num_epochs": 1},
        ),
    ],
)
def test_every_param_takes_effect_after_an_exploit(of_kind, kind, changes):
    ppo.train(donor := of_kind(kind))
    usual = outcome(of_kind(kind, donor, steps=32))[1]["weights.npz"]
    changes = changes | {"gamma": 0.5, "train_batch_size_per_learner": 16, "lr": 0.1}
    left = defaults_of(kind, ppo.DEFAULTS).keys() - changes.keys()
    assert left == {"steps", "val_episodes", "width"}
    for name, value in changes.items():
        changed = of_kind(kind, donor, steps=32, **{name: value})
        assert outcome(changed)[1]["weights.npz"] != usual, name


def test_the_buffer_travels_and_holds_what_happened(of_kind, windows, windows_folder):
    ppo.train(donor := of_kind("sac", steps=256, training_intensity=0.25))
    ppo.train(heir := of_kind("sac", donor))
    with np.load(donor.checkpoint_dir / "replay.npz") as old:
        new = dict(np.load(heir.checkpoint_dir / "replay.npz"))
        assert len(new["reward"]) == 256 + 64 and (new["reward"][:256] == old["reward"]).all()

    # A date that the dataset lacks, and one that only a shorter window can show.
    new["seconds"][0] = new["seconds"].min() - windows.step.total_seconds() * 999
    new["seconds"][1] = windows._entry.header.times[1]
    np.savez(heir.checkpoint_dir / "replay.npz", **new)
    longer = open_windows(windows_folder, length=3, lead=4)
    replay = Replay(longer, 1000)
    replay.read(heir.checkpoint_dir)
    batch = replay.sample(2000, np.random.default_rng(0))
    places = batch["new_obs"]["window"][:, 0]
    assert 250 < len(replay) <= 318 and np.isin(places, longer.train.pointers).all()
    rain = np.nanmean(windows.frames(places, ["pr"]), axis=(1, 2, 3))
    level = np.clip(batch["obs"]["state"][:, 0] + (rain - 2 * batch["actions"]) / 20, 0, 1)
    np.testing.assert_allclose(batch["new_obs"]["state"][:, 0], level, atol=1e-5)
    np.testing.assert_allclose(batch["rewards"], -abs(level - 0.5), atol=1e-5)


def test_appo_beats_itself_shown_shuffled_fields(of_kind, ensemble):
    data = rain_windows(ensemble)
    learning = {"steps": 4096, "train_batch_size_per_learner": 128, "gamma": 0, "lr": 3e-3}
    own = {"env": Guess, "envs_per_runner": 32}
    ppo.train(winner := of_kind("appo", rllib=own, data=data, **learning))
    scores = ppo.evaluate(of_kind("appo", winner, rllib=own, data=data))
    assert scores["test_reward"] > scores["test_reward_shuffled"] + 0.2


@pytest.mark.parametrize(
    ("kind", "space"),
    [
        ("sac", spaces.MultiDiscrete([2, 2])),
        ("sac", spaces.Box(-np.inf, np.inf, (1,))),
        ("appo", spaces.Dict({"valves": spaces.MultiBinary(2)})),
        ("ppo, lstm", spaces.Box(0, 1, (2, 2))),
    ],
)
def test_an_action_space_that_cannot_be_taken_is_named(of_kind, kind, space):
    system = type("Odd", (Tank,), {"action_space": space})
    with pytest.raises(FirnlineError, match="cannot take the action space"):
        ppo.train(of_kind(kind, rllib={"env": system}))


def test_several_agents_are_refused_by_name(trial):
    class Farmers(MultiAgentEnv): ...

    for system in (Farmers, lambda config: Farmers()):
        with pytest.raises(FirnlineError, match="Farmers is a MultiAgentEnv"):
            ppo.train(trial(rllib={"env": system}))


def test_episodes_that_no_split_can_hold_are_told_of(trial, capsys):
    ppo.train(trial(rllib={"env_config": {"episode_steps": 500}}))
    assert "The test split is too short for an episode of 500 steps" in capsys.readouterr().out


def test_plain_scripts_get_the_model_of_their_algorithm(windows, monkeypatch, tmp_path):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))
    remembering = PPOConfig().training(train_batch_size_per_learner=64, minibatch_size=32)
    remembering.training(num_epochs=1).rl_module(model_config={"use_lstm": True})
    for config in (
        remembering,
        SACConfig().training(
            num_steps_sampled_before_learning_starts=90, train_batch_size_per_learner=8
        ),
        APPOConfig().learners(num_learners=0).training(train_batch_size_per_learner=50),
    ):
        config.env_runners(num_env_runners=0).reporting(min_time_s_per_iteration=0)
        algorithm = rl.configure(config, Tank, windows).build_algo()
        learned = algorithm.train()["learners"]["default_policy"]
        assert np.isfinite(learned["policy_loss"])
        assert algorithm.get_module().is_stateful() == (config is remembering)
        algorithm.stop()
    with pytest.raises(FirnlineError, match="no model on pointers for DQNConfig"):
        rl.configure(DQNConfig(), Tank, windows)
    with pytest.warns(UserWarning, match="does not use fcnet_hiddens"):
        rl.configure(PPOConfig().rl_module(model_config={"fcnet_hiddens": [8]}), Tank, windows)
