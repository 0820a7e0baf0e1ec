"""Audit events for what Python raises none for: variables and missing files.

Between calls nothing listens to them.
"""

from __future__ import annotations

import functools
import os
import sys
from contextlib import suppress
from typing import Any, Callable

from .places import calling_frame

ASKED = "firnline.variable"
COPIED = "firnline.environment"
MISSED = "firnline.missing"
READ_MATCHES = "firnline.matches"
"""With a folder, and a glob pattern in it."""

READING = os.O_RDONLY | os.O_CLOEXEC
"""The flags with which `open` reads."""
WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
"""Any of these flags lets a file be changed."""

_TESTS = {
    "posixpath": ("exists", "isfile", "isdir"),
    "pathlib": ("Path.exists", "Path.is_file", "Path.is_dir"),
}

MODULES = ("os", *_TESTS)


def install(module: Any) -> None:
    """Into one of `MODULES`, once it is loaded."""
    if module is os:
        wrap(os, "_Environ.__getitem__", _asking)
        wrap(os, "_Environ.__iter__", _copying)
    for name in _TESTS.get(module.__name__, ()):
        wrap(module, name, _testing)


def wrap(module: Any, dotted: str, wrapper_of: Callable[[Any], Any]) -> None:
    *outer, name = dotted.split(".")
    owner = functools.reduce(lambda each, part: getattr(each, part, None), outer, module)
    original = getattr(owner, name, None)
    if original is None or hasattr(original, "_raises_events"):
        return
    wrapper = wrapper_of(original)
    if not hasattr(type(original), "__get__"):
        wrapper = _StandIn(wrapper, original)
    functools.update_wrapper(wrapper, original, updated=())
    wrapper.__module__, wrapper.__qualname__ = module.__name__, dotted  # Where pickle looks.
    # TorchScript compiles what the second gives, and could not compile the wrapper.
    vars(wrapper).update(_raises_events=True, __prepare_scriptable__=lambda: original)
    found = (vars(each).get(name) for each in getattr(owner, "__mro__", ()))
    is_static = isinstance(next(filter(None, found), None), staticmethod)
    with suppress(TypeError):  # Some compiled classes cannot be changed.
        setattr(owner, name, staticmethod(wrapper) if is_static else wrapper)


class _StandIn:
    """For a class or a compiled function. A function is no type, and binds itself as a method."""

    def __init__(self, wrapper: Any, original: Any) -> None:
        self._wrapper, self._original = wrapper, original

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._wrapper(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __instancecheck__(self, instance: Any) -> bool:
        return isinstance(instance, self._original)

    def __subclasscheck__(self, kind: type) -> bool:
        return issubclass(kind, self._original)

    def __mro_entries__(self, bases: Any) -> tuple[Any]:
        return (self._original,)

    def __or__(self, other: Any) -> Any:
        return self._original | other

    def __ror__(self, other: Any) -> Any:
        return other | self._original

    def __reduce__(self) -> str:
        return str(self.__qualname__)


# A copy of the environment looks up the very objects that iterating over it gave.
_iterated: dict[Any, Any] = {}
last_askers: dict[str, tuple[int, dict[str, Any], int]] = {}
"""For each variable: how far up the stack its last asker was, its module and its instruction."""


def _depth_of(wanted: Any) -> int:
    """As this function's caller would give it to `sys._getframe`."""
    frame: Any = sys._getframe(1)
    depth = 0
    while frame is not wanted:
        frame, depth = frame.f_back, depth + 1
    return depth


def _tell_of_lookup(name: Any) -> None:
    """Unless the same line made the last one. `torch.load` makes three for every file."""
    if not isinstance(name, str) or _iterated.pop(name, None) is name:
        return
    if asker := last_askers.get(name):
        depth, module, instruction = asker
        try:
            frame = sys._getframe(depth)
            if frame.f_globals is module and frame.f_lasti == instruction:
                return
        except ValueError:  # The stack is not that deep.
            pass
    caller = calling_frame()
    sys.audit(ASKED, name, caller)
    last_askers[name] = _depth_of(caller), caller.f_globals, caller.f_lasti


# As `torch.compiler.assume_constant_result` marks it. Otherwise a lookup would break the graph.
_tell_of_lookup._dynamo_marked_constant = True  # type: ignore[attr-defined]


def _asking(original: Any) -> Any:
    def get(environment: Any, name: Any) -> Any:
        _tell_of_lookup(name)
        return original(environment, name)

    return get


def _copying(original: Any) -> Any:
    def iterate(environment: Any) -> Any:
        sys.audit(COPIED, None)
        names = list(original(environment))
        _iterated.update(zip(names, names))
        return iter(names)

    return iterate


def _testing(original: Any) -> Any:
    def test(*arguments: Any, **keywords: Any) -> Any:
        is_there = original(*arguments, **keywords)
        if not is_there and arguments and isinstance(arguments[0], (str, os.PathLike)):
            sys.audit(MISSED, arguments[0])
        return is_there

    return test
