"""Variables as they are stored, and those of NetCDF files."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import netCDF4
import numpy as np

from firnline.core.errors import FirnlineError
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
    zero_fill: bool = False
    """Whether Zarr 2 gives it the fill value 0, which may or may not mean "no data"."""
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
        root = _netcdf_group(path, file, {})
        yield root._replace(below=lambda: dict(_netcdf_groups(path, file, {})))


def _netcdf_group(path: Path, group: Any, outer: dict[str, int]) -> Group:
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
            functools.partial(_read_netcdf, path, v),
            v.chunking,
            prefilled=True,
        )
    return Group(variables, group.__dict__)


def _netcdf_groups(path: Path, parent: Any, outer: dict[str, int]) -> Iterator[tuple[str, Group]]:
    sizes = outer | {name: len(dim) for name, dim in parent.dimensions.items()}
    for group in parent.groups.values():
        yield group.path.strip("/"), _netcdf_group(path, group, sizes)
        yield from _netcdf_groups(path, group, sizes)


def _read_netcdf(path: Path, variable: Any, index: Index) -> np.ndarray:
    try:
        if index and variable.dtype is not str:
            # What indexing ends in. Its way there costs five times as much as a small read.
            start, count = [s.start for s in index], [s.stop - s.start for s in index]
            return np.asarray(variable._get(start, count, [1] * len(index)))
        variable.set_auto_maskandscale(False)
        return np.asarray(variable[...])
    except RuntimeError as error:
        if "filter" not in str(error).lower():
            raise
        return _read_filtered(path, variable, index)


def _read_filtered(path: Path, variable: Any, index: Index) -> np.ndarray:
    """For compression that the NetCDF library lacks, such as LZ4 and bitshuffle."""
    import hdf5plugin  # noqa: F401 (It gives h5py the filters.)

    with h5py.File(path, locking=False) as file:
        group = file[variable.group().path]
        # NetCDF renames a variable that has a dimension's name and is not its coordinate.
        stored = group.get(f"_nc4_non_coord_{variable.name}", group[variable.name])
        settings = stored.id.get_create_plist()
        for number, _, _, name in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5py.h5z.filter_avail(number):
                raise FirnlineError(
                    f"{variable.name} is compressed with the HDF5 filter {number} "
                    f"({name.decode(errors='replace')}), for which there is no plugin here. Where "
                    "there is one, convert the file with `h5repack -f GZIP=4 IN OUT`."
                )
        written = stored[index]
        # Along an unlimited dimension, a variable may end before the others do.
        values = np.full([s.stop - s.start for s in index], stored.fillvalue, stored.dtype)
        values[tuple(map(slice, written.shape))] = written
        return values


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
