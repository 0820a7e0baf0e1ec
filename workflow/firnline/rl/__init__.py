"""Reinforcement learning on climate windows, with pointers for observations."""

from typing import TYPE_CHECKING

from firnline.exports import on_first_use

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
__getattr__ = on_first_use(__name__, _HOMES)
