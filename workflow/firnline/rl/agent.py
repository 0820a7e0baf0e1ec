"""A trained policy, and scoring it on fixed episodes."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces import space_utils

from firnline.rl import pointers, registry
from firnline.rl.checkpoint import Checkpoint
from firnline.rl.envs import Observation
from firnline.rl.module import PointerModule, model_config

_SIDE_BY_SIDE = 64


@dataclass(frozen=True)
class Agent:
    """Takes the most likely action."""

    module: PointerModule
    normalize_actions: bool
    clip_actions: bool

    def __call__(self, observation: Observation) -> Any:
        return self.act([observation])[0]

    def act(self, observations: Sequence[Observation]) -> list[Any]:
        module, training = self.module, self.module.training
        device = next(module.parameters()).device
        batch = {
            name: torch.from_numpy(np.stack([one[name] for one in observations])).to(device)
            for name in (pointers.STATE, pointers.WINDOW)
        }
        with torch.no_grad():
            logits = module.eval().forward_inference({Columns.OBS: batch})
        module.train(training)
        chances = module.action_dist_cls.from_logits(logits[Columns.ACTION_DIST_INPUTS])
        chosen = tree.map_structure(lambda t: t.cpu().numpy(), chances.to_deterministic().sample())
        actions = space_utils.unbatch(chosen)
        space = space_utils.get_base_struct_from_space(module.action_space)
        if self.normalize_actions:
            return [space_utils.unsquash_action(action, space) for action in actions]
        if self.clip_actions:
            return [space_utils.clip_action(action, space) for action in actions]
        return list(actions)


def load_agent(
    checkpoint_dir: str | os.PathLike[str], env: Any, *, encoder: Callable[..., Any] | None = None
) -> Agent:
    """The policy in a sweep's checkpoint, as a function from `env`'s observations to actions."""
    saved = Checkpoint.read(Path(checkpoint_dir))
    windows = env.get_wrapper_attr("_course").windows
    registry.remember(windows)
    module = PointerModule(
        observation_space=env.observation_space,
        action_space=env.action_space,
        model_config=model_config(windows, encoder, saved.width),
    )
    shapes = {name: tuple(values.shape) for name, values in module.state_dict().items()}
    module.set_state(saved.fitted(shapes, windows.inputs).weights)
    return Agent(module, saved.normalize_actions, saved.clip_actions)


@dataclass(frozen=True)
class Played:
    reward: float
    steps: int


def play(
    agent: Agent,
    make_env: Callable[[], Any],
    episodes: Sequence[tuple[int, range]],
    disguise: Callable[[Observation], Observation] = lambda observation: observation,
) -> list[Played]:
    """Play each (seed, episode). The agent sees observations through `disguise`."""
    envs = [make_env() for _ in episodes[:_SIDE_BY_SIDE]]
    played: list[Played] = []
    for first in range(0, len(episodes), _SIDE_BY_SIDE):
        group = episodes[first : first + _SIDE_BY_SIDE]
        rewards, steps = [0.0] * len(group), [0] * len(group)
        running = {
            index: envs[index].reset(seed=seed, options={"episode": episode})[0]
            for index, (seed, episode) in enumerate(group)
        }
        while running:
            actions = agent.act([disguise(observation) for observation in running.values()])
            for index, action in zip(list(running), actions, strict=True):
                running[index], reward, terminated, truncated, _ = envs[index].step(action)
                rewards[index] += reward
                steps[index] += 1
                if terminated or truncated:
                    del running[index]
        played += map(Played, rewards, steps)
    for env in envs:
        env.close()
    return played


def shuffling(episodes: Sequence[range], identity: str) -> Callable[[Observation], Observation]:
    """A disguise that shows the true state with the fields of a random step of `episodes`."""
    places = np.concatenate([np.arange(e.start, e.stop) for e in episodes])
    random = np.random.default_rng(0)

    def disguise(observation: Observation) -> Observation:
        place = int(places[random.integers(len(places))])
        return {**observation, pointers.WINDOW: pointers.sealed(place, identity)}

    return disguise
