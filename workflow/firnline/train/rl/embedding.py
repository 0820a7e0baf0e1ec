"""The part of every model that turns a pointer and a state into features."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

from firnline.core.errors import FirnlineError
from firnline.train.rl import pointers, registry

PARTS = ("encoder", "state_layer", "trunk")


def add_embedding(nets: nn.Module, space: Any, config: Mapping[str, Any], more: int = 0) -> None:
    """Give `nets` the `PARTS`. They take `more` numbers beside the state, such as an action."""
    shape, width = tuple(config["shape"]), config["width"]
    nets.encoder = config["encoder"](shape)
    nets.trunk = nn.Sequential(
        nn.Linear(_features(nets.encoder, shape) + width, width),
        nn.Tanh(),
        nn.Linear(width, width),
        nn.Tanh(),
    )
    # A layer of its own keeps a small state from being drowned by the fields' many features.
    size = space[pointers.STATE].low.size + more
    nets.state_layer = nn.Sequential(nn.Linear(size, width), nn.Tanh())


def embed(nets: Any, fields: torch.Tensor, state: torch.Tensor) -> torch.Tensor:
    return nets.trunk(torch.cat([nets.encoder(fields), nets.state_layer(state)], dim=1))


class StateScale(nn.Module):
    """From the bounds of the state's space to -1 and 1."""

    middle: torch.Tensor
    reach: torch.Tensor

    def __init__(self, space: Any) -> None:
        super().__init__()
        state = space[pointers.STATE]
        low, high = (np.ravel(edge).astype(np.float64) for edge in (state.low, state.high))
        # Bounds near the largest float are a common way to say that there are none.
        bounded = (low < high) & (np.maximum(-low, high) < 1e30)
        low, high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        for name, values in (("middle", (high + low) / 2), ("reach", (high - low) / 2)):
            self.register_buffer(name, torch.tensor(values).float(), persistent=False)

    def forward(self, state: torch.Tensor) -> torch.Tensor:
        return (state.reshape(len(state), -1).float() - self.middle) / self.reach


def gathered(window: torch.Tensor, identity: str) -> torch.Tensor:
    places = pointers.unsealed(window.cpu().numpy(), identity)
    fields = torch.from_numpy(registry.lookup(identity).gather(places)).to(window.device)
    return fields.nan_to_num_(0) if fields.sum().isnan() else fields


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
