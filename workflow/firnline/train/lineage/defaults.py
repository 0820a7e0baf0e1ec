"""The params that a built-in trainer ran with although its sweep did not name them."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from firnline.code.freezing.frozen import FrozenCode
from firnline.code.freezing.library import Library, defaults_in
from firnline.core.records.models import Plan
from firnline.core.records.releases import builtin_trainer_file
from firnline.train.settings.algorithms import defaults_of
from firnline.train.settings.sweeps import BUILT_IN


def default_params(results: Path, plan: Plan) -> dict[str, Any]:
    """Empty for a user's trainer, whose defaults are in its code."""
    if (trainer := plan.settings.get("trainer")) not in BUILT_IN:
        return {}
    defaults = _as_frozen(FrozenCode.of(results, plan).path, trainer)
    if not (rllib := plan.settings.get("rllib")):
        return dict(defaults)
    return defaults_of(rllib.get("algorithm", "ppo"), defaults) | dict(rllib.get("settings", {}))


@lru_cache(maxsize=64)
def _as_frozen(code: Path, trainer: str) -> dict[str, Any]:
    """Today's where the code is not frozen yet, or no longer."""
    file = builtin_trainer_file(code, trainer)
    found = defaults_in(file.read_bytes()) if file.exists() else Library().trainer_defaults(trainer)
    return found or {}
