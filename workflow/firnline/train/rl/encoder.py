"""The built-in network for a window of fields."""

import math

import numpy as np
import torch
from torch import nn

FRAME_WEIGHTS = "encoder.frame_weights"
"""Ends the name of this encoder's one parameter whose shape follows the window's length."""

_CELLS = 12
_FILTERS = 16
_FEATURES = 64
_BLOCK_VALUES = 1_300_000


class PatchEncoder(nn.Module):
    """Cuts any grid into at most 12 by 12 patches, so that a fine grid costs a single pass."""

    def __init__(self, shape: tuple[int, int, int, int]) -> None:
        super().__init__()
        length, channels, *grid = shape
        self._patch = [math.ceil(size / _CELLS) for size in grid]
        self._padding = [-size % patch for size, patch in zip(grid, self._patch, strict=True)]
        bound = 1 / math.sqrt(length * channels * math.prod(self._patch))
        weights = torch.empty(_FILTERS, length, channels, *self._patch).uniform_(-bound, bound)
        self.frame_weights = nn.Parameter(weights)
        self.frame_bias = nn.Parameter(torch.zeros(_FILTERS))
        cells = [
            (size + 2 * padding) // patch
            for size, padding, patch in zip(grid, self._padding, self._patch, strict=True)
        ]
        self.rest = nn.Sequential(
            nn.ReLU(),
            nn.Conv2d(_FILTERS, _FILTERS, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(_FILTERS * math.prod(math.ceil(n / 2) for n in cells), _FEATURES),
            nn.Tanh(),
        )

    def forward(self, fields: torch.Tensor) -> torch.Tensor:
        weights = self.frame_weights.flatten(1, 2)
        # On a CPU, torch makes a reordered copy of the input. Small blocks keep that in the cache.
        block = len(fields) if fields.is_cuda else max(1, _BLOCK_VALUES // fields[0].numel())
        patches = [
            nn.functional.conv2d(part, weights, self.frame_bias, self._patch, self._padding)
            for part in fields.flatten(1, 2).split(block)
        ]
        return self.rest(torch.cat(patches))


def with_length(values: np.ndarray, length: int, repeat: bool = False) -> np.ndarray:
    """Frame weights for another window length: the newest frames keep theirs.

    Frames that are new get zeros, which leaves the output as it was, or `repeat` the oldest.
    """
    added = np.repeat(values[:, :1], max(0, length - values.shape[1]), axis=1)
    return np.concatenate([added if repeat else np.zeros_like(added), values[:, -length:]], axis=1)
