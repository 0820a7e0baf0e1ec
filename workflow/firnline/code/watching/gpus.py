"""Keeps a call to its own GPUs, whatever its code sets CUDA_VISIBLE_DEVICES to."""

from __future__ import annotations

import os
from typing import Any, Callable

VARIABLE = "CUDA_VISIBLE_DEVICES"


def among_own(asked: str, own: str) -> str:
    """A program that asks for GPU 0 means the first that it may use, as on a machine of its own."""
    devices = [each for each in own.split(",") if each]
    names = [each.strip() for each in asked.split(",") if each.strip()]
    if not names or names[0].startswith("-") or set(names) <= set(devices):
        return asked
    if all(name.isdigit() and int(name) < len(devices) for name in names):
        return ",".join(devices[int(name)] for name in names)
    return ",".join(devices[: len(names)])


def confine(current: Callable[[], Any]) -> None:
    """`current` gives the watch of the running call, or None between calls."""
    environ = type(os.environ)
    store, delete = environ.__setitem__, environ.__delitem__

    def allowed(asked: str | None) -> str | None:
        watch = current()
        own = watch.orders.get("gpus") if watch else None
        if own is None:
            return asked
        given = own if asked is None else among_own(asked, own)
        if asked is not None and given != asked:
            told = f"The trainer set {VARIABLE} to {asked}, and got its own GPUs in their place."
            watch.report("warning", text=told)
        return given

    def set_item(self: Any, key: Any, value: Any) -> None:
        if key == VARIABLE and isinstance(value, str):
            value = allowed(value)
        store(self, key, value)

    def delete_item(self: Any, key: Any) -> None:
        delete(self, key)
        if key == VARIABLE and (given := allowed(None)) is not None:
            store(self, key, given)

    if store.__module__ != __name__:
        environ.__setitem__, environ.__delitem__ = set_item, delete_item  # type: ignore[method-assign]
    # A shell script may have changed it before this process began.
    if (given := allowed(os.environ.get(VARIABLE))) is not None:
        os.environ[VARIABLE] = given
