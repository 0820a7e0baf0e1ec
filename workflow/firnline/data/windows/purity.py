"""Whether a user's transform may run ahead of the trainer, in another thread.

One that draws random numbers, opens files or reads a variable that the trainer sets could give
other values there. So only what is plainly harmless passes. A doubt costs only some waiting.
"""

import dis
import inspect
import pickle
from collections.abc import Iterator
from types import CodeType, NoneType
from typing import Any

import numpy as np

_MODULES = ("numpy", "math", "time")
_BUILT_INS = {
    *("abs", "all", "any", "bool", "dict", "enumerate", "float", "int", "len", "list", "max"),
    *("min", "range", "reversed", "round", "slice", "sorted", "sum", "tuple", "zip"),
    *("AssertionError", "RuntimeError", "ValueError"),
}
_STATEFUL_IN_NUMPY = ("rand", "seterr", "load", "save", "tofile", "fromfile", "genfrom", "memmap")
_MOST_BYTES = 2**20
"""Of the constants, which are compared for every batch."""


class Purity:
    """A pure function uses only its arguments, `_MODULES`, constants and other pure functions."""

    def __init__(self, function: Any) -> None:
        self._constants: list[tuple[dict[str, Any], str]] = []
        self._helpers: list[tuple[dict[str, Any], str, Any]] = []
        """The functions and modules that it names. A trainer may put others in their place."""
        self._first = self._snapshot() if self._is_pure(function, ()) else None

    def holds(self) -> bool:
        """Never again once a constant or a helper was seen to change."""
        if self._first is not None and self._snapshot() != self._first:
            self._first = None
        return self._first is not None

    def _snapshot(self) -> bytes | None:
        if any(module.get(name) is not helper for module, name, helper in self._helpers):
            return None
        values = [module.get(name) for module, name in self._constants]
        content = pickle.dumps(values) if _is_plain(values) else None
        return content if content and len(content) <= _MOST_BYTES else None

    def _is_pure(self, function: Any, callers: tuple[Any, ...]) -> bool:
        if not inspect.isfunction(function) or function.__closure__ or function in callers:
            return False
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if vars(function) or not all(isinstance(d, int | float | str | None) for d in defaults):
            return False
        for step in _instructions(function.__code__):
            name = step.argval
            if step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL", "STORE_ATTR"):
                return False
            if step.opname == "IMPORT_NAME" and name not in _MODULES:
                return False
            if step.opname == "LOAD_GLOBAL":
                if not self._is_harmless(name, function.__globals__, (*callers, function)):
                    return False
            elif step.opcode in dis.hasname and name.startswith((*_STATEFUL_IN_NUMPY, "_")):
                return False
        return True

    def _is_harmless(self, name: str, module: dict[str, Any], callers: tuple[Any, ...]) -> bool:
        if name not in module:
            return name in _BUILT_INS
        value = module[name]
        if not (callable(value) or inspect.ismodule(value)):
            self._constants.append((module, name))
            return True
        self._helpers.append((module, name, value))
        if inspect.ismodule(value):
            return value.__name__ in _MODULES
        if isinstance(value, np.ufunc):
            return not value.__name__.endswith("(vectorized)")  # `np.frompyfunc` wraps anything.
        return self._is_pure(value, callers)


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    if type(value) is np.ndarray:
        return value.nbytes <= _MOST_BYTES and not value.dtype.hasobject
    # A subclass may have a state of its own, and may not pickle.
    return type(value) in (bool, int, float, str, NoneType) or isinstance(value, np.generic)


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """With those of its comprehensions and inner functions."""
    yield from dis.get_instructions(code)
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _instructions(inner)
