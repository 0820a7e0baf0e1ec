"""Reinforcement learning on climate windows, with pointers for observations."""

from typing import TYPE_CHECKING

from firnline.core.lazy_imports import on_first_use

if TYPE_CHECKING:
    from firnline.train.rl.agent import load_agent
    from firnline.train.rl.envs import ClimateEnv, ClimateWrapper
    from firnline.train.rl.session import local_ray
    from firnline.train.rl.wiring import configure

__all__ = ["ClimateEnv", "ClimateWrapper", "configure", "load_agent", "local_ray"]

# Imported on first use: Ray must not be imported before `local_ray` has set it up.
_HOMES = {
    "ClimateEnv": "train.rl.envs",
    "ClimateWrapper": "train.rl.envs",
    "configure": "train.rl.wiring",
    "load_agent": "train.rl.agent",
    "local_ray": "train.rl.session",
}
__getattr__ = on_first_use(__name__, _HOMES)

# Pickles name modules such as `firnline.rl.module`, which Python looks for only inside a package.
__path__: list[str] = []
