"""Telling the weights that are being trained from others, without keeping any of them alive."""

from __future__ import annotations

import sys
import weakref
from contextlib import suppress
from typing import Any


class Trained:
    """The weights of a trainer, which is an optimizer of torch or a model of Keras."""

    def __init__(self, trainer: Any) -> None:
        self.trainer = weakref.ref(trainer)
        self.is_keras = not hasattr(trainer, "param_groups")
        self.shapes: set[Any] = set()
        """Those of torch's matrices. A vector may as well be a statistic or a curve."""
        self._storages: list[Any] = []
        self._ids = {*map(id, self._weights())}
        self._sums: dict[int, float] = {}
        with suppress(Exception):  # A tensor may be lazy, sharded or hidden.
            matrices = [] if self.is_keras else [w for w in self._weights() if w.ndim > 1]
            self._storages = [weakref.ref(each.untyped_storage()) for each in matrices]
            self.shapes = {each.shape for each in matrices}

    def shares_memory_with(self, tensor: Any) -> bool:
        storage = tensor.untyped_storage()
        return bool(storage.data_ptr()) and any(each() is storage for each in self._storages)

    def is_part_of(self, model: Any) -> bool:
        return not self._ids.isdisjoint(map(id, _weights_of(model)))

    def mark(self) -> None:
        """Remember what the weights are now."""
        self._sums = {}
        with suppress(Exception):  # JAX lends them out during `fit`.
            # A look at a sharded tensor would wait for the other ranks.
            whole = [each for each in self._weights() if type(each).__name__ != "DTensor"]
            stepped = [each for each in whole if getattr(each, "requires_grad", True)]
            self._sums = {id(each): _sum(each) for each in stepped[-2:]}

    def is_as_marked(self, model: Any) -> bool:
        """However they were put back."""
        marked = [each for each in _weights_of(model) if id(each) in self._sums]
        return bool(marked) and all(_sum(each) == self._sums[id(each)] for each in marked)

    def _weights(self) -> list[Any]:
        trainer: Any = self.trainer()
        if self.is_keras:
            return [*_weights_of(trainer)]
        return [each for group in trainer.param_groups for each in group["params"]]


def is_model(value: Any) -> bool:
    """A loss or a metric may be a module too, but has no weights."""
    return next(iter(_weights_of(value)), None) is not None


def _weights_of(value: Any) -> Any:
    if issubclass(type(value), getattr(sys.modules.get("keras"), "Layer", ())):
        return value.trainable_weights
    if issubclass(type(value), getattr(sys.modules.get("torch.nn"), "Module", ())):
        return value.parameters()
    return ()


def _sum(weight: Any) -> float:
    values = weight.detach() if hasattr(weight, "detach") else weight.numpy()
    return float(sum(values.reshape(-1)[:1000].tolist()))
