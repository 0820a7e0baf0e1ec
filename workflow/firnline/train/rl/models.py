"""Which model an algorithm has, and which actions that can give."""

from typing import Any

import numpy as np
from gymnasium import spaces
from ray.rllib.core.models.catalog import Catalog

from firnline.core.errors import FirnlineError
from firnline.train.rl.module import AppoModule, PointerModule
from firnline.train.rl.sac_module import SacModule

MODULES: dict[str, Any] = {
    "ppo": PointerModule,
    "appo": AppoModule,
    "impala": PointerModule,
    "sac": SacModule,
}


def require_actions(space: Any, algorithm: str) -> None:
    if algorithm == "sac":
        is_box = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating)
        if not isinstance(space, spaces.Discrete) and not (
            is_box and len(space.shape) == 1 and space.is_bounded()
        ):
            raise FirnlineError(
                f"SAC cannot take the action space {space}. Use Discrete, a bounded Box of floats "
                "with one dimension, or `algorithm: ppo`."
            )
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            require_actions(part, algorithm)
    else:
        try:
            Catalog._get_dist_cls_from_action_space(space, framework="torch")
        except Exception:  # RLlib raises several kinds, none of which names the algorithm.
            raise FirnlineError(
                f"{algorithm.upper()} cannot take the action space {space}. Use Discrete, "
                "MultiDiscrete, a Box of floats with one dimension, or a Dict or Tuple of those."
            ) from None
