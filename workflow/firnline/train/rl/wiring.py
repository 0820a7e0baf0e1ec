"""Putting a system and its windows into an RLlib config."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import asdict, dataclass
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
import ray
from ray import cloudpickle
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.rl_module.default_model_config import DefaultModelConfig
from ray.rllib.core.rl_module.rl_module import RLModuleSpec
from ray.tune.registry import register_env

from firnline.code.watching import watch
from firnline.core.errors import FirnlineError
from firnline.train.rl import registry
from firnline.train.rl.envs import make_env
from firnline.train.rl.models import MODULES, require_actions
from firnline.train.rl.module import VALUE_CHUNK, WIDTH, model_config

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows


def configure(
    config: Any,
    env: Callable[..., Any],
    windows: "Windows",
    *,
    encoder: Callable[..., Any] | None = None,
    width: int = WIDTH,
    value_chunk: int = VALUE_CHUNK,
) -> Any:
    """Give RLlib's config the system `env` on the training split, and a model that reads pointers.

    Also call it before loading one of RLlib's checkpoints: it says where the windows are now.
    """
    if not ray.is_initialized():
        raise FirnlineError("Ray is not running. Call this within `firnline.rl.local_ray(cpus)`.")
    if config.observation_filter != "NoFilter":
        raise FirnlineError(
            f"observation_filter={config.observation_filter!r} would change the window's pointer. "
            "Remove it: the windows' `transform` scales the fields, and state_space the state."
        )
    algorithm, max_seq_len = _algorithm_of(config), _max_seq_len(config)
    if algorithm == "sac" and max_seq_len:
        raise FirnlineError("SAC has no LSTM here. Remove use_lstm, or use PPO or APPO.")
    for code in (env, encoder):
        _let_travel(code)
    registry.publish(windows)
    name = f"firnline-{getattr(env, '__name__', 'env')}-{windows.identity}"
    register_env(name, _Creator(env, windows.identity, algorithm))
    model = model_config(windows, encoder, width, value_chunk, max_seq_len)
    spec = RLModuleSpec(module_class=MODULES[algorithm], model_config=model)
    return config.environment(name).rl_module(rl_module_spec=spec)


def _algorithm_of(config: Any) -> str:
    for kind in type(config).__mro__:
        if (name := kind.__name__.removesuffix("Config").lower()) in MODULES:
            return name
    raise FirnlineError(
        f"There is no model on pointers for {type(config).__name__}. Use PPO, APPO, IMPALA or SAC."
    )


def _max_seq_len(config: Any) -> int | None:
    """None without an LSTM. Any other wish for RLlib's own model is named, since it is not used."""
    usual, new = asdict(DefaultModelConfig()), config._model_config
    new = new if isinstance(new, dict) else asdict(new)
    # Older scripts say it in `training(model=...)`.
    old = AlgorithmConfig().model | {"vf_share_layers": config.model["vf_share_layers"]}
    given = {name: value for name, value in config.model.items() if value != old.get(name)}
    given |= {name: value for name, value in new.items() if value != usual.get(name)}
    if unused := sorted(given.keys() - {"use_lstm", "max_seq_len"}):
        if watch.current:  # If one of them is a param, the call is refused.
            watch.current.report("ignored", settings={name: repr(given[name]) for name in unused})
        warnings.warn(
            f"The model on pointers does not use {', '.join(unused)}. Pass `width` or `encoder` "
            "to firnline.rl.configure instead.",
            stacklevel=3,
        )
    return given.get("max_seq_len", usual["max_seq_len"]) if given.get("use_lstm") else None


@dataclass(frozen=True)
class _Creator:
    system: Callable[..., Any]
    identity: str
    algorithm: str = "ppo"

    def __call__(self, context: Any) -> gymnasium.Env:
        settings = dict(context)
        split = settings.pop("split", "train")
        env = make_env(self.system, registry.lookup(self.identity), split, settings)
        require_actions(env.action_space, self.algorithm)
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
