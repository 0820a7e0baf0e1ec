"""The RLModule that turns pointers into fields, one minibatch at a time."""

from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.models.catalog import Catalog
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import nn

from firnline.errors import FirnlineError
from firnline.rl import pointers, registry
from firnline.rl.encoder import PatchEncoder

if TYPE_CHECKING:
    from firnline.windows.reader import Windows

WIDTH = 64
VALUE_CHUNK = 128


def model_config(
    windows: "Windows", encoder: Any, width: int = WIDTH, value_chunk: int = VALUE_CHUNK
) -> dict[str, Any]:
    """RLlib copies this into every checkpoint, so it names the windows only by their identity."""
    return {
        "windows": windows.identity,
        "shape": (windows.length, len(windows.inputs), *windows.lat.shape),
        "encoder": encoder or PatchEncoder,
        "width": width,
        "value_chunk": value_chunk,
    }


class PointerModule(TorchRLModule, ValueFunctionAPI):
    """Policy and value heads on the encoded fields and the system's state."""

    def setup(self) -> None:
        self._check_space()
        shape, width = tuple(self.model_config["shape"]), self.model_config["width"]
        self.encoder = self.model_config["encoder"](shape)
        state = self.observation_space[pointers.STATE]
        low, high = (np.ravel(edge).astype(np.float64) for edge in (state.low, state.high))
        # Bounds near the largest float are a common way to say that there are none.
        bounded = (low < high) & (np.maximum(-low, high) < 1e30)
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        for name, values in (("_middle", (high + low) / 2), ("_reach", (high - low) / 2)):
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

        self.trunk = nn.Sequential(
            nn.Linear(_features(self.encoder, shape) + width, width),
            nn.Tanh(),
            nn.Linear(width, width),
            nn.Tanh(),
        )
        # A layer of its own keeps a small state from being drowned by the fields' many features.
        self.state_layer = nn.Sequential(nn.Linear(low.size, width), nn.Tanh())
        self.action_dist_cls = Catalog._get_dist_cls_from_action_space(
            self.action_space, framework="torch"
        )
        outputs = int(self.action_dist_cls.required_input_dim(space=self.action_space))
        self.policy, self.value = nn.Linear(width, outputs), nn.Linear(width, 1)
        with torch.no_grad():
            self.policy.weight *= 0.01
            self.policy.bias.zero_()

    def _check_space(self) -> None:
        pointers.require_pointers(self.observation_space)

    def _fields(self, window: torch.Tensor) -> torch.Tensor:
        identity = self.model_config["windows"]
        places = pointers.unsealed(window.cpu().numpy(), identity)
        fields = torch.from_numpy(registry.lookup(identity).gather(places)).to(window.device)
        return fields.nan_to_num_(0) if fields.sum().isnan() else fields

    def _embed(self, window: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
        scaled = (state.reshape(len(state), -1).float() - self._middle) / self._reach
        features = self.encoder(self._fields(window))
        return self.trunk(torch.cat([features, self.state_layer(scaled)], dim=1))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        return {Columns.ACTION_DIST_INPUTS: self.policy(self._embed(*_parts(batch)))}

    def _forward_train(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Any]:
        embeddings = self._embed(*_parts(batch))
        return {Columns.ACTION_DIST_INPUTS: self.policy(embeddings), Columns.EMBEDDINGS: embeddings}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> torch.Tensor:
        # The loss passes its minibatch's embeddings, and the critic learns through them.
        if embeddings is not None:
            return self.value(embeddings).squeeze(-1)
        # The advantage estimate passes the whole train batch, whose fields may not fit in memory.
        size = self.model_config["value_chunk"]
        chunks = zip(*(part.split(size) for part in _parts(batch)), strict=True)
        with torch.no_grad():
            return torch.cat([self.value(self._embed(*chunk)) for chunk in chunks]).squeeze(-1)


def _parts(batch: dict[str, Any]) -> tuple[torch.Tensor, torch.Tensor]:
    return batch[Columns.OBS][pointers.WINDOW], batch[Columns.OBS][pointers.STATE]


def _features(encoder: Any, shape: tuple[int, ...]) -> int:
    advice = (
        "An encoder is a torch.nn.Module, made from the shape (length, channel, y, x), that maps "
        "a batch of such windows to (batch, features)."
    )
    if not isinstance(encoder, nn.Module):
        raise FirnlineError(f"The encoder is a {type(encoder).__name__}. {advice}")
    with torch.no_grad():
        found = encoder.eval()(torch.zeros(2, *shape))
    encoder.train()
    if found.ndim != 2 or len(found) != 2:
        raise FirnlineError(f"The encoder made {tuple(found.shape)} of 2 windows. {advice}")
    return int(found.shape[1])
