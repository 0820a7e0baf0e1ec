"""Reinforcement learning on climate windows, with pointers for observations."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from firnline.rl.agent import load_agent
    from firnline.rl.envs import ClimateEnv, ClimateWrapper
    from firnline.rl.session import local_ray
    from firnline.rl.wiring import configure

__all__ = ["ClimateEnv", "ClimateWrapper", "configure", "load_agent", "local_ray"]

# Imported on first use: Ray must not be imported before `local_ray` has set it up.
_HOMES = {
    "ClimateEnv": "envs",
    "ClimateWrapper": "envs",
    "configure": "wiring",
    "load_agent": "agent",
    "local_ray": "session",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'firnline.rl' has no attribute {name!r}")
    return getattr(import_module(f"firnline.rl.{_HOMES[name]}"), name)
