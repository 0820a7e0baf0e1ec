"""What a generation hands to the next: numbers only, no data, path or pickle."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.core.files import json_bytes, read_json
from firnline.train.rl.encoder import FRAME_WEIGHTS, with_length

FORMAT = 1
_FACTS, _WEIGHTS, _OPTIMIZER = "agent.json", "weights.npz", "optimizer.npz"
_ARRAYS = ("weights", "optimizer")


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    weights: dict[str, np.ndarray]
    optimizer: dict[str, np.ndarray]
    """Adam's state, as `parameter/entry`. Its settings are left out, so none can come back."""
    steps: int
    """Sampled over the whole ancestry."""
    kl_setting: float | None = None
    kl_coeff: float | None = None
    """What RLlib has adapted `kl_setting` to."""
    inputs: list[str]
    width: int
    normalize_actions: bool
    clip_actions: bool
    algorithm: str = "ppo"
    use_lstm: bool = False
    alpha_setting: float | None = None
    log_alpha: float | None = None
    """The logarithm of what SAC has adapted `alpha_setting` to."""

    def write(self, folder: Path) -> None:
        usual = {field.name: field.default for field in fields(self) if field.name not in _ARRAYS}
        facts = {k: value for k, value in vars(self).items() if k in usual and value != usual[k]}
        (folder / _FACTS).write_bytes(json_bytes({"format": FORMAT, **facts}))
        np.savez(folder / _WEIGHTS, allow_pickle=False, **self.weights)
        np.savez(folder / _OPTIMIZER, allow_pickle=False, **self.optimizer)

    @classmethod
    def read(cls, folder: Path) -> Self:
        if not (folder / _FACTS).is_file():
            raise FirnlineError(f"{folder} has no {_FACTS}. Name a checkpoint of an RL sweep.")
        facts = read_json(folder / _FACTS)
        if facts.pop("format") > FORMAT:
            raise FirnlineError(f"{folder} was written by a newer Firnline. Upgrade Firnline.")
        with np.load(folder / _WEIGHTS) as weights, np.load(folder / _OPTIMIZER) as optimizer:
            return cls(weights=dict(weights), optimizer=dict(optimizer), **facts)

    def fitted(self, shapes: dict[str, tuple[int, ...]], inputs: list[str]) -> Self:
        """This checkpoint for a model of these shapes, which may read another window length."""
        if inputs != self.inputs:
            raise FirnlineError(
                f"The checkpoint reads the channels {self.inputs}, not {inputs}. Set "
                "`variant: inherit`, so that the inputs travel with the weights."
            )
        weights, optimizer = dict(self.weights), dict(self.optimizer)
        for frames in (name for name in shapes if name.endswith(FRAME_WEIGHTS) and name in weights):
            length = shapes[frames][1]
            weights[frames] = with_length(weights[frames], length)
            for entry in ("exp_avg", "exp_avg_sq"):
                # Second moments of zero would make Adam's first steps on new frames far too long.
                if (name := f"{frames}/{entry}") in optimizer:
                    optimizer[name] = with_length(optimizer[name], length, entry == "exp_avg_sq")
        for name in sorted(weights.keys() | shapes.keys()):
            saved = weights[name].shape if name in weights else None
            if saved != shapes.get(name):
                raise FirnlineError(
                    f"The checkpoint does not fit the model: {name} has shape {saved} there and "
                    f"{shapes.get(name)} here. Use the encoder that it was trained with. In a "
                    "sweep, give `width` `mutate: false`, and set `variant: inherit` if your "
                    "encoder depends on the window's length."
                )
        return replace(self, weights=weights, optimizer=optimizer)
