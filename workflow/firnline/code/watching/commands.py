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
_WORD = rf"[\w./+@~*{_UNKNOWN}-]+"
_COPYING = re.compile(r"\b(?:cp|rsync)(\s.*?)(?=\d?>|[|&)]|$)")
# What is copied comes before a further path. The target comes last, or after -t.
_COPIED = re.compile(rf"(?<!\s-t)\s+({_WORD})(?=\s+[^\s-])")
_READS_NOTHING = re.compile(r"\s*(chmod|du|echo|ls|mv|rm)\s")


def named_by(text: str, folder: str, is_new: Callable[[str], bool]) -> Iterator[tuple[str, str]]:
    """Each "variable" that it takes from outside, "output", "log", "pattern" and "word".

    Those of its scripts count too. Relative names start at `folder`. Words whose paths are not
    new are passed over.
    """
    scripts = (*_SCRIPTS, ".py") if _UNWATCHED_PYTHON.search(text) else _SCRIPTS
    own: dict[str, str] = {}

    def value(found: re.Match[str]) -> str:
        name = found[1] or found[3]
        return own.get(name) or os.environ.get(name) or found[2] or _UNKNOWN

    for line in re.split(r"\n|;|&&", re.sub(r"(?m)(^|\s)#.*|\\\n", "", text)):
        for name in _LOOKUP.findall(line):
            if name not in own and (name.isupper() or name in os.environ):
                yield "variable", name
        expanded = _EXPANSION.sub(value, line)
        own.update(_ASSIGNMENT.findall(expanded))
        yield from (("output", path) for path in _REDIRECTION.findall(expanded))
        yield from (("log", path) for path in _APPENDING.findall(expanded))
        words = re.findall(_WORD, expanded)
        for arguments in _COPYING.findall(re.sub("[\"']", "", expanded)):
            words += [f"{source.rstrip('/')}/**/*" for source in _COPIED.findall(arguments)]
        for word in (os.path.expanduser(word) for word in words if _UNKNOWN not in word):
            if "*" in word:
                if not _READS_NOTHING.match(line):
                    yield "pattern", word
            elif is_new(path := os.path.join(folder, word)):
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
