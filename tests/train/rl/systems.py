"""Systems and an encoder such as users write."""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from torch import nn

from firnline.rl import ClimateEnv

QUICK = {"steps": 128, "train_batch_size_per_learner": 64, "minibatch_size": 32, "num_epochs": 2}


class Tank(ClimateEnv):
    action_space = spaces.Discrete(3)
    state_space = spaces.Box(0, 1, (1,))
    episode_steps = 20

    def setup(self, size=20.0, trouble_file=None):
        self.size, self.trouble = size, trouble_file and Path(trouble_file)

    def start(self):
        self.level = self.np_random.random()
        return [self.level]

    def advance(self, action, weather):
        if self.trouble and self.trouble.exists():
            raise ValueError(self.trouble.read_text())
        self.weather = weather
        change = (np.nanmean(weather["pr"]) - 2 * action) / self.size
        self.level = float(np.clip(self.level + change, 0, 1))
        return [self.level], -abs(self.level - 0.5)


class Valve(gymnasium.Env):
    """Written for RLlib, with no thought of Firnline but that it reads `self.weather`."""

    def __init__(self, config):
        self.days = config.get("days", 7)
        self.action_space = spaces.Box(10, 20, (2,))
        self.observation_space = spaces.Dict(
            {"day": spaces.Discrete(self.days + 1), "noise": spaces.Box(0, 1, (1,))}
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day = 0
        return self._observe(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.day += 1
        reward = -abs(action.mean() - 12 - np.nanmean(self.weather["pr"])) / 10
        return self._observe(), reward, self.day == self.days, False, {}

    def _observe(self):
        return {"day": self.day, "noise": self.np_random.random(1, np.float32)}


class Linear(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.own_layer = nn.Linear(int(np.prod(shape)), 5)

    def forward(self, fields):
        return self.own_layer(fields.flatten(1))


class Guess(ClimateEnv):
    """Say whether it rained much, `delay` steps ago. Only the fields can tell."""

    action_space = spaces.Discrete(2)
    state_space = spaces.Box(0, 1, (1,))
    episode_steps = 20

    def setup(self, delay=0, continuous=False):
        self.delay = delay
        if continuous:
            self.action_space = spaces.Box(0, 1, (1,))

    def start(self):
        self.wet = []
        return [0]

    def advance(self, action, weather):
        known = len(self.wet) > self.delay
        reward = 1 - abs(float(np.squeeze(action)) - self.wet[-1 - self.delay]) if known else 0
        self.wet.append(np.nanmean(weather["pr"]) > 1.5)
        return [0], reward
