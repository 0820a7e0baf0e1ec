"""RLlib's algorithms, able to start afresh in the processes that they already have.

A new env runner or learner takes seconds to import torch and RLlib. So a worker keeps them from
one generation to the next, and each runs its constructor again: nothing else survives. This module
and `learners` are those that reach into RLlib's Algorithm, EnvRunner and Learner.
"""

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from ray.rllib.algorithms import Algorithm
from ray.rllib.algorithms.appo import APPO
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.algorithms.sac import SAC
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample
from ray.rllib.policy.sample_batch import SampleBatch
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics import (
    ENV_RUNNER_RESULTS,
    LEARNER_RESULTS,
    NUM_ENV_STEPS_SAMPLED_LIFETIME,
)
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from firnline.train.calls.trial import Trial
from firnline.train.rl.agent import Agent
from firnline.train.rl.checkpoint import Checkpoint
from firnline.train.rl.replay import Replay

T = TypeVar("T")


class Runner(SingleAgentEnvRunner):
    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        if kwargs.get("worker_index"):
            os.chdir(config.work_dir)
        super().__init__(config=config, **kwargs)

    def restart(self, config: Any) -> None:
        self.stop()
        kept = {"worker_index": self.worker_index, "spaces": self.spaces}
        Runner.__init__(self, config=config, **kept)

    def apply(self, func: Callable[..., T], *args: Any, **kwargs: Any) -> T:
        # RLlib would exit the process instead, and the user's error would be lost with it.
        return func(self, *args, **kwargs)

    def _try_env_step(self, actions: Any) -> Any:
        # RLlib would replace the user's error with an empty RuntimeError.
        return self.env.step(actions)


class Restarting(Algorithm):
    progress = ("policy_loss", "vf_loss", "entropy")
    """What the learner reports, and a generation passes on."""

    def _setup_logdir(self) -> None:
        # Nothing is written there, and Tune would leave an empty folder in ~/ray_results.
        self._logdir = tempfile.gettempdir()

    def restart(self, config: Any, source: Checkpoint | None, trial: Trial) -> None:
        """Become what a new Algorithm would be with this config and the source's weights."""
        inputs = trial.data.inputs
        config.validate()
        config.freeze()
        self.config, self._iteration = config, 0
        self.metrics = MetricsLogger(root=True, stats_cls_lookup=config.stats_cls_lookup)
        self.callbacks = [make() for make in force_list(config.callbacks_class)]
        self.env_runner_group.foreach_env_runner(lambda runner: runner.restart(config))
        spec = config.get_multi_rl_module_spec(spaces=self.spaces, inference_only=False)
        self._on_learners(lambda learner: learner.restart(config, spec, source, inputs))
        self.env_runner_group.sync_weights(
            from_worker_or_learner_group=self.learner_group, inference_only=True
        )

    def write(self, trial: Trial, sampled: int) -> Checkpoint:
        inputs = trial.data.inputs
        [saved] = self._on_learners(lambda learner: learner.checkpoint(sampled, inputs), first=True)
        saved.write(trial.checkpoint_dir)
        return saved

    def share_out(self, work: Callable[..., list[T]], items: Sequence[Any]) -> list[T]:
        """Call `work(agent, some items)` on each env runner, with the latest weights."""
        count = self.config.num_env_runners
        if not count:
            return _with_agent(work, items, self.env_runner)
        edges = [len(items) * number // count for number in range(count + 1)]
        calls = [partial(_with_agent, work, items[a:b]) for a, b in pairwise(edges)]
        shares = self.env_runner_group.foreach_env_runner(calls, local_env_runner=False)
        return [result for share in shares for result in share]

    def _on_learners(self, function: Callable[[Any], T], first: bool = False) -> list[T]:
        group = self.learner_group
        chosen = group._worker_manager.actor_ids()[:1] if first and group.is_remote else None
        return group._get_results(group.foreach_learner(function, remote_actor_ids=chosen))

    def abandon(self) -> None:
        """Forget processes that ended with their Ray, so that nothing tries to stop them."""
        self.learner_group._is_shut_down = True


class RestartingPPO(Restarting, PPO):
    pass


class RestartingAPPO(Restarting, APPO):
    # Sampling and learning take turns, so that no result depends on which was quicker.
    training_step = PPO.training_step


class RestartingSAC(Restarting, SAC):
    """With a buffer of plain arrays, which a checkpoint can hold and a seed can repeat."""

    progress = ("policy_loss", "qf_loss", "alpha_value")

    def restart(self, config: Any, source: Checkpoint | None, trial: Trial) -> None:
        super().restart(config, source, trial)
        self._replay = Replay(trial.data, config.capacity)
        # A trial's first source is another run's, whose rewards may not be this system's.
        is_own = trial.source and trial.work_dir.is_relative_to(trial.source.trial_dir.parent)
        if trial.source and is_own and trial.generation > 1:
            self._replay.read(trial.source.checkpoint_dir)
        self._random = np.random.default_rng(config.seed)
        self._steps_before, self._sampled, self._updates_due = source.steps if source else 0, 0, 0.0

    def write(self, trial: Trial, sampled: int) -> Checkpoint:
        self._replay.write(trial.checkpoint_dir)
        return super().write(trial, sampled)

    def training_step(self) -> None:
        config = self.config
        episodes, results = synchronous_parallel_sample(
            worker_set=self.env_runner_group,
            sample_timeout_s=None,
            _uses_new_env_runners=True,
            _return_metrics=True,
        )
        self.metrics.aggregate(results, key=ENV_RUNNER_RESULTS)
        self._replay.add(episodes)
        steps = sum(map(len, episodes))
        self._sampled += steps
        if self._steps_before + self._sampled < config.num_steps_sampled_before_learning_starts:
            return
        self._updates_due += steps * config.training_intensity / config.total_train_batch_size
        while self._updates_due >= 1:
            self._updates_due -= 1
            rows = SampleBatch(self._replay.sample(config.total_train_batch_size, self._random))
            learned = self.learner_group.update(
                batch=rows.as_multi_agent(),
                timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: self._sampled},
            )
            if self._updates_due < 1:
                for each in learned:
                    each[DEFAULT_MODULE_ID].pop("td_error")
                self.metrics.aggregate(learned, key=LEARNER_RESULTS)
        self.env_runner_group.sync_weights(
            from_worker_or_learner_group=self.learner_group, inference_only=True
        )


def _with_agent(work: Callable[..., list[T]], items: Sequence[Any], runner: Runner) -> list[T]:
    config = runner.config
    return work(Agent(runner.module, config.normalize_actions, config.clip_actions), items)
