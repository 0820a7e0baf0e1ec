"""The files that a query of DuckDB names, and passing the query on from its caller's place."""

from __future__ import annotations

import re
from contextlib import suppress
from typing import Any, Callable, Iterator, Mapping

from .places import calling_frame

_MAY_NAME_FILES = re.compile(r"(?i)(from|join|to)\s*['\"?$]|attach|read|_scan")
_TOKEN = re.compile(
    r"""(?s)--[^\n]*|/\*.*?\*/|((?:'[^']*')+|"[^"]*"|[?$]\w+|\w+(?:\s*\()?|[^\s(\[,])"""
)
_READER = re.compile(r"(read_\w+|\w+_scan|st_read)\s*\(")
_FILE_NAME = re.compile(r".*(\.[A-Za-z]\w*|/\*+)")


def files_in(query: str, parameters: Any) -> Iterator[tuple[str, str]]:
    """Each with the mode in which it is opened. Other quoted texts are only values."""
    if not _MAY_NAME_FILES.search(query):
        return
    before = word = ""
    count, is_copy = 0, False
    tokens = list(filter(None, _TOKEN.findall(query)))
    for token, following in zip(tokens, [*tokens[1:], ""]):
        count += token == "?"
        if token[0] not in "'\"?$":
            if token.lower() not in ("database", "if", "not", "exists"):  # These follow ATTACH.
                before, word = word, token.lower()
            is_copy = word == "copy" or (is_copy and word != ";")
            continue
        if following == "|":  # It is only the start of a name.
            continue
        for name in _values(token, count, parameters):
            if word == "attach":
                yield name, "r" if "read_only" in query.lower() else "a"
            elif _READER.fullmatch(word):
                yield name, "r"
            elif before not in ("distinct", "similar") and _FILE_NAME.fullmatch(name):
                if word in ("from", "join"):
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


def call_as_caller(_call: Callable[[], Any]) -> Any:
    """DuckDB looks for tables among the variables of the frame that calls it.

    `_call` must add no frame of its own. Since DuckDB can be told to search all frames, those in
    between have no names that a table might have.
    """
    _frame = calling_frame()
    return eval(_CALL, _frame.f_globals, _Locals(_frame, _call))


_CALL = compile("_firnline_call()", "<firnline>", "eval")


class _Locals(Mapping[str, Any]):
    """Fetched only on demand, since a frame holds on to what it has once shown."""

    def __init__(self, frame: Any, call: Callable[[], Any]) -> None:
        self._frame, self._call = frame, call

    def __getitem__(self, name: str) -> Any:
        return self._call if name == "_firnline_call" else self._frame.f_locals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._frame.f_locals))

    def __len__(self) -> int:
        return len(self._frame.f_locals)
