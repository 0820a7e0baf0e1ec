"""The params that a built-in trainer ran with although its sweep did not name them."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from firnline.config.algorithms import defaults_of
from firnline.config.sweeps import BUILT_IN
from firnline.freezing.frozen import FrozenCode
from firnline.freezing.library import Library, defaults_in
from firnline.records.models import Plan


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
    file = code / f"firnline/trainers/{trainer}.py"
    found = defaults_in(file.read_bytes()) if file.exists() else Library().trainer_defaults(trainer)
    return found or {}
