"""Putting a system and its windows into an RLlib config."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
import ray
from ray import cloudpickle
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.tune.registry import register_env

from firnline.errors import FirnlineError
from firnline.rl import registry
from firnline.rl.envs import make_env
from firnline.rl.module import VALUE_CHUNK, WIDTH, PointerModule, model_config

if TYPE_CHECKING:
    from firnline.windows.reader import Windows


def configure(
    config: Any,
    env: Callable[..., Any],
    windows: "Windows",
    *,
    encoder: Callable[..., Any] | None = None,
    width: int = WIDTH,
    value_chunk: int = VALUE_CHUNK,
) -> Any:
    """Give a PPOConfig the system `env` on the training split, and the model that reads pointers.

    Also call it before loading one of RLlib's checkpoints: it says where the windows are now.
    """
    if not ray.is_initialized():
        raise FirnlineError("Ray is not running. Call this within `firnline.rl.local_ray(cpus)`.")
    if config.observation_filter != "NoFilter":
        raise FirnlineError(
            f"observation_filter={config.observation_filter!r} would change the window's pointer. "
            "Remove it: the windows' `transform` scales the fields, and state_space the state."
        )
    for code in (env, encoder):
        _let_travel(code)
    registry.publish(windows)
    name = f"firnline-{getattr(env, '__name__', 'env')}-{windows.identity}"
    register_env(name, _Creator(env, windows.identity))
    model = model_config(windows, encoder, width, value_chunk)
    spec = RLModuleSpec(module_class=PointerModule, model_config=model)
    return config.environment(name).rl_module(rl_module_spec=spec)


@dataclass(frozen=True)
class _Creator:
    system: Callable[..., Any]
    identity: str

    def __call__(self, context: Any) -> gymnasium.Env:
        settings = dict(context)
        split = settings.pop("split", "train")
        env = make_env(self.system, registry.lookup(self.identity), split, settings)
        return _OwnSeed(env, context.worker_index or 0)


class _OwnSeed(gymnasium.Wrapper):
    """RLlib seeds with `seed + runner + env`, so runners would repeat each other's episodes."""

    def __init__(self, env: gymnasium.Env, runner: int) -> None:
        super().__init__(env)
        self._runner = runner

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            seed = int(np.random.SeedSequence([seed, self._runner]).generate_state(1)[0])
        return self.env.reset(seed=seed, options=options)


def _let_travel(code: Any) -> None:
    """Send a module by value if it was loaded from its path, and other processes cannot name it."""
    name = getattr(code, "__module__", "")
    module = sys.modules.get(name)
    if module and "." not in name and name != "__main__" and not PathFinder.find_spec(name):
        cloudpickle.register_pickle_by_value(module)
