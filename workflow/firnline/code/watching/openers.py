"""Audit events for the files that libraries open in compiled code, where Python raises none."""

from __future__ import annotations

import functools
import os
import threading
from types import SimpleNamespace
from typing import Any, Callable

from .databases import install_in_duckdb, install_in_lmdb
from .events import wrap
from .file_events import tell_of_file, tell_with_sidecars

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
_OF_SHAPEFILES = ("fiona", "pyogrio.raw")


MODULES = ("duckdb", "lmdb", "netCDF4", *_OPENERS)


def install(module: Any) -> None:
    """Into one of `MODULES`, once it is loaded."""
    if module.__name__ == "netCDF4":
        _install_in_netcdf(module)
    elif module.__name__ == "duckdb":
        install_in_duckdb(module)
    elif module.__name__ == "lmdb":
        install_in_lmdb(module)
    tell = tell_with_sidecars if module.__name__ in _OF_SHAPEFILES else tell_of_file
    for name, (position, mode) in _OPENERS.get(module.__name__, {}).items():
        wrap(module, name, functools.partial(_opening, tell, position, mode))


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
                tell_of_file(path, "r")
            return original(path, *more)

        return name

    def creating(original: Any) -> Any:
        def create(*arguments: Any, **keywords: Any) -> Any:
            tell_of_file(vars(last).pop("path", None), "w")
            return original(*arguments, **keywords)

        return create

    wrap(module, "_netCDF4._tostr", naming)
    wrap(module, "_netCDF4._set_default_format", creating)
    if compiled := getattr(module, "_netCDF4", None):
        compiled.os = SimpleNamespace(**vars(os))
        compiled.os.path = SimpleNamespace(**vars(os.path))
        compiled.os.path.exists = _opening(tell_of_file, 0, "a", os.path.exists)
