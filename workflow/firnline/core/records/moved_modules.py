"""Lets a pickle import a module by the name that it had when the pickle was written."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType

from firnline.core.records.releases import MOVED_MODULES


def _present_name(old: str) -> str | None:
    package, _, module = old.rpartition(".")
    if old in MOVED_MODULES:
        return MOVED_MODULES[old]
    return f"{MOVED_MODULES[package]}.{module}" if package in MOVED_MODULES else None


class _Forwarder:
    """Makes an empty module that hands every look-up on, so that no class is defined twice.

    It has no base from `importlib.abc`, which would slow the start of every program of a call.
    """

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        present = _present_name(name)
        if not present or not find_spec(present):
            return None
        return ModuleSpec(name, self, loader_state=present, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Python's usual one."""

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        present = import_module(module.__spec__.loader_state)
        vars(module)["__getattr__"] = lambda name: getattr(present, name)


def forward_moved_modules() -> None:
    sys.meta_path.append(_Forwarder())
