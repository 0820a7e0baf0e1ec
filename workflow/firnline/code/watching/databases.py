"""Audit events for the files of LMDB and DuckDB."""

from __future__ import annotations

import functools
import os
import re
from contextlib import suppress
from typing import Any, Callable, Iterator, Mapping

from .events import wrap
from .file_events import path_of, tell_of_file, tell_with_sidecars
from .places import calling_frame
from .queries import files_in


def install_in_lmdb(module: Any) -> None:
    wrap(module, "open", _opening_lmdb)
    wrap(module, "Environment", _opening_lmdb)


def _opening_lmdb(original: Any) -> Any:
    def open_store(*arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(("path", "map_size", "subdir", "readonly"), arguments), **keywords)
        with suppress(KeyError, TypeError):
            # Not the lock file, which every reader changes.
            path = os.fsdecode(given["path"]) + ("/data.mdb" if given.get("subdir", True) else "")
            tell_of_file(path, "r" if given.get("readonly") else "a")
        return original(*arguments, **keywords)

    return open_store


def install_in_duckdb(module: Any) -> None:
    def hear(name: str, tell: Callable[..., None]) -> None:
        def telling(_original: Any) -> Any:
            _tell_of, _first = tell, name.count(".")  # A method gets its object first.

            def call(*_arguments: Any, **_keywords: Any) -> Any:
                with suppress(TypeError):  # No path or text was given.
                    _tell_of(*_arguments[_first:], **_keywords)
                return _call_as_caller(functools.partial(_original, *_arguments, **_keywords))

            return call

        wrap(module, name, telling)

    hear("connect", _tell_of_database)
    for owner in ("", "DuckDBPyConnection."):
        for name in ("execute", "from_query", "query", "sql"):
            hear(owner + name, _tell_of_query)
        for name in ("from_csv_auto", "from_parquet", "read_csv", "read_json", "read_parquet"):
            hear(owner + name, functools.partial(_tell_of_tables, "r"))
    for name in ("to_csv", "to_parquet", "write_csv", "write_parquet"):
        hear(f"DuckDBPyRelation.{name}", functools.partial(_tell_of_tables, "w"))


def _tell_of_database(database: Any, read_only: Any = False, config: Any = None) -> None:
    is_table = str(database).endswith((".csv", ".json", ".parquet"))
    is_only_read = read_only or is_table or "read_only" in str(config).lower()
    _tell_of_tables("r" if is_only_read else "a", database)


def _tell_of_query(query: Any, parameters: Any = None, params: Any = None, **_: Any) -> None:
    for path, mode in files_in(query, params if parameters is None else parameters):
        _tell_of_tables(mode, path)


def _tell_of_tables(mode: str, *arguments: Any, **keywords: Any) -> None:
    names = ("file_glob", "file_globs", "file_name", "path_or_buffer")
    given = arguments[0] if arguments else next(filter(None, map(keywords.get, names)), None)
    for path in given if isinstance(given, (list, tuple)) else [given]:
        tell_with_sidecars(re.sub(r"\*\*$", "**/*", os.path.expanduser(path_of(path))), mode)


def _call_as_caller(_call: Callable[[], Any]) -> Any:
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
