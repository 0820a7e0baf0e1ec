"""Telling the weights that are being trained from others, without keeping any of them alive."""

from __future__ import annotations

import sys
import weakref
from contextlib import suppress
from itertools import islice
from typing import Any

from .frames import contents_of

_MOST_ITEMS = 100
_MOST_VALUES = 2000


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

    def has_copy(self, weight: Any, values: list[Any]) -> bool:
        """Among these values or their parts, as in `self.stopper.best_state["weight"]`."""
        torch, numpy = sys.modules["torch"], sys.modules.get("numpy")
        for _ in range(3):
            values = [*islice((part for each in values for part in _parts(each)), _MOST_VALUES)]
            arrays = (each for each in values if type(each) is getattr(numpy, "ndarray", None))
            tensors = (each for each in values if issubclass(type(each), torch.Tensor))
            copies = [each for each in arrays if each.shape == weight.shape] + [
                each
                for each in tensors
                if each.shape == weight.shape and not self.shares_memory_with(each)
            ]
            if copies and _sum(weight) in map(_sum, copies):
                return True
        return False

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


def _parts(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return [*value[:_MOST_ITEMS]]
    if issubclass(type(value), dict):
        return [*islice(dict.values(value), _MOST_ITEMS)]
    return [*islice(_weights_of(value), _MOST_ITEMS)] or [part for _, part in contents_of(value)]


def _sum(weight: Any) -> float:
    if hasattr(weight, "numpy"):
        weight = weight.detach() if hasattr(weight, "detach") else weight.numpy()
    return float(sum(weight.reshape(-1)[:1000].tolist()))
