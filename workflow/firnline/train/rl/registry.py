"""Finding windows by their identity, so that no model or checkpoint has to hold their path."""

import pickle
from typing import TYPE_CHECKING

import ray
from ray.experimental.internal_kv import _internal_kv_get, _internal_kv_put

from firnline.core.errors import FirnlineError

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

_NAMESPACE = "firnline-windows"

_opened: dict[str, "Windows"] = {}


def remember(windows: "Windows") -> None:
    """Let this process find the windows."""
    _opened[windows.identity] = windows


def publish(windows: "Windows") -> None:
    """Let every process of the running Ray find the windows."""
    remember(windows)
    _internal_kv_put(windows.identity, pickle.dumps(windows), namespace=_NAMESPACE)


def lookup(identity: str) -> "Windows":
    if identity not in _opened:
        reference = ray.is_initialized() and _internal_kv_get(identity, namespace=_NAMESPACE)
        if not reference:
            raise FirnlineError(
                f"This model reads the windows {identity}, and does not store where they are. "
                "Open them and call firnline.rl.configure before you load or use it."
            )
        _opened[identity] = pickle.loads(reference)
    return _opened[identity]
