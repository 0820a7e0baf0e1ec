"""SAC's actor and critics on pointers. An update gathers each observation's fields once."""

from collections.abc import Mapping
from typing import Any

import torch
from gymnasium import spaces
from ray.rllib.algorithms.sac.sac_learner import (
    ACTION_LOG_PROBS,
    ACTION_LOG_PROBS_NEXT,
    ACTION_PROBS,
    ACTION_PROBS_NEXT,
)
from ray.rllib.algorithms.sac.torch.default_sac_torch_rl_module import DefaultSACTorchRLModule
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import (
    TorchCategorical,
    TorchDeterministic,
    TorchSquashedGaussian,
)
from ray.rllib.core.models.base import ENCODER_OUT
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from firnline.train.rl import pointers
from firnline.train.rl.embedding import StateScale, add_embedding, embed, gathered


class _Squashed(TorchSquashedGaussian):
    def to_deterministic(self) -> Any:
        # RLlib's leaves out the squashing, and so gives another action than the one it learnt.
        return TorchDeterministic(loc=self._squash(self.loc))


class _Encoder(nn.Module):
    def __init__(self, space: Any, config: Mapping[str, Any], action_size: int = 0) -> None:
        super().__init__()
        add_embedding(self, space, config, action_size)
        self._takes_actions = action_size > 0

    def forward(self, batch: dict[str, Any]) -> dict[str, torch.Tensor]:
        fields, state = batch[Columns.OBS]
        if self._takes_actions:
            state = torch.cat([state, batch[Columns.ACTIONS].float()], dim=1)
        return {ENCODER_OUT: embed(self, fields, state)}


class SacModule(DefaultSACTorchRLModule):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        TorchRLModule.__init__(self, *args, **kwargs)  # Without RLlib's catalog of encoders.

    def setup(self) -> None:
        space, config, actions = self.observation_space, self.model_config, self.action_space
        pointers.require_pointers(space)
        is_discrete = isinstance(actions, spaces.Discrete)
        self.action_dist_cls = TorchCategorical if is_discrete else _Squashed
        self.twin_q, self._scale = config.get("twin_q", True), StateScale(space)
        self.pi_encoder = _Encoder(space, config)
        outputs = int(self.action_dist_cls.required_input_dim(space=actions))
        self.pi = nn.Linear(config["width"], outputs)
        for name in () if self.inference_only else ("qf", "qf_twin")[: 1 + self.twin_q]:
            size = 0 if is_discrete else actions.shape[0]
            setattr(self, f"{name}_encoder", _Encoder(space, config, size))
            setattr(self, name, nn.Linear(config["width"], outputs if is_discrete else 1))

    def _opened(self, observations: dict[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        fields = gathered(observations[pointers.WINDOW], self.model_config["windows"])
        return fields, self._scale(observations[pointers.STATE])

    def _forward_inference(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return dict(super()._forward_inference({Columns.OBS: self._opened(batch[Columns.OBS])}))

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        opened = {name: self._opened(batch[name]) for name in (Columns.OBS, Columns.NEXT_OBS)}
        opened[Columns.ACTIONS] = batch[Columns.ACTIONS]
        if not isinstance(self.action_space, spaces.Discrete):
            return dict(self._forward_train_continuous(opened))
        outputs = dict(self._forward_train_discrete(opened))
        # Once a chance rounds to 0, its plain logarithm turns every weight into NaN.
        outputs[ACTION_LOG_PROBS] = outputs[ACTION_PROBS].clamp_min(1e-20).log()
        outputs[ACTION_LOG_PROBS_NEXT] = outputs[ACTION_PROBS_NEXT].clamp_min(1e-20).log()
        return outputs
