"""A trained policy, and scoring it on fixed episodes."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from ray.rllib.core.columns import Columns
from ray.rllib.utils.spaces import space_utils

from firnline.train.rl import pointers, registry
from firnline.train.rl.checkpoint import Checkpoint
from firnline.train.rl.envs import Observation
from firnline.train.rl.models import MODULES
from firnline.train.rl.module import model_config

_SIDE_BY_SIDE = 64


@dataclass(frozen=True)
class Agent:
    """Takes the most likely action."""

    module: Any
    normalize_actions: bool
    clip_actions: bool
    _memories: dict[int, Any] = field(default_factory=dict)

    def reset(self) -> None:
        """Forget the episode so far. An agent with an LSTM needs this before each new one."""
        self._memories.clear()

    def __call__(self, observation: Observation) -> Any:
        return self.act([observation])[0]

    def act(self, observations: Sequence[Observation], episodes: Sequence[int] = ()) -> list[Any]:
        """`episodes` says whose memory each observation continues; by default its place does."""
        module, training = self.module, self.module.training
        device = next(module.parameters()).device
        batch = {
            name: torch.from_numpy(np.stack([one[name] for one in observations])).to(device)
            for name in (pointers.STATE, pointers.WINDOW)
        }
        with torch.no_grad():
            logits = self._logits(module.eval(), batch, episodes or range(len(observations)))
        module.train(training)
        chances = module.action_dist_cls.from_logits(logits)
        chosen = tree.map_structure(lambda t: t.cpu().numpy(), chances.to_deterministic().sample())
        actions = space_utils.unbatch(chosen)
        space = space_utils.get_base_struct_from_space(module.action_space)
        if self.normalize_actions:
            return [space_utils.unsquash_action(action, space) for action in actions]
        if self.clip_actions:
            return [space_utils.clip_action(action, space) for action in actions]
        return list(actions)

    def _logits(self, module: Any, batch: dict[str, Any], episodes: Sequence[int]) -> torch.Tensor:
        if not module.is_stateful():
            return module.forward_inference({Columns.OBS: batch})[Columns.ACTION_DIST_INPUTS]
        blank = {
            k: v.to(batch[pointers.WINDOW].device) for k, v in module.get_initial_state().items()
        }
        before = [self._memories.get(episode, blank) for episode in episodes]
        outputs = module.forward_inference(
            {
                Columns.OBS: {name: values[:, None] for name, values in batch.items()},
                Columns.STATE_IN: {name: torch.stack([m[name] for m in before]) for name in blank},
            }
        )
        for row, episode in enumerate(episodes):
            self._memories[episode] = {k: v[row] for k, v in outputs[Columns.STATE_OUT].items()}
        return outputs[Columns.ACTION_DIST_INPUTS][:, 0]


def load_agent(
    checkpoint_dir: str | os.PathLike[str], env: Any, *, encoder: Callable[..., Any] | None = None
) -> Agent:
    """The policy in a sweep's checkpoint, as a function from `env`'s observations to actions."""
    saved = Checkpoint.read(Path(checkpoint_dir))
    windows = env.get_wrapper_attr("_course").windows
    registry.remember(windows)
    module = MODULES[saved.algorithm](
        observation_space=env.observation_space,
        action_space=env.action_space,
        model_config=model_config(windows, encoder, saved.width, max_seq_len=int(saved.use_lstm)),
    )
    if hasattr(module, "make_target_networks"):
        module.make_target_networks()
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
        agent.reset()
        while running:
            actions = agent.act([disguise(seen) for seen in running.values()], list(running))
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
