"""The reader of NetCDF files and Zarr stores."""

import contextlib
import functools
import itertools
import os
import warnings
from collections.abc import Hashable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import netCDF4
import numpy as np

from firnline.errors import FirnlineError
from firnline.ingest.axes import Axes, AxisFinder
from firnline.ingest.grids import Selection
from firnline.ingest.series import Contents, Series, Wanted, choose_levels
from firnline.ingest.variables import Variable

_READ_CELLS = 2**22


class Address(NamedTuple):
    variable: str
    index: tuple[int | str, ...]
    """For each dimension, a fixed place or its meaning: time, y, x or version."""
    versions: tuple[int, ...]


@contextlib.contextmanager
def open_netcdf(path: Path, content: bytes | None) -> Iterator["ArrayReader"]:
    # Always closed here: a handle left to the garbage collector can crash the next opening.
    with netCDF4.Dataset(os.fspath(path) if content is None else "memory", memory=content) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        sizes = {name: len(dim) for name, dim in file.dimensions.items()}
        variables = {}
        for name, v in file.variables.items():
            dims = v.dimensions
            numeric = isinstance(v.datatype, np.dtype) and v.datatype.kind in "iuf"
            shape = tuple(sizes[dim] for dim in dims)
            raw = functools.partial(_read_netcdf, v)
            variables[name] = Variable(name, dims, shape, v.__dict__, raw, numeric, prefilled=True)
        yield ArrayReader(variables, file.__dict__)


def _read_netcdf(variable: Any, index: tuple[slice, ...]) -> np.ndarray:
    return np.asarray(variable[index or ...])


@contextlib.contextmanager
def open_zarr(path: Path) -> Iterator["ArrayReader"]:
    import xarray  # It knows how each version of Zarr holds dimensions and fill values.

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # Consolidated metadata is left stale by tools that append to a store.
        store = xarray.open_zarr(path, decode_cf=False, chunks=None, consolidated=False)

    def read(variable: Any, index: tuple[slice, ...]) -> np.ndarray:
        return np.asarray(variable[index].values)

    with store:
        variables = {
            str(name): Variable(
                str(name),
                v.dims,
                v.shape,
                v.attrs,
                functools.partial(read, v),
                v.dtype.kind in "iufb",
            )
            for name, v in sorted(store.variables.items())
        }
        yield ArrayReader(variables, store.attrs)


class ArrayReader:
    def __init__(self, variables: Mapping[str, Variable], attrs: Mapping[Any, Any]) -> None:
        self._variables, self._attrs = variables, attrs

    def scan(self, wanted: Wanted) -> Contents:
        marked = str(self._attrs.get("synthetic", "false")).lower() not in ("false", "no", "0")
        fields = [name for name, v in self._variables.items() if v.dims not in ((), (name,))]
        contents = Contents(variables=fields, synthetic=marked)
        known: dict[Hashable, Axes] = {}
        for static, names in ((False, wanted.variables), (True, wanted.static)):
            for data in (self._variables[name] for name in names if name in self._variables):
                try:
                    if not data.numeric:
                        raise FirnlineError(f"{data.name} holds no numbers. Leave it out.")
                    if 0 in data.shape:
                        contents.warnings.append(f"{data.name} has no steps.")
                        continue
                    key = (data.dims, data.text("coordinates"), static)
                    if key not in known:
                        known[key] = AxisFinder(data, self._variables, wanted.config).find(static)
                        contents.warnings += known[key].warnings
                    if known[key].levels:
                        contents.levels[data.name] = known[key].levels or []
                    contents.series += _series(data, known[key], wanted, static)
                except FirnlineError as error:
                    contents.problems.append(str(error))
        return contents

    def read(self, address: Any, steps: np.ndarray, selection: Selection) -> np.ndarray:
        variable = self._variables[address.variable]
        y, x = selection.box
        reach = max(1, _READ_CELLS // ((y.stop - y.start) * (x.stop - x.start)))
        first, last = int(steps.min()), int(steps.max())
        if last - first < reach:
            values = self._block(variable, address, slice(first, last + 1), selection)
            return values[steps - first]
        # In pieces, so that memory does not follow the size of the file.
        piece = (steps - first) // reach
        parts = [self.read(address, steps[piece == n], selection) for n in np.unique(piece)]
        return np.concatenate(parts)[np.argsort(np.argsort(piece, kind="stable"))]

    def _block(self, variable: Variable, address: Any, steps: slice, chosen: Selection) -> Any:
        y, x = chosen.box
        spans = {"version": slice(0, len(address.versions)), "time": steps, "y": y, "x": x}
        index = tuple(spans[i] if isinstance(i, str) else slice(i, i + 1) for i in address.index)
        have = [address.index.index(role) for role in spans if role in address.index]
        order = have + [axis for axis in range(len(index)) if axis not in have]
        shape = [s.stop - s.start if role in address.index else 1 for role, s in spans.items()]
        versions = variable.decode(variable.raw(index)).transpose(order).reshape(shape)
        values = versions[address.versions[0] if address.versions else 0]
        for later in address.versions[1:]:  # Preliminary data counts only where final is absent.
            values = np.where(np.isnan(values), versions[later], values)
        return chosen.take(values)

    def precision(self, address: Any) -> float:
        return self._variables[address.variable].step / 2


def _series(data: Variable, axes: Axes, wanted: Wanted, static: bool) -> Iterator[Series]:
    levels: list[tuple[int, float | None, str]] = [(0, None, "")]
    if axes.levels and not static:
        levels = choose_levels(data.name, axes.levels, axes.level_kind, wanted.config)
    elif axes.level_dim:
        raise FirnlineError(f"The static field {data.name} has several levels. Cut it to one.")
    sizes = dict(zip(data.dims, data.shape, strict=True))
    # A static field that has a time axis must be the same at its start and its end.
    outer = axes.time_dims if static else axes.time_dims[:-1]
    places = [{0, sizes[dim] - 1} if static else range(sizes[dim]) for dim in outer]
    roles: dict[str | None, int | str] = {axes.y_dim: "y", axes.x_dim: "x"}
    roles[axes.version_dim] = "version"
    roles.update(dict.fromkeys(axes.time_dims[-1:], "time"))
    for (place, member), (level_place, level, vertical), start in itertools.product(
        enumerate(axes.members or [None]), levels, itertools.product(*places)
    ):
        fixed = {axes.member_dim: place, axes.level_dim: level_place}
        meaning = roles | fixed | dict(zip(outer, start, strict=True))
        index = tuple(meaning.get(dim, 0) for dim in data.dims)
        yield Series(
            variable=data.name,
            level=level,
            vertical=vertical,
            member=member,
            times=None if axes.times is None else np.atleast_1d(axes.times[start]),
            calendar=axes.calendar,
            units=data.text("units"),
            grid=axes.grid,
            address=Address(data.name, index, axes.versions),
            among_members=axes.member_dim is not None,
        )
