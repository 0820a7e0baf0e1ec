"""Where code lies: in the frozen copy, among what is installed, or where it may be edited."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from typing import Any

_INSTALLED = re.compile(r"/(?:(?:site|dist)-packages|lib(?:64)?/python\d[\d.]*t?|[^/]+\.egg)/")
_STANDARD = os.path.dirname(os.__file__)
# The second is its name in a program that boot/sitecustomize.py has joined.
_WATCH_PACKAGES = ("firnline.code.watching", "_firnline_watching")
_SYSTEM = re.compile(
    r"/(proc|sys|dev|etc|run(?!/media)|libx?\d*|s?bin|nix|snap|var/(cache|lib|log|run|spool)"
    r"|usr/(local/)?(s?bin|lib\w*|share|include|cuda[^/]*))/"
)
# Where libraries keep what they generate or download.
_CACHES = re.compile(
    r"/(\.cache/|\.triton/|torchinductor_|runtime_resources/|firnline-(cache|stage)-)"
)
_CACHE_VARIABLES = ["XDG_CACHE_HOME", "HF_HOME", "HF_MODULES_CACHE", "TORCH_HOME"]
_CACHE_VARIABLES += ["TORCH_EXTENSIONS_DIR", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"]
_CACHE_VARIABLES += ["HF_HUB_CACHE", "HF_DATASETS_CACHE", "MPLCONFIGDIR", "FIRNLINE_SCRATCH"]
_CACHE_VARIABLES += ["TRANSFORMERS_CACHE", "HUGGINGFACE_HUB_CACHE", "NUMBA_CACHE_DIR"]
# These modules do only what their caller asks.
_HELPERS = {"os", "posixpath", "genericpath", "pathlib", "glob", "fnmatch", "configparser"}
_HELPERS |= {"codecs", "collections", "_collections_abc"}

SETTINGS = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg", ".conf", ".gin", ".nml", ".env")


def frozen_name(path: str) -> str:
    """The name of a user's file in the frozen copy. Files from outside move inside."""
    parts = os.path.normpath(path).split("/")
    return "/".join({"": "_root", "..": "_up"}.get(part, part) for part in parts)


def outside_name(name: str) -> str | None:
    """The reverse of `frozen_name`, for a file from outside the campaign folder."""
    parts = name.split("/")
    if parts[0] not in ("_root", "_up"):
        return None
    return "/".join({"_root": "", "_up": ".."}.get(part, part) for part in parts)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def is_installed(folder: str) -> bool:
    """Whether an installer or the site's staff put the code in this folder there."""
    return _is_packaged(folder) or _is_of_staff(folder)


def is_cache(path: str) -> bool:
    chosen = filter(None, map(os.environ.get, _CACHE_VARIABLES))
    return bool(_CACHES.search(path)) or any(is_within(path, folder) for folder in chosen)


@lru_cache(maxsize=1000)
def is_of_the_machine(folder: str) -> bool:
    """Whether the files in it are no one's data. Those of the site's staff may well be."""
    if _SYSTEM.match(folder + "/") or folder.endswith((".dist-info", ".egg-info")):
        return True
    in_prefix = any(is_within(folder, f"{sys.prefix}/{name}") for name in ("lib", "share", "ssl"))
    return in_prefix or is_cache(folder + "/") or _is_packaged(folder)


def calling_frame(start: Any = None) -> Any:
    """That of the code which has caused the present audit event. `start` shortens the search."""
    frame = start or sys._getframe()
    # Not by `f_code`, since each use of that raises an audit event.
    while _acts_for_caller(frame.f_globals.get("__name__")) and (caller := frame.f_back):
        frame = caller
    return frame


@lru_cache(maxsize=1000)
def _acts_for_caller(module: str | None) -> bool:
    package, _, _ = str(module).rpartition(".")
    return package in _WATCH_PACKAGES or str(module).partition(".")[0] in _HELPERS


def is_users_code(orders: dict[str, Any], start: Any = None) -> bool:
    """Whether that code is the user's, and not a library's."""
    frame = calling_frame(start)
    file = frame.f_code.co_filename
    if file.startswith("<"):
        return frame.f_globals.get("__name__") == "__main__"
    return is_users_file(file, orders["frozen"], orders["work"])


@lru_cache(maxsize=1000)
def is_users_file(file: str, frozen: str, work: str) -> bool:
    is_given = is_within(file, frozen) or is_within(file, work)
    return (is_given or not os.path.isabs(file)) and not _INSTALLED.search(file)


def _is_packaged(folder: str) -> bool:
    if _INSTALLED.search(folder + "/") or is_within(folder, _STANDARD):
        return True
    return _is_provided(folder) or _is_recorded(folder)


@lru_cache(maxsize=None)
def _is_of_staff(folder: str) -> bool:
    try:
        return os.stat(folder).st_uid == 0 and not os.access(folder, os.W_OK)
    except OSError:
        return False


@lru_cache(maxsize=None)
def _is_recorded(folder: str) -> bool:
    """A folder with no `__init__.py`, or below one, that `pip install --target` lists."""
    top = folder
    while os.path.basename(top).isidentifier():
        top = os.path.dirname(top)
        if f"\n{os.path.relpath(folder, top or '.')}/" in _records(top):
            return True
    return False


@lru_cache(maxsize=None)
def _records(folder: str) -> str:
    texts = [""]
    with suppress(OSError):
        for name in os.listdir(folder):
            if name.endswith(".dist-info"):
                file = os.path.join(folder, name, "RECORD")
                with suppress(OSError), open(file, encoding="utf-8", errors="replace") as lines:
                    texts.append(lines.read())
    return "\n".join(texts)


@lru_cache(maxsize=None)
def _is_provided(folder: str) -> bool:
    above = os.path.dirname(folder)
    try:
        names = os.listdir(folder)
    except OSError:
        return False
    if os.path.basename(folder) in ("bin", "condabin") and os.path.isdir(above + "/lib"):
        return any(name.startswith("python") for name in os.listdir(above + "/lib"))
    if any(name.endswith(".dist-info") for name in names):  # As after `pip install --target`.
        return True
    return "__init__.py" in names and above != folder and _is_provided(above)
