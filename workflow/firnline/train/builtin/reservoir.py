"""PPO on the built-in reservoir, beside three ways to run it without learning."""

from collections.abc import Sequence

import numpy as np

from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.train.calls.trial import Trial
from firnline.train.rl import baselines
from firnline.train.rl.agent import Agent
from firnline.train.rl.baselines import Operation, Policy
from firnline.train.rl.envs import tiles_of
from firnline.train.rl.generation import score_winner, train_generation
from firnline.train.rl.reservoir import Reservoir
from firnline.train.rl.settings import Recipe

DEFAULTS = {
    "steps": 8192,
    "val_episodes": 64,
    "width": 64,
    "lr": 2e-3,
    "gamma": 0.9,
    "lambda_": 0.4,
    "clip_param": 0.2,
    "entropy_coeff": 0.03,
    "kl_coeff": 0.0,
    "vf_loss_coeff": 0.5,
    "grad_clip": 0.5,
    "train_batch_size_per_learner": 1024,
    "minibatch_size": 256,
    "num_epochs": 4,
}

TRACE_FORMAT = 1
_TUNING_EPISODES = 64

_tuned: dict[str, Policy] = {}


def train(trial: Trial) -> dict[str, float]:
    recipe = _recipe(trial)
    trained = train_generation(trial, recipe)
    env = Reservoir(trial.data, "val", **recipe.layout.env_config)
    others = _baseline_costs(env, _hedging(trial, recipe), trained.episodes)
    return {"val_cost": -trained.val.per_step, **others, **trained.progress}


def evaluate(trial: Trial) -> dict[str, float]:
    recipe = _recipe(trial)
    tested = score_winner(trial, recipe)
    env = Reservoir(trial.data, "test", **recipe.layout.env_config)
    hedging = _hedging(trial, recipe)
    trace = _trace(env, tested.agent, hedging, max(tested.episodes, key=len))
    np.savez(trial.checkpoint_dir / "trace.npz", allow_pickle=False, **trace)
    return {
        "test_cost": -tested.test.per_step,
        "test_cost_shuffled": -tested.shuffled.per_step,
        **_baseline_costs(env, hedging, tested.episodes),
    }


def _recipe(trial: Trial) -> Recipe:
    if trial.rllib.get("env") is not None:
        raise FirnlineError("trainer: reservoir has its own system. Remove `env` or `trainer`.")
    return Recipe.of(trial, Reservoir, DEFAULTS)


def _hedging(trial: Trial, recipe: Recipe) -> Policy:
    """Tuned on the training split, once in each process."""
    key = digest([trial.data.identity, recipe.layout.env_config])
    if key not in _tuned:
        env = Reservoir(trial.data, "train", **recipe.layout.env_config)
        inflows = [env.catchment.inflows(episode) for episode in tiles_of(env, _TUNING_EPISODES)]
        _tuned[key] = baselines.tuned_hedging(env.dam, inflows)
    return _tuned[key]


def _operations(env: Reservoir, hedging: Policy, inflows: np.ndarray) -> dict[str, Operation]:
    policies = {
        "standard": baselines.standard(env.dam),
        "hedging": hedging,
        "foresight": baselines.foresight(env.dam, inflows),
    }
    return {name: baselines.operate(env.dam, inflows, policy) for name, policy in policies.items()}


def _baseline_costs(env: Reservoir, hedging: Policy, episodes: Sequence[range]) -> dict[str, float]:
    runs = [_operations(env, hedging, env.catchment.inflows(episode)) for episode in episodes]
    steps = sum(len(episode) - 1 for episode in episodes)
    return {
        f"{env.split}_cost_{name}": sum(run[name].cost(env.dam) for run in runs) / steps
        for name in runs[0]
    }


def _trace(env: Reservoir, agent: Agent, hedging: Policy, episode: range) -> dict[str, np.ndarray]:
    observation, _ = env.reset(seed=0, options={"episode": episode})
    storage, flows = [env.storage], []
    for _ in episode[1:]:
        observation, *_ = env.step(agent(observation))
        storage.append(env.storage)
        flows.append((env.release, env.spill))
    inflows, windows = env.catchment.inflows(episode), env.windows
    runs = {"agent": Operation(np.array(storage), *np.array(flows).T)}
    runs |= _operations(env, hedging, inflows)
    arrays = {
        "format": TRACE_FORMAT,
        "synthetic": windows.synthetic,
        "member": windows.members[episode.start // windows.n_times],
        "dates": [date.isoformat() for date in windows.dates(episode[1:])],
        "policies": list(runs),
        "inflow": inflows,
        "storage": [run.storage for run in runs.values()],
        "release": [run.release for run in runs.values()],
        "spill": [run.spill for run in runs.values()],
        "demand": env.dam.demand,
        "capacity": env.dam.capacity,
        "safe_release": env.dam.safe_release,
    }
    return {name: np.asarray(values) for name, values in arrays.items()}
