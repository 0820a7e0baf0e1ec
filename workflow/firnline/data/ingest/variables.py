"""The variables of NetCDF files and Zarr stores, as they are stored."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import netCDF4
import numpy as np

from firnline.data.ingest.packing import Packing, read_packing

Index = tuple[slice, ...]
"""A slice with start and stop for each dimension."""


@dataclass(eq=False)
class Variable:
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    attrs: Mapping[str, Any]
    raw: Callable[[Index], np.ndarray]
    chunks: Callable[[], Any]
    """Gives a size for each dimension if the values are stored in chunks."""
    prefilled: bool = False
    absent_as: Callable[[], Any] = lambda: None
    """Gives the stored value that stands in for chunks without a file, if there are any."""
    numeric: bool = field(init=False)
    long_dims: tuple[str, ...] = field(init=False)
    """Without those of size 1, and without the one along the letters of a text."""

    def __post_init__(self) -> None:
        self.numeric = self.dtype.kind in "iufb"
        dims = self.dims[:-1] if self.dtype.char in "Sc" and self.dtype.itemsize == 1 else self.dims
        self.long_dims = tuple(d for d, size in zip(dims, self.shape, strict=False) if size != 1)

    def text(self, attribute: str) -> str:
        return str(self.attrs.get(attribute, "")).strip()

    @property
    def packing(self) -> Packing:
        return read_packing(self.name, self.attrs, self.dtype, self.prefilled)

    def size_of(self, dim: str) -> int:
        return self.shape[self.dims.index(dim)]

    def chunk_size(self, dim: str) -> int:
        sizes = self.chunks()
        return int(sizes[self.dims.index(dim)]) if isinstance(sizes, list | tuple) else 1

    def _whole(self) -> np.ndarray:
        return self.raw(tuple(slice(0, size) for size in self.shape))

    @functools.cached_property
    def values(self) -> np.ndarray:
        """Of a coordinate: float64 over `long_dims`. Its valid range is often stale, so ignored."""
        return self.packing._replace(valid=None).decode(self._whole(), np.float64).squeeze()

    def labels(self) -> list[str]:
        """Of a coordinate that names things, such as members."""
        if self.numeric:
            return [f"{value:.15g}" for value in self.values.ravel()]
        raw = np.atleast_1d(self._whole())
        texts = map(b"".join, raw.reshape(-1, raw.shape[-1])) if raw.dtype == "S1" else raw.flat
        return [
            (t.decode(errors="replace") if isinstance(t, bytes) else str(t)).strip() for t in texts
        ]


class Group(NamedTuple):
    variables: dict[str, Variable]
    attrs: Mapping[Any, Any]
    below: Callable[[], dict[str, "Group"]] = dict
    """Of the root: gives all other groups by their paths."""


@contextlib.contextmanager
def open_netcdf(path: Path, content: bytes | None) -> Iterator[Group]:
    # Always closed here: a handle left to the garbage collector can crash the next opening.
    with netCDF4.Dataset(os.fspath(path) if content is None else "memory", memory=content) as file:
        yield _netcdf_group(file, {})._replace(below=lambda: dict(_netcdf_groups(file, {})))


def _netcdf_group(group: Any, outer: dict[str, int]) -> Group:
    sizes = outer | {name: len(dim) for name, dim in group.dimensions.items()}
    variables = {}
    for name, v in group.variables.items():
        dims, stored = v.dimensions, v.datatype
        variables[name] = Variable(
            name,
            dims,
            tuple(sizes[dim] for dim in dims),
            stored if isinstance(stored, np.dtype) else np.dtype(object),
            v.__dict__,
            functools.partial(_read_netcdf, v),
            v.chunking,
            prefilled=True,
        )
    return Group(variables, group.__dict__)


def _netcdf_groups(parent: Any, outer: dict[str, int]) -> Iterator[tuple[str, Group]]:
    sizes = outer | {name: len(dim) for name, dim in parent.dimensions.items()}
    for group in parent.groups.values():
        yield group.path.strip("/"), _netcdf_group(group, sizes)
        yield from _netcdf_groups(group, sizes)


def _read_netcdf(variable: Any, index: Index) -> np.ndarray:
    if index and variable.dtype is not str:
        # What indexing ends in. Its way there costs five times as much as a small read.
        start, count = [s.start for s in index], [s.stop - s.start for s in index]
        return np.asarray(variable._get(start, count, [1] * len(index)))
    variable.set_auto_maskandscale(False)
    return np.asarray(variable[...])


@contextlib.contextmanager
def open_zarr(path: Path) -> Iterator[Group]:
    def below() -> dict[str, Group]:
        import zarr

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            members = zarr.open_group(path, mode="r", use_consolidated=False).members(None)
        names = sorted(name for name, member in members if isinstance(member, zarr.Group))
        return {name: _zarr_group(path / name) for name in names}

    yield _zarr_group(path)._replace(below=below)


def _zarr_group(path: Path) -> Group:
    import xarray  # It knows how each version of Zarr holds dimensions and fill values.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Consolidated metadata is left stale by tools that append to a store.
        store = xarray.open_zarr(path, decode_cf=False, chunks=None, consolidated=False)

    def variable(name: str, v: Any) -> Variable:
        def read(index: Index) -> np.ndarray:
            return np.asarray(v[index].values)

        facts = (name, v.dims, v.shape, v.dtype, v.attrs, read, lambda: v.encoding["chunks"])
        return Variable(*facts, absent_as=functools.partial(_absent_as, path / name))

    return Group({n: variable(n, v) for n, v in sorted(store.variables.items())}, store.attrs)


def _absent_as(path: Path) -> Any:
    import zarr

    array = zarr.open_array(path, mode="r")
    pieces = np.prod(-(-np.array(array.shape) // (array.shards or array.chunks)))
    names = (name for _, _, files in os.walk(path, followlinks=True) for name in files)
    return (array.fill_value or 0) if sum(name[-1].isdigit() for name in names) < pieces else None


class Hdf5Image:
    """A small NetCDF 4 file, read without the cost of NetCDF's look at all its metadata."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    @functools.cached_property
    def _file(self) -> Any:
        return h5py.h5f.open_file_image(self._content)

    def read(self, name: str, shape: tuple[int, ...]) -> np.ndarray | None:
        """None where NetCDF might see other values than HDF5, or has a filter that h5py lacks."""
        try:
            stored = h5py.h5d.open(self._file, name.encode())
            if len(shape) < 2 or stored.shape != shape:
                return None
            values = np.empty(shape, stored.dtype)
            stored.read(h5py.h5s.ALL, h5py.h5s.ALL, values)
        except (OSError, KeyError):
            return None
        return values
