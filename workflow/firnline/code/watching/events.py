"""Audit events for what Python raises none for: variables, missing files, and compiled readers.

Between calls nothing listens to them.
"""

from __future__ import annotations

import functools
import os
import sys
import threading
from types import SimpleNamespace
from typing import Any, Callable

ASKED = "firnline.variable"
COPIED = "firnline.environment"
MISSED = "firnline.missing"
READ_FOLDER = "firnline.folder"

READING = os.O_RDONLY | os.O_CLOEXEC
"""The flags with which `open` reads."""
WRITING = os.O_WRONLY | os.O_RDWR | os.O_TRUNC
"""Any of these flags lets a file be changed."""
_NEXT_ARGUMENT = "next"

# For each function: where the path stands among its arguments, and how it is opened.
_OPENERS = {
    "cv2": {"imread": (0, "r")},
    "h5py": {"File.__init__": (1, _NEXT_ARGUMENT)},
    "polars": {
        f"{verb}_{kind}": (0, "r") for verb in ("read", "scan") for kind in ("csv", "parquet")
    },
    "pyarrow": {"memory_map": (0, _NEXT_ARGUMENT)},
    "pyarrow.csv": {"read_csv": (0, "r"), "open_csv": (0, "r")},
    "pyarrow.dataset": {"dataset": (0, "r")},
    "pyarrow.feather": {"read_table": (0, "r")},
    "pyarrow.parquet": {"read_table": (0, "r"), "ParquetFile.__init__": (1, "r")},
    "rasterio": {"open": (0, _NEXT_ARGUMENT)},
    "ray.data": {f"read_{kind}": (0, "r") for kind in ("csv", "json", "numpy", "parquet")},
    "safetensors": {"safe_open": (0, "r"), "serialize_file": (1, "w")},
    "torch": {"save": (1, "w"), "jit.load": (0, "r")},
    "xarray": {"Dataset.to_netcdf": (1, "w")},
}
_PATH_KEYWORDS = ("f", "filename", "fp", "input_file", "name", "path", "source")
_FLAGS = {"r": READING, "w": os.O_WRONLY | os.O_TRUNC}

_TESTS = {
    "posixpath": ("exists", "isfile", "isdir"),
    "pathlib": ("Path.exists", "Path.is_file", "Path.is_dir"),
}

_is_folder = os.path.isdir  # Before it is wrapped.

MODULES = ("os", "netCDF4", *_TESTS, *_OPENERS)


def install(module: Any) -> None:
    """Into one of `MODULES`, once it is loaded."""
    if module is os:
        _wrap(os, "_Environ.__getitem__", _asking)
        _wrap(os, "_Environ.__iter__", _copying)
    if module.__name__ == "netCDF4":
        _install_in_netcdf(module)
    for name in _TESTS.get(module.__name__, ()):
        _wrap(module, name, _testing)
    for name, (position, mode) in _OPENERS.get(module.__name__, {}).items():
        _wrap(module, name, functools.partial(_opening, position, mode))


def _wrap(module: Any, dotted: str, wrapper_of: Callable[[Any], Any]) -> None:
    *outer, name = dotted.split(".")
    owner = functools.reduce(lambda each, part: getattr(each, part, None), outer, module)
    original = getattr(owner, name, None)
    if original is None or hasattr(original, "_raises_events"):
        return
    wrapper = functools.wraps(original, updated=())(wrapper_of(original))
    wrapper.__module__, wrapper.__qualname__ = module.__name__, dotted  # Where pickle looks.
    wrapper._raises_events = True  # type: ignore[attr-defined]
    setattr(owner, name, wrapper)


# A copy of the environment looks up the very objects that iterating over it gave.
_iterated: dict[Any, Any] = {}


def _tell_of_lookup(name: Any) -> None:
    if isinstance(name, str) and _iterated.pop(name, None) is not name:
        sys.audit(ASKED, name, sys._getframe(1).f_back)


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


def _install_in_netcdf(module: Any) -> None:
    """`Dataset` is compiled and cannot be wrapped, but what it calls shows its path and mode.

    It passes each path through `_tostr`. Only to append does it then ask whether the file exists,
    and only to create the file does it set the format.
    """
    last = threading.local()

    def naming(original: Any) -> Any:
        opening = _opening(0, "r", original)

        def name(path: Any, *more: Any) -> Any:
            last.path = path
            return opening(path, *more)

        return name

    def creating(original: Any) -> Any:
        def create(*arguments: Any, **keywords: Any) -> Any:
            path = vars(last).pop("path", None)
            if isinstance(path, (str, os.PathLike)):  # A dataset in memory may have none.
                sys.audit("open", os.fspath(path), "w", _FLAGS["w"])
            return original(*arguments, **keywords)

        return create

    _wrap(module, "_netCDF4._tostr", naming)
    _wrap(module, "_netCDF4._set_default_format", creating)
    if compiled := getattr(module, "_netCDF4", None):
        compiled.os = SimpleNamespace(**vars(os))
        compiled.os.path = SimpleNamespace(**vars(os.path))
        compiled.os.path.exists = _opening(0, "a", os.path.exists)


def _opening(position: int, mode: str, original: Any) -> Any:
    def open_file(*arguments: Any, **keywords: Any) -> Any:
        given = [*arguments[position:], *(keywords[k] for k in _PATH_KEYWORDS if k in keywords)]
        its_mode = mode
        if mode == _NEXT_ARGUMENT:
            its_mode = str(keywords.get("mode") or (given[1] if len(given) > 1 else "r"))
        paths = given[0] if given and isinstance(given[0], list) else given[:1]
        for path in paths:
            if isinstance(path, (str, os.PathLike)) and _is_folder(path):
                sys.audit(READ_FOLDER, path)
            elif isinstance(path, (str, os.PathLike)):
                sys.audit("open", os.fspath(path), its_mode, _FLAGS.get(its_mode, os.O_RDWR))
        return original(*arguments, **keywords)

    return open_file
