import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env

from firnline import FirnlineError, open_windows
from firnline.rl import ClimateWrapper
from firnline.train.rl.envs import make_env, tiles_of
from firnline.train.rl.pointers import sealed, unsealed
from firnline.train.rl.reservoir import Reservoir
from tests.train.rl.ensembles import DAYS, GAP
from tests.train.rl.systems import Tank, Valve


def stamps(env, **reset):
    """The stamp of the weather at each step of an episode."""
    env.reset(**reset)
    env.action_space.seed(0)
    seen, over = [], False
    while not over:
        _, _, terminated, truncated, _ = env.step(env.action_space.sample())
        seen.append(int(env.unwrapped.weather["stamp"][1, 1]))
        over = terminated or truncated
    return seen


@pytest.mark.parametrize("system", [Tank, Reservoir, Valve])
def test_gymnasiums_checker_passes(windows, system):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", ".*(unwrapped version|symmetric and normalized)")
        check_env(make_env(system, windows, "train", {}), skip_render_check=True)


@pytest.mark.parametrize("steps", [1, 20, 60, None])
def test_episodes_keep_to_one_member_split_and_stretch(windows, steps):
    env = Tank(windows, episode_steps=steps)
    episodes = [stamps(env, seed=seed) for seed in range(100)]
    for seen in episodes:
        assert seen == list(range(seen[0], seen[-1] + 1))
        assert seen[0] // 1000 == seen[-1] // 1000 < 2
        assert not {1000 + day for day in GAP} & set(seen)
    stretches = {(seen[0] >= 1000) + (seen[0] > 1000 + GAP.stop) for seen in episodes}
    assert stretches == {0, 1, 2}
    if steps in (1, 20):
        assert {len(seen) for seen in episodes} == {steps}


def test_the_agent_acts_before_it_sees_the_weather(windows):
    env = Tank(windows)
    before, _ = env.reset(seed=1)
    after, *_ = env.step(0)
    newest = [windows.frames(o["window"][0], ["stamp"])[0, 1, 1] for o in (before, after)]
    assert newest[0] + 1 == newest[1] == env.weather["stamp"][1, 1]
    assert env.date.dayofyr - 1 == newest[1] % 1000


def test_scoring_meets_each_step_once_whatever_the_length(windows_folder):
    found = []
    for length in (2, 3):
        env = Tank(open_windows(windows_folder, length=length, lead=1), "val")
        found.append([s for tile in tiles_of(env) for s in stamps(env, options={"episode": tile})])
    assert found[0] == found[1] == list(range(found[0][0], found[0][-1] + 1))
    assert found[0][0] // 1000 == 2 and len(found[0]) > DAYS - 10
    assert tiles_of(env, 2) == tiles_of(env)[::3]


def test_a_long_lead_brings_no_weather_from_before_the_split(windows_folder):
    windows = open_windows(windows_folder, length=2, lead=4)
    env = Tank(windows, "val")
    first_target = windows.frames(windows.val.pointers[0] + 4, ["stamp"])[0, 1, 1]
    assert stamps(env, options={"episode": tiles_of(env)[0]})[0] == first_target


def test_a_wrapped_environment_keeps_its_own_ending_and_observation(windows):
    env = make_env(Valve, windows, "test", {"days": 3, "episode_steps": 10})
    assert [len(stamps(env, seed=seed)) for seed in range(5)] == [3] * 5
    assert stamps(env, seed=2) == stamps(env, seed=2) != stamps(env, seed=3)
    assert env.reset(seed=0)[0]["state"][:4].tolist() == [1, 0, 0, 0]
    assert env.unwrapped.weather["stamp"][1, 1] // 1000 == 3


def test_a_registered_environment_joins_unchanged(windows):
    env = ClimateWrapper(gymnasium.make("MountainCar-v0", max_episode_steps=30), windows)
    assert {len(stamps(env, seed=seed)) for seed in range(20)} == {30}


def test_pointers_are_exact_beyond_the_reach_of_floats():
    far = [2**24 + 1, 2**53 + 1]
    batch = np.stack([sealed(pointer, "abc") for pointer in far])
    assert unsealed(batch, "abc").tolist() == far
    for damaged in (batch + 1, batch // 2, batch * 0, batch.astype("f4"), batch[:, :1]):
        with pytest.raises(FirnlineError, match="was changed"):
            unsealed(damaged, "abc")
    with pytest.raises(FirnlineError, match="other windows"):
        unsealed(batch, "abd")


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({}, {"sise": 3}, "unexpected keyword argument 'sise'. It takes: size"),
        ({}, {"episode_steps": 0}, "episode_steps is a whole number"),
        ({"__init__": lambda self, size=3: None}, {}, "Rename that to `setup`"),
        ({"state_space": None}, {}, "needs a state_space"),
        ({"start": lambda self: [1, 2]}, {}, r"state of shape \(2,\)"),
        ({"advance": lambda self, a, w: 1.0}, {}, r"Return \(state, reward\)"),
        ({"advance": lambda self, a, w: ([0], w["pr"].mean())}, {}, "reward of nan. Masked"),
        ({"advance": lambda self, a, w: ([w["pr"].mean()], 0)}, {}, "state with nan. Masked"),
        ({"advance": lambda self, a, w: ([0], w["pr"])}, {}, "A reward is one number"),
        ({"action_space": spaces.Discrete(3, start=-1)}, {}, "counts actions from 0"),
        (
            {"action_space": spaces.Dict(a=spaces.MultiDiscrete([2, 2], start=[0, 1]))},
            {},
            "counts actions from 0",
        ),
    ],
)
def test_mistakes_in_a_system_are_named(windows, changes, settings, message):
    with pytest.raises(FirnlineError, match=message):
        env = make_env(type("Mine", (Tank,), changes), windows, "train", settings)
        env.reset(seed=0)
        env.step(0)


def test_an_episode_cannot_leave_its_stretch(windows):
    env = Tank(windows, episode_steps=1)
    with pytest.raises(FirnlineError, match="not an episode"):
        env.reset(options={"episode": range(DAYS - 5, DAYS + 5)})
    stamps(env, seed=0)
    with pytest.raises(FirnlineError, match="is over"):
        env.step(0)


def test_episode_steps_reaches_a_system_that_asks_for_it(windows):
    class Own(Tank):
        def setup(self, episode_steps=9):
            self.told = episode_steps, self.episode_steps

    def by_name(episode_steps=9):
        return Valve({"days": episode_steps})

    def by_dict(config):
        return Valve({"days": config.get("episode_steps", 9)})

    assert make_env(Own, windows, "train", {"episode_steps": 12}).told == (12, 12)
    assert len(tiles_of(Reservoir(windows, episode_steps=12))[0]) == 13
    for system in (by_name, by_dict):
        assert len(stamps(make_env(system, windows, "val", {"episode_steps": 12}), seed=0)) == 12


def test_a_wrapped_environments_nan_is_named(windows):
    env = make_env(Valve, windows, "train", {})
    env.unwrapped._observe = lambda: {"day": 0, "noise": [np.nan]}
    with pytest.raises(FirnlineError, match="Valve gave a state with nan"):
        env.reset(seed=0)
