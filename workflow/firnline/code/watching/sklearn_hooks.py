"""Seeing a scikit-learn model that was unpickled with its source's params, and saved with them."""

from __future__ import annotations

from typing import Any, Callable

from .hooks import Hooks
from .params import changed_param, is_same

MODULES = ("sklearn.base",)


def install(module: Any, current: Callable[[], Any]) -> None:
    around = Hooks(current, Estimators).around
    around(module.BaseEstimator, "__setstate__", Estimators.load)
    around(module.BaseEstimator, "__getstate__", Estimators.save)


class Estimators:
    def __init__(self, orders: dict[str, Any], script: str, report: Callable[..., None]) -> None:
        self._changes = orders["changes"] if orders["reapply"] else {}
        self._report = report
        self._loaded: dict[str, str] = {}
        """For each attribute that came back with a changed param's old value, that param."""

    def load(self, estimator: Any, proceed: Callable[[], Any]) -> None:
        proceed()
        for key, value in getattr(estimator, "__dict__", {}).items():
            is_setting = isinstance(value, (int, float, str)) and not key.endswith("_")
            if is_setting and (name := changed_param(self._changes, key, value)):
                self._loaded[key] = name

    def save(self, estimator: Any, proceed: Callable[[], Any]) -> Any:
        for key, name in self._loaded.items():
            value = getattr(estimator, "__dict__", {}).get(key)
            if value is not None:
                is_old = is_same(self._changes[name][0], value)
                self._report("estimator", name=name, is_old=is_old)
        return proceed()
