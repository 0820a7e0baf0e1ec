"""The files that a query of DuckDB names."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, Iterator

_MAY_NAME_FILES = re.compile(r"(?i)(from|join|to)\s*['\"?$]|attach|read|_scan")
_TOKEN = re.compile(
    r"""(?s)--[^\n]*|/\*.*?\*/|((?:'[^']*')+|"[^"]*"|[?$]\w+|\w+(?:\s*\()?|[^\s(\[,])"""
)
_READER = re.compile(r"(read_\w+|\w+_scan|st_read)\s*\(")
_READ_ONLY = re.compile(r"(?i)[^;]*\bread_only\b(?! (false|0))")
_FILE_NAME = re.compile(r".*(\.[A-Za-z]\w*|/\*+)")


def files_in(query: str, parameters: Any) -> Iterator[tuple[str, str]]:
    """Each with the mode in which it is opened. Other quoted texts are only values."""
    if not _MAY_NAME_FILES.search(query):
        return
    before = word = ""
    count, is_copy = 0, False
    tokens = list(filter(None, _TOKEN.findall(query)))
    for index, token in enumerate(tokens, 1):
        count += token == "?"
        if token[0] not in "'\"?$":
            if token.lower() not in ("database", "if", "not", "exists"):  # These follow ATTACH.
                before, word = word, token.lower()
            is_copy = word.rstrip("( \t\n") == "copy" or (is_copy and word != ";")
            continue
        if tokens[index : index + 1] == ["|"]:  # It is only the start of a name.
            continue
        for name in _values(token, count, parameters):
            if word == "attach":
                yield name, "r" if _READ_ONLY.match(" ".join(tokens[index:])) else "a"
            elif _READER.fullmatch(word):
                yield name, "r"
            elif before not in ("distinct", "similar"):
                if word in ("from", "join") and _FILE_NAME.fullmatch(name):
                    yield name, "r"
                elif word == "to" and is_copy:
                    yield name, "w"


def _values(token: str, count: int, parameters: Any) -> list[str]:
    """Of a quoted text or a placeholder. `count` is that of the `?` so far."""
    if token[0] in "'\"":
        return [token[1:-1].replace("''", "'")]
    key = token[1:] or str(count)
    with suppress(LookupError, TypeError, ValueError):
        value = parameters[key if isinstance(parameters, dict) else int(key) - 1]
        values = value if isinstance(value, (list, tuple)) else [value]
        return [each for each in values if isinstance(each, str)]
    return []
