"""Compiled copies of the library's modules, so that no job has to compile its frozen copy."""

import importlib.util
import marshal
from collections.abc import Mapping
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path

from firnline.code.freezing.library import SOURCE_ROOT

_CHECKED_BY_HASH = (0b11).to_bytes(4, "little")
"""From PEP 552: Python uses such a file only while the source beside it is unchanged."""


def bytecode_of(files: Mapping[str, bytes], library: str = "") -> dict[str, bytes]:
    """For those of `files` that lie in the package `firnline` below the folder `library`."""
    return {
        str(Path(name).parent / "__pycache__" / _cached_name(name)): compiled
        for name, content in files.items()
        if name.startswith(f"{library}firnline/")
        and (compiled := _compiled(SOURCE_ROOT / name.removeprefix(library), content))
    }


def _cached_name(name: str) -> str:
    return Path(importlib.util.cache_from_source(name)).name


@cache
def _compiled(live: Path, content: bytes) -> bytes | None:
    """It reuses what Python has cached. None if the live file no longer has this content."""
    try:
        code = SourceFileLoader(live.stem, str(live)).get_code(live.stem)
        if live.read_bytes() != content:
            return None
    except (OSError, SyntaxError):
        return None
    header = importlib.util.MAGIC_NUMBER + _CHECKED_BY_HASH + importlib.util.source_hash(content)
    return header + marshal.dumps(code)
