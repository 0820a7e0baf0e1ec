"""Audit events for the files that libraries open in compiled code, where Python raises none."""

from __future__ import annotations

import functools
import os
import re
import sys
import threading
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, Callable

from .events import READ_MATCHES, READING, wrap
from .patterns import start_of
from .queries import call_as_caller, files_in

_NEXT_ARGUMENT = "next"

# For each function: where the path stands among its arguments, and how it is opened.
_OPENERS = {
    "cv2": {"imread": (0, "r")},
    # `load_dataset` opens no file that it has cached, but it always asks for their times.
    "datasets.data_files": {"_get_origin_metadata": (0, "r")},
    "fiona": {"open": (0, _NEXT_ARGUMENT)},
    "h5py": {"File.__init__": (1, _NEXT_ARGUMENT)},
    "keras.src.utils.dataset_utils": {"index_directory": (0, "r")},
    "lightgbm": {"Dataset.__init__": (1, "r")},
    "polars": {
        f"{verb}_{kind}": (0, "r")
        for verb in ("read", "scan")
        for kind in ("csv", "ipc", "json", "ndjson", "parquet")
    },
    "pyarrow": {"memory_map": (0, _NEXT_ARGUMENT)},
    "pyarrow.csv": {"read_csv": (0, "r"), "open_csv": (0, "r")},
    "pyarrow.dataset": {"dataset": (0, "r")},
    "pyarrow.feather": {"read_table": (0, "r")},
    "pyarrow.ipc": {"open_file": (0, "r"), "open_stream": (0, "r")},
    "pyarrow.json": {"read_json": (0, "r")},
    "pyarrow.parquet": {"ParquetDataset.__init__": (1, "r"), "ParquetFile.__init__": (1, "r")},
    "pygrib": {"open": (0, "r")},
    "pyhdf.SD": {"SD.__init__": (1, _NEXT_ARGUMENT)},
    "pyogrio.raw": {
        "read": (0, "r"),
        "open_arrow": (0, "r"),
        "write": (0, "a"),
        "write_arrow": (1, "a"),
    },
    "rasterio": {"open": (0, _NEXT_ARGUMENT)},
    "ray.data": {f"read_{kind}": (0, "r") for kind in ("csv", "json", "numpy", "parquet")},
    "safetensors": {"safe_open": (0, "r"), "serialize_file": (1, "w")},
    "scipy.io": {"mmread": (0, "r")},
    "sentencepiece": {"SentencePieceProcessor.LoadFromFile": (1, "r")},
    "soundfile": {"SoundFile.__init__": (1, _NEXT_ARGUMENT)},
    "tables": {"File.__init__": (1, _NEXT_ARGUMENT)},
    "tensorflow": {
        "data.Dataset.list_files": (0, "r"),
        "data.TFRecordDataset.__init__": (1, "r"),
        "data.TextLineDataset.__init__": (1, "r"),
        "data.experimental.CsvDataset.__init__": (1, "r"),
        "io.gfile.GFile.__init__": (1, _NEXT_ARGUMENT),
        "io.read_file": (0, "r"),
    },
    "tokenizers": {"Tokenizer.from_file": (0, "r")},
    "torch": {"save": (1, "w"), "jit.load": (0, "r")},
    "torchvision.io.image": {"read_file": (0, "r")},
    "xarray": {"Dataset.to_netcdf": (1, "w")},
    "xgboost": {
        "DMatrix.__init__": (1, "r"),
        "Booster.load_model": (1, "r"),
        "Booster.save_model": (1, "w"),
    },
}
# Some functions take both a path and a `name` for something else, so that comes last.
_PATH_KEYWORDS = ["data", "f", "file", "file_pattern", "filename", "filenames", "fname", "fp"]
_PATH_KEYWORDS += ["input_file", "path", "path_or_paths", "paths", "source", "name"]
_FLAGS = {"r": READING, "1": READING, "w": os.O_WRONLY | os.O_TRUNC}  # pyhdf's SDC.READ is 1.
_URI_PARTS = re.compile(r"^file:(//)?|\?\w+=[^/]*$")
_OF_SHAPEFILES = ("fiona", "pyogrio.raw")
_SIDECARS = (".cpg", ".dbf", ".prj", ".shx")

_is_folder = os.path.isdir  # Before it is wrapped.

MODULES = ("duckdb", "lmdb", "netCDF4", *_OPENERS)


def install(module: Any) -> None:
    """Into one of `MODULES`, once it is loaded."""
    if module.__name__ == "netCDF4":
        _install_in_netcdf(module)
    elif module.__name__ == "duckdb":
        _install_in_duckdb(module)
    elif module.__name__ == "lmdb":
        wrap(module, "open", _opening_lmdb)
        wrap(module, "Environment", _opening_lmdb)
    tell = _tell_with_sidecars if module.__name__ in _OF_SHAPEFILES else _tell
    for name, (position, mode) in _OPENERS.get(module.__name__, {}).items():
        wrap(module, name, functools.partial(_opening, tell, position, mode))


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


def _opening(tell: Callable[[Any, str], None], position: int, mode: str, original: Any) -> Any:
    def open_file(*arguments: Any, **keywords: Any) -> Any:
        given = list(arguments[position:])
        if not given:
            given = [keywords[name] for name in _PATH_KEYWORDS if name in keywords][:1] or [None]
        its_mode = mode
        if mode == _NEXT_ARGUMENT:
            its_mode = str(keywords.get("mode") or (given[1] if len(given) > 1 else "r"))
        for path in given[0] if isinstance(given[0], (list, tuple)) else given[:1]:
            tell(path, its_mode)
        return original(*arguments, **keywords)

    return open_file


def _path_of(given: Any) -> str:
    if not isinstance(given, (str, os.PathLike)):  # Such as an open file, or the data itself.
        return ""
    try:
        return plain_path(os.fsdecode(given))
    except Exception:  # An object for a remote file may have no path to give.
        return ""


def _tell(given: Any, mode: str) -> None:
    if not (path := _path_of(given)):
        return
    if _is_folder(path) and mode not in ("a", "w"):
        sys.audit(READ_MATCHES, path, "**/*")
    elif ("*" in path or "?" in path or "[" in path) and mode == "r" and not os.path.lexists(path):
        folder = start_of(path)
        sys.audit(READ_MATCHES, folder, path[len(folder) :].lstrip("/"))
    else:
        sys.audit("open", path, mode, _FLAGS.get(mode.strip("bt"), os.O_RDWR))


def _tell_with_sidecars(given: Any, mode: str) -> None:
    for path in with_sidecars(_path_of(given)):
        _tell(path, mode)


def _opening_lmdb(original: Any) -> Any:
    def open_store(*arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(("path", "map_size", "subdir", "readonly"), arguments), **keywords)
        with suppress(KeyError, TypeError):
            # Not the lock file, which every reader changes.
            path = os.fsdecode(given["path"]) + ("/data.mdb" if given.get("subdir", True) else "")
            _tell(path, "r" if given.get("readonly") else "a")
        return original(*arguments, **keywords)

    return open_store


def _install_in_duckdb(module: Any) -> None:
    def hear(name: str, tell: Callable[..., None]) -> None:
        def telling(_original: Any) -> Any:
            _tell_of, _first = tell, name.count(".")  # A method gets its object first.

            def call(*_arguments: Any, **_keywords: Any) -> Any:
                with suppress(TypeError):  # No path or text was given.
                    _tell_of(*_arguments[_first:], **_keywords)
                return call_as_caller(functools.partial(_original, *_arguments, **_keywords))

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
        _tell_with_sidecars(re.sub(r"\*\*$", "**/*", os.path.expanduser(_path_of(path))), mode)


def _install_in_netcdf(module: Any) -> None:
    """`Dataset` is compiled and cannot be wrapped, but what it calls shows its path and mode.

    It passes each path through `_tostr`. Only to append does it then ask whether the file exists,
    and only to create the file does it set the format.
    """
    last = threading.local()

    def naming(original: Any) -> Any:
        def name(path: Any, *more: Any) -> Any:
            last.path = path
            # To print a dataset, it passes the names of variables too.
            if not isinstance(path, str) or "/" in path or "." in path or os.path.lexists(path):
                _tell(path, "r")
            return original(path, *more)

        return name

    def creating(original: Any) -> Any:
        def create(*arguments: Any, **keywords: Any) -> Any:
            _tell(vars(last).pop("path", None), "w")
            return original(*arguments, **keywords)

        return create

    wrap(module, "_netCDF4._tostr", naming)
    wrap(module, "_netCDF4._set_default_format", creating)
    if compiled := getattr(module, "_netCDF4", None):
        compiled.os = SimpleNamespace(**vars(os))
        compiled.os.path = SimpleNamespace(**vars(os.path))
        compiled.os.path.exists = _opening(_tell, 0, "a", os.path.exists)
