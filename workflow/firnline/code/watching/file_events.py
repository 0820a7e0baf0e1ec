"""Raising the audit event for a file, folder or pattern that a library is given."""

from __future__ import annotations

import os
import re
import sys
from typing import Any

from .events import READ_MATCHES, READING
from .patterns import start_of

_FLAGS = {"r": READING, "1": READING, "w": os.O_WRONLY | os.O_TRUNC}  # pyhdf's SDC.READ is 1.
_URI_PARTS = re.compile(r"^file:(//)?|\?\w+=[^/]*$")
_SIDECARS = (".cpg", ".dbf", ".prj", ".shx")

_is_folder = os.path.isdir  # Before it is wrapped.


def plain_path(given: str) -> str:
    """Without what makes it a URI, as in SQLite's file:a.db?mode=ro or XGBoost's a?format=csv."""
    is_uri = (":" in given or "?" in given) and not os.path.lexists(given)
    return _URI_PARTS.sub("", given) if is_uri else given


def with_sidecars(path: str) -> list[str]:
    """A shapefile keeps its attributes, index and projection in files beside it."""
    if not path.endswith((".shp", ".SHP")):
        return [path]
    others = (path[:-4] + spelt for suffix in _SIDECARS for spelt in (suffix, suffix.upper()))
    return [path, *filter(os.path.lexists, others)]


def path_of(given: Any) -> str:
    if not isinstance(given, (str, os.PathLike)):  # Such as an open file, or the data itself.
        return ""
    try:
        return plain_path(os.fsdecode(given))
    except Exception:  # An object for a remote file may have no path to give.
        return ""


def tell_of_file(given: Any, mode: str) -> None:
    if not (path := path_of(given)):
        return
    if _is_folder(path) and mode not in ("a", "w"):
        sys.audit(READ_MATCHES, path, "**/*")
    elif ("*" in path or "?" in path or "[" in path) and mode == "r" and not os.path.lexists(path):
        folder = start_of(path)
        sys.audit(READ_MATCHES, folder, path[len(folder) :].lstrip("/"))
    else:
        sys.audit("open", path, mode, _FLAGS.get(mode.strip("bt"), os.O_RDWR))


def tell_with_sidecars(given: Any, mode: str) -> None:
    for path in with_sidecars(path_of(given)):
        tell_of_file(path, mode)
