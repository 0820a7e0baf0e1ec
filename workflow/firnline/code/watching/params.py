"""Telling which of a call's params a value in an optimizer or a model stands for."""

from __future__ import annotations

import math
import re
import struct
from typing import Any

_SETTINGS = {
    "lr": r"(\w+_)?(lr|learning_?rate)(_\w+)?",
    "momentum": r"momentum",
    "weight_decay": r"weight_?decay|wd",
    "betas": r"(adam_)?beta_?[12]|betas",
}


def setting_named(name: str) -> str:
    """An optimizer's word for the setting of this name. For any other, the name's last part."""
    word = name.rpartition(".")[2].lower().replace("-", "_")
    return next((key for key, names in _SETTINGS.items() if re.fullmatch(names, word)), word)


def is_odd(value: Any) -> bool:
    """Whether it has too many digits to be typed by hand. It may have been stored in 32 bits."""
    if not isinstance(value, float) or not 1e-30 < abs(value) < 1e30:
        return False
    short = float(f"{value:.4g}")
    return value not in (short, *struct.unpack("f", struct.pack("f", short)))


def changed_param(changes: dict[str, list[Any]], setting: str, value: Any) -> str | None:
    """The param that had this value in the source's call, and has another now."""
    for name, (old, _) in changes.items():
        if is_same(old, value) and (is_odd(old) or setting_named(name) == setting_named(setting)):
            return name
    return None


def is_same(param: Any, value: Any) -> bool:
    if isinstance(param, float) and isinstance(value, float):
        return math.isclose(param, value, rel_tol=2e-7)
    return type(param) is type(value) and bool(param == value)
