"""A job keeps bytecode for installed packages, and for nothing else.

Among the user's files, bytecode would become part of checkpoints. But uv compiles nothing as it
installs, and without bytecode every job and call would spend ten seconds on compiling torch.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import SourceFileLoader
from typing import Any

from .unheard import Unheard

VARIABLE = "PYTHONDONTWRITEBYTECODE"
_OURS = "outside-packages"
"""Python takes any value for true. Another one is the user's wish, and nothing is written."""


def forbidding() -> str:
    """The value for a Python that the job starts. If it is watched, it lifts the ban in part."""
    return os.environ.get(VARIABLE) or _OURS


def write_bytecode_for_packages() -> None:
    sys.dont_write_bytecode = forbidding() != _OURS
    write = SourceFileLoader.set_data

    def set_data(self: SourceFileLoader, path: str, data: Any, **keywords: Any) -> None:
        if "/site-packages/" in path:
            with Unheard():
                write(self, path, data, **keywords)

    if write.__module__.endswith("_external"):  # Still Python's own.
        SourceFileLoader.set_data = set_data  # type: ignore[method-assign]
