"""One generation of an agent, and the test of a winner. Both built-in RL trainers use these."""

import atexit
import gc
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray
from ray.exceptions import RayActorError, RayTaskError
from ray.rllib.core import DEFAULT_MODULE_ID

from firnline.core.errors import FirnlineError
from firnline.train.calls.trial import Trial
from firnline.train.rl import registry
from firnline.train.rl.agent import Agent, Played, load_agent, play, shuffling
from firnline.train.rl.algorithm import Restarting
from firnline.train.rl.checkpoint import Checkpoint
from firnline.train.rl.envs import make_env, tiles_of
from firnline.train.rl.episodes import require_episodes
from firnline.train.rl.models import require_actions
from firnline.train.rl.settings import Recipe


@dataclass(frozen=True)
class Score:
    per_episode: float
    per_step: float

    @classmethod
    def of(cls, played: Sequence[Played]) -> "Score":
        total = sum(one.reward for one in played)
        return cls(total / len(played), total / sum(one.steps for one in played))


@dataclass(frozen=True)
class Trained:
    val: Score
    episodes: list[range]
    """Those that `val` was scored on."""
    progress: dict[str, float]


@dataclass(frozen=True)
class Tested:
    agent: Agent
    episodes: list[range]
    test: Score
    shuffled: Score
    """The same agent, shown the fields of other steps."""


@dataclass(frozen=True)
class _Kept:
    algorithm: Restarting
    node: str
    made_for: tuple[Any, ...]


_kept: list[_Kept] = []


def train_generation(trial: Trial, recipe: Recipe) -> Trained:
    # A lost env runner or learner says nothing about the params, so it must not cost a trial.
    with suppress(RayActorError):
        return _attempt(trial, recipe)
    return _attempt(trial, recipe)


def _attempt(trial: Trial, recipe: Recipe) -> Trained:
    windows = trial.data
    source = Checkpoint.read(trial.source.checkpoint_dir) if trial.source else None
    with make_env(recipe.system, windows, "val", recipe.layout.env_config) as env:
        episodes = tiles_of(env, recipe.values["val_episodes"])
    require_actions(env.action_space, recipe.layout.algorithm)
    if trial.generation == 1:
        require_episodes(windows, env._course.steps)
    kind = recipe.layout.algorithm, recipe.layout.use_lstm
    if source and (source.algorithm, source.use_lstm) != kind:
        raise FirnlineError(
            f"The source has `algorithm: {source.algorithm}` and `use_lstm: {source.use_lstm}`. "
            "Set the same under `rllib:`."
        )
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Overriding environment")
            algorithm = _algorithm(trial, recipe, env)
            algorithm.restart(recipe.config(trial), source, trial)
        sampled, earlier_steps = 0, source.steps if source else 0
        while sampled < recipe.values["steps"]:
            result = algorithm.train()
            sampled = int(result["num_env_steps_sampled_lifetime"])
            progress = _progress(algorithm, result)
            returns = result.get("env_runners", {}).get("episode_return_mean")
            trial.log(earlier_steps + sampled, train_return=returns, **progress)
        work = partial(_validate, recipe.system, windows.identity, recipe.layout.env_config)
        played = algorithm.share_out(work, list(enumerate(episodes)))
        saved = algorithm.write(trial, sampled)
    except BaseException as error:
        release()
        if isinstance(error, RayTaskError) and isinstance(error.cause, FirnlineError):
            raise error.cause from None
        raise
    return Trained(Score.of(played), episodes, {**progress, "env_steps": saved.steps})


def _progress(algorithm: Restarting, result: dict[str, Any]) -> dict[str, float]:
    learned = result.get("learners", {}).get(DEFAULT_MODULE_ID, {})  # SAC may not have begun.
    return {name: float(learned[name]) for name in algorithm.progress if name in learned}


def _validate(
    system: Any,
    identity: str,
    settings: dict[str, Any],
    agent: Agent,
    episodes: Sequence[tuple[int, range]],
) -> list[Played]:
    return play(
        agent, partial(make_env, system, registry.lookup(identity), "val", settings), episodes
    )


def _algorithm(trial: Trial, recipe: Recipe, env: Any) -> Restarting:
    """The Algorithm of the call before, if its processes suit this one."""
    config = recipe.config(trial)
    spaces = env.observation_space, env.action_space
    made_for = (recipe.system, recipe.layout, config.num_gpus_per_learner, spaces)
    if not _kept or (_kept[0].node, _kept[0].made_for) != (_node(), made_for):
        release()
        gc.collect()  # An Algorithm that failed half built holds its CPUs until it is collected.
        _kept.append(_Kept(config.build_algo(), str(_node()), made_for))
    return _kept[0].algorithm


def _node() -> str | None:
    """Tells this Ray from an earlier one in the same process."""
    return ray.get_runtime_context().get_node_id() if ray.is_initialized() else None


@atexit.register
def release() -> None:
    """Stop the env runners and learners that this process keeps."""
    while _kept:
        kept = _kept.pop()
        if kept.node == _node():
            with suppress(RayActorError):
                kept.algorithm.stop()
        kept.algorithm.abandon()


def score_winner(trial: Trial, recipe: Recipe) -> Tested:
    """Play the whole test split with the checkpoint in `trial.source`."""
    assert trial.source
    make = partial(make_env, recipe.system, trial.data, "test", recipe.layout.env_config)
    with make() as env:
        episodes = tiles_of(env)
        agent = load_agent(trial.source.checkpoint_dir, env, encoder=recipe.encoder)
    agent.module.to(trial.device)
    seeded = list(enumerate(episodes))
    shuffled = play(agent, make, seeded, shuffling(episodes, trial.data.identity))
    return Tested(agent, episodes, Score.of(play(agent, make, seeded)), Score.of(shuffled))
