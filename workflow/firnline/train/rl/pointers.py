"""What stands in an observation for a stack of fields.

`observation["window"]` is two int64: the window's pointer, and a check computed from the pointer
and the windows' identity. A filter can turn one valid pointer into another, but not both numbers.
"""

import zlib
from typing import Any

import numpy as np
from gymnasium import spaces

from firnline.core.errors import FirnlineError

WINDOW = "window"
STATE = "state"

_HIGH = 2**62 - 1
_MIXER = 0x1E3779B97F4A7C15
_ADVICE = (
    "Remove the filter, connector or wrapper that changes it (such as MeanStdFilter, "
    "FlattenObservations or frame stacking), or apply it to observation['state'] alone."
)


def window_space() -> spaces.Box:
    return spaces.Box(0, _HIGH, (2,), np.int64)


def observation_space(state: spaces.Box) -> spaces.Dict:
    return spaces.Dict({STATE: state, WINDOW: window_space()})


def _check(pointers: Any, identity: str) -> Any:
    # Python's integers and NumPy's wrapping ones agree on the bits that are kept.
    return (pointers + zlib.crc32(identity.encode())) * _MIXER & _HIGH


def sealed(pointer: int | np.ndarray, identity: str) -> np.ndarray:
    return np.ascontiguousarray(np.array([pointer, _check(pointer, identity)], np.int64).T)


def unsealed(batch: np.ndarray, identity: str) -> np.ndarray:
    """The pointers in a batch of `observation["window"]`, if nothing has changed them."""
    intact = batch.dtype == np.int64 and batch.shape[1:] == (2,)
    if not intact or not np.array_equal(batch[:, 1], _check(batch[:, 0], identity)):
        raise FirnlineError(
            "observation['window'] was changed on its way to the model, or comes from other "
            f"windows than the model's. {_ADVICE}"
        )
    return batch[:, 0]


def require_pointers(space: Any) -> None:
    """Refuse an observation space in which a connector has rewritten the pointer."""
    parts = space.spaces if isinstance(space, spaces.Dict) else {}
    if parts.keys() != {STATE, WINDOW} or parts[WINDOW] != window_space():
        raise FirnlineError(
            f"The model needs observation['window'] as the environment made it, not {space}. "
            + _ADVICE
        )
