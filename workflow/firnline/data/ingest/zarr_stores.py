"""The variables of Zarr stores, as they are stored."""

import contextlib
import functools
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.anemoi import anemoi_group, is_anemoi
from firnline.data.ingest.variables import Group, Index, Variable


@contextlib.contextmanager
def open_zarr(path: Path) -> Iterator[Group]:
    import zarr

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        root = zarr.open_group(path, mode="r", use_consolidated=False)

    def below() -> dict[str, Group]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            members = root.members(None)
        names = sorted(name for name, member in members if isinstance(member, zarr.Group))
        return {name: _zarr_group(path / name) for name in names}

    if is_anemoi(root):
        yield anemoi_group(root, functools.partial(_absent_as, path / "data"))
    else:
        yield _zarr_group(path)._replace(below=below)


def _zarr_group(path: Path) -> Group:
    import xarray  # It knows how each version of Zarr holds dimensions and fill values.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Consolidated metadata is left stale by tools that append to a store.
        try:
            store = xarray.open_zarr(path, decode_cf=False, chunks=None, consolidated=False)
        except KeyError as error:
            if "dimension" not in str(error).lower():
                raise
            raise FirnlineError(
                "The arrays of this Zarr store do not name their dimensions. Give each the "
                "attribute _ARRAY_DIMENSIONS, or save them with xarray's `to_zarr`."
            ) from None

    def variable(name: str, v: Any) -> Variable:
        def read(index: Index) -> np.ndarray:
            return np.asarray(v[index].values)

        # xarray takes Zarr 2's `fill_value` to mean "no data", though by default it is 0.
        zero_fill = np.array_equal(v.attrs.get("_FillValue"), 0) and not _declares_fill(path / name)
        attrs = {key: said for key, said in v.attrs.items() if key != "_FillValue" or not zero_fill}
        facts = (name, v.dims, v.shape, v.dtype, attrs, read, lambda: v.encoding["chunks"])
        absent_as = functools.partial(_absent_as, path / name)
        return Variable(*facts, absent_as=absent_as, zero_fill=zero_fill)

    return Group({n: variable(n, v) for n, v in sorted(store.variables.items())}, store.attrs)


def _declares_fill(path: Path) -> bool:
    import zarr

    return "_FillValue" in zarr.open_array(path, mode="r").attrs


def _absent_as(path: Path) -> Any:
    import zarr

    array = zarr.open_array(path, mode="r")
    pieces = np.prod(-(-np.array(array.shape) // (array.shards or array.chunks)))
    names = (name for _, _, files in os.walk(path, followlinks=True) for name in files)
    return (array.fill_value or 0) if sum(name[-1].isdigit() for name in names) < pieces else None
