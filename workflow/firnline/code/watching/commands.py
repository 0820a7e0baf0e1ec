"""What a command line or a script names. A program that is not Python cannot be watched."""

from __future__ import annotations

import os
import re
from typing import Iterator

_SCRIPTS = (".sh", ".bash", ".R", ".r", ".jl", ".pl", ".m", ".lua")
_LARGEST_SCRIPT = 1 << 20
_LOOKUP = re.compile(r"(?:\$\{?(?!ENV\b)|\bgetenv\W+|\bENV\W+)([A-Za-z_]\w*)")
_EXPANSION = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^}]*))?\}|(\w+))")
_ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Za-z_]\w*)=["']?([^\s"']*)""")
_UNKNOWN = "\0"


def named_by(text: str, folder: str, seen: set[str]) -> Iterator[tuple[str, str]]:
    """Each "variable" that it takes from outside, and each "word", with those of its scripts.

    Relative names start at `folder`. Scripts that are in `seen` are not read again.
    """
    own: dict[str, str] = {}

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        return own.get(name) or os.environ.get(name) or found[2] or _UNKNOWN

    for line in re.split(r"\n|;|&&", re.sub(r"(?m)(^|\s)#.*", "", text)):
        for name in _LOOKUP.findall(line):
            if name not in own and (name.isupper() or name in os.environ):
                yield "variable", name
        expanded = _EXPANSION.sub(value, line)
        own.update(_ASSIGNMENT.findall(expanded))
        for word in re.findall(rf"[\w./+@~{_UNKNOWN}-]+", expanded):
            path = os.path.join(folder, os.path.expanduser(word)) if _UNKNOWN not in word else ""
            if path and path not in seen:
                seen.add(path)
                yield "word", os.path.expanduser(word)
                yield from named_by(_script(path), folder, seen)


def _script(path: str) -> str:
    """Its text, if it is a script in another language than Python."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SCRIPT:
            return ""
        if os.path.splitext(path)[1] and not path.endswith(_SCRIPTS):
            return ""
        with open(path, encoding="utf-8") as file:
            text = file.read()
    except (OSError, ValueError):
        return ""
    first_line = text.partition("\n")[0]
    is_shell = first_line.startswith("#") and "python" not in first_line
    return text if is_shell or path.endswith(_SCRIPTS) else ""
