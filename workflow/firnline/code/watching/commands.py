"""What a command line or a script names, since only Python can be watched from inside."""

from __future__ import annotations

import os
import re
from typing import Callable, Iterator

_SCRIPTS = (".sh", ".bash", ".R", ".r", ".jl", ".pl", ".m", ".lua")
_LARGEST_SCRIPT = 1 << 20
_LOOKUP = re.compile(r"(?:\$\{?(?!ENV\b)|\b(?:getenv|ENV|environ(?:\.get)?)\W+)([A-Za-z_]\w*)")
_UNWATCHED_PYTHON = re.compile(r"python[\d.]*\s+(-\w+\s+)*-[A-Zbqsu]*[EIS]|\benv\s+-i\b")
_REDIRECTION = re.compile(r"""(?<![>=-])>\s*["']?(/[\w./+@-]+)(?=["'\s]|$)""")
_APPENDING = re.compile(r"""(?:>>|\btee\s+(?:-a|--append)\s)\s*["']?(/[\w./+@-]+)""")
_EXPANSION = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^}]*))?\}|(\w+))")
_ASSIGNMENT = re.compile(r"""(?<![\w$-])([A-Za-z_]\w*)=["']?([^\s"']*)""")
_UNKNOWN = "\0"


def named_by(text: str, folder: str, is_new: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Each "variable" that it takes from outside, "output", "log" and "word".

    Those of its scripts count too. Relative names start at `folder`. Words whose paths are not
    new are passed over.
    """
    scripts = (*_SCRIPTS, ".py") if _UNWATCHED_PYTHON.search(text) else _SCRIPTS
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
        yield from (("output", path) for path in _REDIRECTION.findall(expanded))
        yield from (("log", path) for path in _APPENDING.findall(expanded))
        for word in map(os.path.expanduser, re.findall(rf"[\w./+@~{_UNKNOWN}-]+", expanded)):
            if _UNKNOWN not in word and is_new(path := os.path.join(folder, word)):
                yield "word", word
                yield from named_by(_script(path, scripts), folder, is_new)


def _script(path: str, suffixes: tuple[str, ...]) -> str:
    """Its text, if it has one of these suffixes or is a shell script."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_SCRIPT:
            return ""
        if os.path.splitext(path)[1] and not path.endswith(suffixes):
            return ""
        with open(path, encoding="utf-8") as file:
            text = file.read()
    except (OSError, ValueError):
        return ""
    first_line = text.partition("\n")[0]
    is_shell = first_line.startswith("#") and "python" not in first_line
    return text if is_shell or path.endswith(suffixes) else ""
