"""Keeping this call's settings in a Keras 3 optimizer that comes from its source, on any backend.

Keras saves the rate among an optimizer's variables, so `load_weights` brings back the source's.
`load_model` also builds the optimizer from the source's settings, and never sees this call's.
"""

from __future__ import annotations

import glob
import os
import sys
import weakref
from contextlib import suppress
from typing import Any, Callable

from .hooks import Hooks
from .params import changed_param, is_same
from .places import is_within
from .steps import Steps, Tracked

MODULES = (
    "keras.src.optimizers.base_optimizer",
    "keras.src.layers.layer",
    "keras.src.callbacks.callback_list",
    "keras.src.callbacks.early_stopping",
    "keras.src.callbacks.backup_and_restore",
)


def install(module: Any, current: Callable[[], Any]) -> None:
    around = Hooks(current, KerasOptimizers).around
    if module.__name__.endswith("base_optimizer"):
        around(module.BaseOptimizer, "__init__", KerasOptimizers.build)
        around(module.BaseOptimizer, "from_config", KerasOptimizers.rebuild)
        around(module.BaseOptimizer, "save_own_variables", KerasOptimizers.save)
        around(module.BaseOptimizer, "load_own_variables", KerasOptimizers.load)
        around(module.BaseOptimizer, "set_weights", KerasOptimizers.load)  # From an .h5 model.
        around(module.BaseOptimizer, "apply", KerasOptimizers.step)
    elif module.__name__.endswith("layer"):
        around(module.Layer, "save_own_variables", KerasOptimizers.save_weights)
        around(module.Layer, "load_own_variables", KerasOptimizers.load_weights)
        around(module.Layer, "set_weights", KerasOptimizers.load_weights)
    elif module.__name__.endswith("callback_list"):
        around(module.CallbackList, "on_train_batch_begin", KerasOptimizers.begin_batch)
    elif module.__name__.endswith("early_stopping"):
        around(module.EarlyStopping, "on_epoch_end", KerasOptimizers.keep_best)
        around(module.EarlyStopping, "on_train_end", KerasOptimizers.restore_best)
    else:
        around(module.BackupAndRestore, "on_train_end", KerasOptimizers.keep_backup)


class _Known(Tracked):
    def __init__(self, place: int) -> None:
        super().__init__(place)
        self.latest: dict[str, Any] = {}
        """Its settings when they could last be read."""


class KerasOptimizers(Steps):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._known: Any = weakref.WeakKeyDictionary()
        self._count = 0
        self._saved_rates: set[Any] = set()

    def _settings(self, optimizer: Any) -> dict[str, Any]:
        """Under the names that torch gives them."""
        known = self._known[optimizer]
        names = ("momentum", "weight_decay", "rho")
        found = {name: getattr(optimizer, name, None) for name in names}
        schedule = optimizer._learning_rate
        peak = getattr(schedule, "warmup_target", None)
        found["initial_lr"] = peak or getattr(schedule, "initial_learning_rate", None)
        settings: dict[str, Any] = {k: v for k, v in found.items() if isinstance(v, float)}
        betas = [getattr(optimizer, name, None) for name in ("beta_1", "beta_2")]
        if all(isinstance(each, float) for each in betas):
            settings["betas"] = betas
        # A variable has no value while JAX or TensorFlow traces a step. Each has its own error.
        with suppress(Exception):
            settings["lr"] = float(
                sys.modules["keras"].ops.convert_to_numpy(optimizer.learning_rate)
            )
        known.latest = {**known.latest, **settings}
        return dict(known.latest)

    def build(self, optimizer: Any, proceed: Callable[[], Any]) -> None:
        proceed()
        if type(optimizer).__name__ != "LossScaleOptimizer":  # It only wraps another.
            self._known[optimizer] = known = _Known(self._count)
            self._count += 1
            known.built = [self._settings(optimizer)]

    def rebuild(self, kind: type, proceed: Any) -> Any:
        """`load_model` builds an optimizer with the rate that the source's had fallen to."""
        config = proceed.args[1] if len(proceed.args) > 1 else proceed.keywords["config"]
        if not self._orders["has_source"] or "learning_rate" not in config:
            return proceed()
        saved_rate = config["learning_rate"]
        config.update(self._with_new_params(config))
        optimizer = proceed()
        if known := self._known.get(optimizer):
            known.built = [self._settings(optimizer)]
            earlier = self.earlier(type(optimizer).__name__, known)
            if isinstance(saved_rate, float):
                known.loaded = [{"lr": saved_rate}]
                if earlier and "lr" in earlier[0]:
                    known.built[0]["lr"] = self._with_new_params(earlier[0])["lr"]
        return optimizer

    def _with_new_params(self, config: dict[str, Any]) -> dict[str, Any]:
        changes = self._orders["changes"] if self._orders["reapply"] else {}
        updated = dict(config)
        for key, value in config.items():
            if isinstance(value, dict):  # A schedule's own settings.
                updated[key] = self._with_new_params(value)
            elif name := changed_param(changes, "lr" if key == "warmup_target" else key, value):
                updated[key] = changes[name][1]
        return updated

    def save(self, optimizer: Any, proceed: Callable[[], Any]) -> Any:
        if optimizer in self._known:
            self._saved_rates.add(self._settings(optimizer).get("lr"))
        return proceed()

    def load(self, optimizer: Any, proceed: Callable[[], Any]) -> None:
        known = self._known.get(optimizer)
        # A schedule is no variable, and stays as this call built it.
        if not (known and hasattr(optimizer._learning_rate, "assign")):
            proceed()
            return
        present = self._settings(optimizer)["lr"]
        proceed()
        rate, new = self._settings(optimizer)["lr"], known.built[0]["lr"]
        is_rebuilt = known.loaded is not None and not known.steps
        # Keras skips an optimizer that has no variables yet, and a trainer may load its own save.
        if (rate == present and not is_rebuilt) or rate in self._saved_rates:
            return
        known.loaded = [{"lr": rate}]
        is_param = any(is_same(value, new) for value in self._orders["values"])
        is_meant = self._orders["has_source"] or (is_param and not self._orders["is_retry"])
        earlier = self.earlier(type(optimizer).__name__, known)
        old = earlier[0].get("lr", rate) if earlier else rate
        if self._orders["reapply"] and is_meant and old and not is_same(old, new):
            # A rate that had fallen to a tenth of the old base goes on at a tenth of the new.
            optimizer.learning_rate = new if is_same(old, rate) else rate / old * new
            self._settings(optimizer)

    def step(self, optimizer: Any, proceed: Callable[[], Any]) -> Any:
        compiler = getattr(sys.modules.get("torch"), "compiler", None)
        if not getattr(compiler, "is_compiling", bool)() and optimizer in self._known:
            name = type(optimizer).__name__
            self.count(self._known[optimizer], name, lambda: [self._settings(optimizer)])
        return proceed()

    def begin_batch(self, callbacks: Any, proceed: Callable[[], Any]) -> Any:
        """A compiled step never comes back to Python, so `fit`'s own optimizer is counted here."""
        returned = proceed()
        for optimizer, known in list(self._known.items()):
            if not known.steps:
                self._settings(optimizer)
        model = getattr(callbacks, "model", None)
        own = getattr(model, "optimizer", None)
        own = getattr(own, "inner_optimizer", own)
        is_usual_step = getattr(model, "train_step", type).__module__.startswith("keras.")
        if is_usual_step and own in self._known:
            self.stepping(model, getattr(getattr(model, "history", None), "history", {}))
            self.count(self._known[own], type(own).__name__, lambda: [self._settings(own)])
        return returned

    def keep_best(self, callback: Any, proceed: Callable[[], Any]) -> None:
        """With `restore_best_weights`, EarlyStopping saves in memory."""
        before = callback.best_weights
        proceed()
        if callback.best_weights is not before:
            self.save_weights(callback.model, lambda: None)

    def restore_best(self, callback: Any, proceed: Callable[[], Any]) -> None:
        proceed()
        if callback.best_weights is not None:
            self.restore_weights()

    def keep_backup(self, callback: Any, proceed: Callable[[], Any]) -> Any:
        """BackupAndRestore deletes its folder after `fit`. The next generation resumes from it."""
        folder = os.path.abspath(callback.backup_dir)
        saved = (path for each in self._orders["kept"] for path in glob.glob(each, recursive=True))
        paths = map(os.path.normpath, saved)
        if any(is_within(path, folder) or is_within(folder, path) for path in paths):
            return None
        return proceed()
