"""Keeps a call to its own GPUs and its own port, whatever its code sets their variables to."""

from __future__ import annotations

import os
from typing import Any, Callable

GPUS = "CUDA_VISIBLE_DEVICES"
PORT = "MASTER_PORT"

# From here up Linux hands out free ports, so such a number was not written into the program.
_FIRST_FREE_PORT = 32768


def among_own(asked: str, own: str) -> str:
    """A program that asks for GPU 0 means the first that it may use, as on a machine of its own."""
    devices = [each for each in own.split(",") if each]
    names = [each.strip() for each in asked.split(",") if each.strip()]
    if not names or names[0].startswith("-") or set(names) <= set(devices):
        return asked
    if all(name.isdigit() and int(name) < len(devices) for name in names):
        return ",".join(devices[int(name)] for name in names)
    return ",".join(devices[: len(names)])


def _gpus(watch: Any, asked: str) -> str:
    given = among_own(asked, watch.orders["allotted"][GPUS])
    if given != asked:
        told = f"The trainer set {GPUS} to {asked}, and got its own GPUs in their place."
        watch.report("warning", text=told)
    return given


def _port(watch: Any, asked: str) -> str:
    """PyTorch's tutorials set a fixed one. A port that a launcher has agreed on must stay."""
    is_agreed = asked == os.environ.get(PORT) or "TORCHELASTIC_RUN_ID" in os.environ
    if is_agreed or not asked.isdigit() or not 0 < int(asked) < _FIRST_FREE_PORT:
        return asked
    return str(watch.orders["allotted"][PORT])


def confine(current: Callable[[], Any]) -> None:
    """`current` gives the watch of the running call, or None between calls."""
    environ = type(os.environ)
    store, delete = environ.__setitem__, environ.__delitem__

    def own(key: Any) -> str | None:
        watch = current()
        return watch.orders.get("allotted", {}).get(key) if watch else None

    def set_item(self: Any, key: Any, value: Any) -> None:
        if own(key) is not None and isinstance(value, str):
            value = _gpus(current(), value) if key == GPUS else _port(current(), value)
        store(self, key, value)

    def delete_item(self: Any, key: Any) -> None:
        delete(self, key)
        # Without the variable, CUDA shows every GPU.
        if key == GPUS and (gpus := own(GPUS)) is not None:
            store(self, key, gpus)

    if store.__module__ != __name__:
        environ.__setitem__, environ.__delitem__ = set_item, delete_item  # type: ignore[method-assign]
    # A shell script may have changed it before this process began.
    if (gpus := own(GPUS)) is not None:
        os.environ[GPUS] = os.environ.get(GPUS, gpus)
