"""RLlib's learners, able to start afresh from a checkpoint under other settings."""

import os
from typing import Any

import numpy as np
import torch
from ray.rllib.algorithms.appo.torch.appo_torch_learner import APPOTorchLearner
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.algorithms.sac.torch.sac_torch_learner import SACTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.learner.learner import Learner
from ray.rllib.utils.metrics import NUM_ENV_STEPS_SAMPLED_LIFETIME, NUM_ENV_STEPS_TRAINED_LIFETIME

from firnline.train.rl.checkpoint import Checkpoint


class _Restarting(Learner):
    algorithm: str
    _learner_index: int
    _placement_group: Any

    def __init__(self, *, config: Any, **kwargs: Any) -> None:
        if config.num_learners:
            os.chdir(config.work_dir)
        super().__init__(config=config, **kwargs)
        self._steps_before = 0

    def restart(self, config: Any, spec: Any, source: Checkpoint | None, inputs: list[str]) -> None:
        place = self._learner_index, self._placement_group
        _Restarting.__init__(self, config=config, module_spec=spec)
        self._learner_index, self._placement_group = place
        self.build()
        if source:
            self._steps_before = source.steps
            self._load(source, inputs)

    def _load(self, source: Checkpoint, inputs: list[str]) -> None:
        module = self.module[DEFAULT_MODULE_ID].unwrapped()
        shapes = {name: tuple(values.shape) for name, values in module.state_dict().items()}
        source = source.fitted(shapes, inputs)
        module.set_state(source.weights)
        for optimizer, names in self._optimizers():
            state: dict[int, dict[str, torch.Tensor]] = {}
            for key, values in source.optimizer.items():
                name, _, entry = key.rpartition("/")
                if name in names:
                    state.setdefault(names.index(name), {})[entry] = torch.tensor(values)
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
            # A schedule goes on from where the weights stand, in the first update already.
            rate = self._optimizer_lr_schedules[optimizer].update(source.steps)
            self._set_optimizer_lr(optimizer, rate)
        self._load_adapted(source)

    def _load_adapted(self, source: Checkpoint) -> None:
        if source.kl_setting == self.config.kl_coeff:
            self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID].fill_(source.kl_coeff)
        self.entropy_coeff_schedulers_per_module[DEFAULT_MODULE_ID].update(source.steps)

    def _adapted(self) -> dict[str, Any]:
        """A setting that RLlib adapts as it learns, and what it has come to."""
        adapted = float(self.curr_kl_coeffs_per_module[DEFAULT_MODULE_ID])
        return {"kl_setting": self.config.kl_coeff, "kl_coeff": adapted}

    def _over_ancestry(self, timesteps: dict[str, Any]) -> dict[str, Any]:
        steps = self._steps_before + timesteps[NUM_ENV_STEPS_SAMPLED_LIFETIME]
        return {NUM_ENV_STEPS_SAMPLED_LIFETIME: steps, NUM_ENV_STEPS_TRAINED_LIFETIME: steps}

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=self._over_ancestry(timesteps))

    def after_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().after_gradient_based_update(timesteps=self._over_ancestry(timesteps))

    def checkpoint(self, sampled: int, inputs: list[str]) -> Checkpoint:
        module = self.module[DEFAULT_MODULE_ID].unwrapped()
        return Checkpoint(
            weights={name: np.array(values) for name, values in module.get_state().items()},
            optimizer={
                f"{names[number]}/{entry}": values.cpu().numpy().copy()
                for optimizer, names in self._optimizers()
                for number, state in sorted(optimizer.state_dict()["state"].items())
                for entry, values in state.items()
            },
            steps=self._steps_before + sampled,
            inputs=inputs,
            width=module.model_config["width"],
            normalize_actions=self.config.normalize_actions,
            clip_actions=self.config.clip_actions,
            algorithm=self.algorithm,
            use_lstm=module.is_stateful(),
            **self._adapted(),
        )

    def _optimizers(self) -> list[tuple[Any, list[str]]]:
        """Each with the names of its parameters. Only SAC's temperature lies outside the model."""
        module = self.module[DEFAULT_MODULE_ID].unwrapped()
        names = {id(values): name for name, values in module.named_parameters()}
        return [
            (each, [names.get(id(p), "log_alpha") for p in each.param_groups[0]["params"]])
            for _, each in self.get_optimizers_for_module(DEFAULT_MODULE_ID)
        ]


class PpoLearner(_Restarting, PPOTorchLearner):
    algorithm = "ppo"


class AppoLearner(_Restarting, APPOTorchLearner):
    """Updates when it is asked. RLlib's thread would let timing decide, and hang on an error."""

    algorithm = "appo"
    update = Learner.update

    def build(self) -> None:
        super().build()
        self.shutdown()

    def _load_adapted(self, source: Checkpoint) -> None:
        super()._load_adapted(source)
        period = self.config.target_network_update_freq * self.config.train_batch_size_per_learner
        self._last_update_ts_by_mid[DEFAULT_MODULE_ID] = source.steps - source.steps % max(
            period, 1
        )


class SacLearner(_Restarting, SACTorchLearner):
    algorithm = "sac"

    def _load_adapted(self, source: Checkpoint) -> None:
        if source.alpha_setting == self.config.initial_alpha:
            self.curr_log_alpha[DEFAULT_MODULE_ID].data.fill_(source.log_alpha)

    def _adapted(self) -> dict[str, Any]:
        adapted = self.curr_log_alpha[DEFAULT_MODULE_ID].item()
        return {"alpha_setting": self.config.initial_alpha, "log_alpha": adapted}
