"""RLlib's PPO, able to start afresh in the processes that it already has.

A new env runner or learner takes seconds to import torch and RLlib. So a worker keeps them from
one generation to the next, and each runs its constructor again: nothing else survives. This is the
one module that reaches into RLlib's Algorithm, EnvRunner and Learner.
"""

import os
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from ray.rllib.algorithms.ppo import PPO
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.utils import force_list
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME
from ray.rllib.utils.metrics.metrics_logger import MetricsLogger

from firnline.rl.agent import Agent
from firnline.rl.checkpoint import Checkpoint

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


class Learner(PPOTorchLearner):
    _learner_index: int
    _placement_group: Any

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        if config.num_learners:
            os.chdir(config.work_dir)
        super().__init__(config=config, **kwargs)
        self._steps_before = 0

    def restart(self, config: Any, spec: Any, source: Checkpoint | None, inputs: list[str]) -> None:
        place = self._learner_index, self._placement_group
        Learner.__init__(self, config=config, module_spec=spec)
        self._learner_index, self._placement_group = place
        self.build()
        if source:
            self._steps_before = source.steps
            self._load(source, inputs)

    def _load(self, source: Checkpoint, inputs: list[str]) -> None:
        module, optimizer = self.module[DEFAULT_MODULE_ID].unwrapped(), self.get_optimizer()
        shapes = {name: tuple(values.shape) for name, values in module.state_dict().items()}
        source = source.fitted(shapes, inputs)
        module.set_state(source.weights)
        numbers = {name: number for number, name in enumerate(self._parameter_names())}
        state: dict[int, dict[str, torch.Tensor]] = {}
        for key, values in source.optimizer.items():
            name, _, entry = key.rpartition("/")
            state.setdefault(numbers[name], {})[entry] = torch.tensor(values)
        optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        if source.kl_setting == self.config.kl_coeff:
            self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID].fill_(source.kl_coeff)
        # A schedule goes on from where the weights stand, in the first update already.
        rate = self._optimizer_lr_schedules[optimizer].update(source.steps)
        self._set_optimizer_lr(optimizer, rate)
        self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID].update(source.steps)

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        steps = self._steps_before + timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME]
        super().after_gradient_based_update(timesteps={NUM_ENV_STEPS_SAMPLED_LIFETIME: steps})

    def checkpoint(self, sampled: int, inputs: list[str]) -> Checkpoint:
        module, names = self.module[DEFAULT_MODULE_ID].unwrapped(), self._parameter_names()
        return Checkpoint(
            weights={name: np.array(values) for name, values in module.get_state().items()},
            optimizer={
                f"{names[number]}/{entry}": values.cpu().numpy().copy()
                for number, state in sorted(self.get_optimizer().state_dict()["state"].items())
                for entry, values in state.items()
            },
            steps=self._steps_before + sampled,
            kl_setting=self.config.kl_coeff,
            kl_coeff=float(self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID]),
            inputs=inputs,
            width=module.model_config["width"],
            normalize_actions=self.config.normalize_actions,
            clip_actions=self.config.clip_actions,
        )

    def _parameter_names(self) -> list[str]:
        """In the optimizer's order."""
        return [name for name, _ in self.module[DEFAULT_MODULE_ID].unwrapped().named_parameters()]


class RestartingPPO(PPO):
    def _setup_logdir(self) -> None:
        # Nothing is written there, and Tune would leave an empty folder in ~/ray_results.
        self._logdir = tempfile.gettempdir()

    def restart(self, config: Any, source: Checkpoint | None, inputs: list[str]) -> None:
        """Become what a new Algorithm would be with this config and the source's weights."""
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

    def checkpoint(self, sampled: int, inputs: list[str]) -> Checkpoint:
        return self._on_learners(lambda learner: learner.checkpoint(sampled, inputs), first=True)[0]

    def share_out(self, work: Callable[..., list[T]], items: Sequence[Any]) -> list[T]:
        """Call `work(agent, some items)` on each env runner, with the latest weights."""
        count = self.config.num_env_runners
        if not count:
            return _with_agent(work, items, self.env_runner)
        edges = [len(items) * number // count for number in range(count + 1)]
        calls = [partial(_with_agent, work, items[a:b]) for a, b in pairwise(edges)]
        shares = self.env_runner_group.foreach_env_runner(calls, local_env_runner=False)
        return [result for share in shares for result in share]

    def _on_learners(self, function: Callable[[Learner], T], first: bool = False) -> list[T]:
        group = self.learner_group
        chosen = group._worker_manager.actor_ids()[:1] if first and group.is_remote else None
        return group._get_results(group.foreach_learner(function, remote_actor_ids=chosen))

    def abandon(self) -> None:
        """Forget processes that ended with their Ray, so that nothing tries to stop them."""
        self.learner_group._is_shut_down = True


def _with_agent(work: Callable[..., list[T]], items: Sequence[Any], runner: Runner) -> list[T]:
    config = runner.config
    return work(Agent(runner.module, config.normalize_actions, config.clip_actions), items)
