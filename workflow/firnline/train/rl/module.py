"""The RLModules of PPO and APPO, which turn pointers into fields one minibatch at a time."""

from typing import TYPE_CHECKING, Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.utils import make_target_network
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.rl_module.apis import (
    TARGET_NETWORK_ACTION_DIST_INPUTS,
    InferenceOnlyAPI,
    TargetNetworkAPI,
    ValueFunctionAPI,
)
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from firnline.train.rl import pointers
from firnline.train.rl.embedding import PARTS, StateScale, add_embedding, embed, gathered
from firnline.train.rl.encoder import PatchEncoder

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

WIDTH = 64
VALUE_CHUNK = 128

Memory = dict[str, torch.Tensor]


def model_config(
    windows: "Windows",
    encoder: Any,
    width: int = WIDTH,
    value_chunk: int = VALUE_CHUNK,
    max_seq_len: int | None = None,
) -> dict[str, Any]:
    """RLlib copies this into every checkpoint, so it names the windows only by their identity."""
    return {
        "windows": windows.identity,
        "shape": (windows.length, len(windows.inputs), *windows.lat.shape),
        "encoder": encoder or PatchEncoder,
        "width": width,
        "value_chunk": value_chunk,
        **({"use_lstm": True, "max_seq_len": max_seq_len} if max_seq_len else {}),
    }


class PointerModule(TorchRLModule, ValueFunctionAPI):
    """Policy and value heads on the encoded fields and the system's state."""

    def setup(self) -> None:
        self._check_space()
        width = self.model_config["width"]
        add_embedding(self, self.observation_space, self.model_config)
        self._scale = StateScale(self.observation_space)
        self.action_dist_cls = Catalog._get_dist_cls_from_action_space(
            self.action_space, framework="torch"
        )
        outputs = int(self.action_dist_cls.required_input_dim(space=self.action_space))
        self.policy, self.value = nn.Linear(width, outputs), nn.Linear(width, 1)
        with torch.no_grad():
            self.policy.weight *= 0.01
            self.policy.bias.zero_()
        if self.model_config.get("use_lstm"):
            self.lstm = nn.LSTM(width, width, batch_first=True)

    def get_initial_state(self) -> Memory:
        names = ("h", "c") if self.model_config.get("use_lstm") else ()
        return {name: torch.zeros(self.model_config["width"]) for name in names}

    def _check_space(self) -> None:
        pointers.require_pointers(self.observation_space)

    def _fields(self, window: torch.Tensor) -> torch.Tensor:
        return gathered(window, self.model_config["windows"])

    def _embed(
        self, nets: Any, batch: dict[str, Any], rows: slice = slice(None)
    ) -> tuple[torch.Tensor, Memory]:
        window, state = (batch[Columns.OBS][n][rows] for n in (pointers.WINDOW, pointers.STATE))
        if not self.model_config.get("use_lstm"):
            return embed(nets, self._fields(window), self._scale(state)), {}
        real = window.any(dim=-1)  # RLlib pads short sequences with zeros, which is no pointer.
        features = embed(nets, self._fields(window[real]), self._scale(state[real]))
        steps = features.new_zeros(*real.shape, features.shape[1]).index_put((real,), features)
        before = tuple(batch[Columns.STATE_IN][name][rows][None].contiguous() for name in "hc")
        remembered, (h, c) = nets.lstm(steps, before)
        # The sum lets the present step reach the heads before the memory has learnt to pass it.
        return steps + remembered, {"h": h[0], "c": c[0]}

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        outputs = self._forward_train(batch)
        del outputs[Columns.EMBEDDINGS]
        return outputs

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        embeddings, memory = self._embed(self, batch)
        return {
            Columns.ACTION_DIST_INPUTS: self.policy(embeddings),
            Columns.EMBEDDINGS: embeddings,
            **({Columns.STATE_OUT: memory} if memory else {}),
        }

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        # The loss passes its minibatch's embeddings, and the critic learns through them.
        if embeddings is not None:
            return self.value(embeddings).squeeze(-1)
        # The advantage estimate passes the whole train batch, whose fields may not fit in memory.
        window = batch[Columns.OBS][pointers.WINDOW]
        steps_in_row = window.shape[1] if self.model_config.get("use_lstm") else 1
        size = max(1, self.model_config["value_chunk"] // steps_in_row)
        chunks = (slice(first, first + size) for first in range(0, len(window), size))
        with torch.no_grad():
            values = [self.value(self._embed(self, batch, rows)[0]) for rows in chunks]
        return torch.cat(values).squeeze(-1)


class AppoModule(PointerModule, TargetNetworkAPI, InferenceOnlyAPI):
    """With the lagging copy of the policy that APPO's updates stay close to."""

    def make_target_networks(self) -> None:
        names = [name for name in (*PARTS, "lstm", "policy") if hasattr(self, name)]
        self.target = nn.ModuleDict({n: make_target_network(getattr(self, n)) for n in names})

    def get_target_network_pairs(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(getattr(self, name), lagging) for name, lagging in self.target.items()]

    def forward_target(self, batch: dict[str, Any]) -> dict[str, Any]:
        embeddings, _ = self._embed(self.target, batch)
        return {TARGET_NETWORK_ACTION_DIST_INPUTS: self.target["policy"](embeddings)}

    def get_non_inference_attributes(self) -> list[str]:
        return ["target"]
