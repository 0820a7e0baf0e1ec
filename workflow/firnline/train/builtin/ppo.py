"""PPO on the system that the sweep names with `env:`."""

from firnline.core.errors import FirnlineError
from firnline.train.calls.trial import Trial
from firnline.train.rl.generation import score_winner, train_generation
from firnline.train.rl.settings import Recipe

DEFAULTS = {
    "steps": 20000,
    "val_episodes": 64,
    "width": 64,
    "lr": 3e-4,
    "gamma": 0.99,
    "lambda_": 0.95,
    "clip_param": 0.2,
    "entropy_coeff": 0.0,
    "kl_coeff": 0.0,
    "vf_loss_coeff": 0.5,
    "grad_clip": 0.5,
    "train_batch_size_per_learner": 2048,
    "minibatch_size": 256,
    "num_epochs": 4,
}


def train(trial: Trial) -> dict[str, float]:
    trained = train_generation(trial, _recipe(trial))
    return {
        "val_return": trained.val.per_episode,
        "val_reward": trained.val.per_step,
        **trained.progress,
    }


def evaluate(trial: Trial) -> dict[str, float]:
    tested = score_winner(trial, _recipe(trial))
    return {
        "test_return": tested.test.per_episode,
        "test_return_shuffled": tested.shuffled.per_episode,
        "test_reward": tested.test.per_step,
        "test_reward_shuffled": tested.shuffled.per_step,
    }


def _recipe(trial: Trial) -> Recipe:
    if trial.rllib.get("env") is None:
        raise FirnlineError("trainer: ppo needs a system. Name it, as in `env: my_env.py:MyEnv`.")
    return Recipe.of(trial, trial.rllib["env"], DEFAULTS)
