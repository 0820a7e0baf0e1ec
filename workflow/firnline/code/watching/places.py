"""Where code lies: in the frozen copy, among what is installed, or where it may be edited."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from functools import lru_cache

_INSTALLED = re.compile(r"/(?:(?:site|dist)-packages|lib(?:64)?/python\d[\d.]*t?|[^/]+\.egg)/")
_STANDARD = os.path.dirname(os.__file__)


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
    if _INSTALLED.search(folder + "/") or is_within(folder, _STANDARD):
        return True
    return _is_provided(folder) or _is_recorded(folder)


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
        if os.stat(folder).st_uid == 0 and not os.access(folder, os.W_OK):
            return True
        names = os.listdir(folder)
    except OSError:
        return False
    if os.path.basename(folder) in ("bin", "condabin") and os.path.isdir(above + "/lib"):
        return any(name.startswith("python") for name in os.listdir(above + "/lib"))
    if any(name.endswith(".dist-info") for name in names):  # As after `pip install --target`.
        return True
    return "__init__.py" in names and above != folder and _is_provided(above)
