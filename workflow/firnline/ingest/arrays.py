"""The reader of NetCDF files and Zarr stores."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from firnline.errors import FirnlineError
from firnline.ingest.axes import Axes, AxisFinder
from firnline.ingest.grids import Selection
from firnline.ingest.packing import Packing
from firnline.ingest.series import Contents, Series, Sought, choose_levels
from firnline.ingest.variables import Group, Hdf5Image, Index, Variable

_READ_CELLS = 2**22


class Address(NamedTuple):
    variable: str
    shape: tuple[int, ...]
    packing: Packing
    roles: tuple[int | str, ...]
    """For each dimension, a fixed place or its meaning: time, y, x or version."""
    versions: tuple[int, ...]
    chunk_steps: int


class ArrayReader(contextlib.ExitStack):
    """`hdf5` is the content of a small NetCDF 4 file, whose values can be read without `opener`."""

    def __init__(
        self,
        opener: Callable[[], contextlib.AbstractContextManager[Group]],
        hdf5: bytes | None = None,
    ) -> None:
        super().__init__()
        self._opener, self._hdf5 = opener, Hdf5Image(hdf5) if hdf5 else None
        self._latest: dict[str, np.ndarray | None] = {}
        self.clipped = False

    @functools.cached_property
    def _group(self) -> Group:
        return self.enter_context(self._opener())

    def _raw(self, address: Address, index: Index) -> np.ndarray:
        name = address.variable
        if self._hdf5 and name not in self._latest and math.prod(address.shape) <= _READ_CELLS:
            self._latest = {name: self._hdf5.read(name, address.shape)}
        whole = self._latest.get(name)
        return self._group.variables[name].raw(index) if whole is None else whole[index]

    def scan(self, wanted: Sought) -> Contents:
        variables, attrs = self._group
        marked = str(attrs.get("synthetic", "false")).lower() not in ("false", "no", "0")
        fields = [name for name, v in variables.items() if v.dims not in ((), (name,))]
        contents = Contents(variables=fields, synthetic=marked)
        known: dict[Hashable, Axes] = {}
        for static, names in ((False, wanted.variables), (True, wanted.static)):
            for data in (variables[name] for name in names if name in variables):
                try:
                    if not data.numeric:
                        raise FirnlineError(f"{data.name} holds no numbers. Leave it out.")
                    if 0 in data.shape:
                        contents.warnings.append(f"{data.name} has no steps.")
                        continue
                    contents.warnings += _lost_chunks(data)
                    key = (data.dims, data.text("coordinates"), static)
                    if key not in known:
                        known[key] = AxisFinder(data, variables, wanted.config).find(static)
                        contents.warnings += known[key].warnings
                    if known[key].levels:
                        contents.levels[data.name] = known[key].levels or []
                    contents.series += _series(data, known[key], wanted, static)
                except FirnlineError as error:
                    contents.problems.append(str(error))
        return contents

    def read(self, address: Any, steps: np.ndarray, selection: Selection) -> np.ndarray:
        y, x = selection.box
        reach = max(address.chunk_steps, _READ_CELLS // ((y.stop - y.start) * (x.stop - x.start)))
        first, last = int(steps.min()), int(steps.max())
        if last - first < reach:
            values = self._block(address, slice(first, last + 1), selection)
            return values if (np.diff(steps) == 1).all() else values[steps - first]
        # In pieces, so that memory does not follow the size of the file.
        piece = (steps - first) // reach
        parts = [self.read(address, steps[piece == n], selection) for n in np.unique(piece)]
        return np.concatenate(parts)[np.argsort(np.argsort(piece, kind="stable"))]

    def _block(self, address: Address, steps: slice, chosen: Selection) -> Any:
        y, x = chosen.box
        spans = {"version": slice(0, len(address.versions)), "time": steps, "y": y, "x": x}
        index = tuple(spans[i] if isinstance(i, str) else slice(i, i + 1) for i in address.roles)
        have = [address.roles.index(role) for role in spans if role in address.roles]
        order = have + [axis for axis in range(len(index)) if axis not in have]
        shape = [s.stop - s.start if role in address.roles else 1 for role, s in spans.items()]
        unpacked, clipped = address.packing.unpack(self._raw(address, index))
        self.clipped |= clipped
        versions = unpacked.transpose(order).reshape(shape)
        values = versions[address.versions[0] if address.versions else 0]
        for later in address.versions[1:]:  # Preliminary data counts only where final is absent.
            values = np.where(np.isnan(values), versions[later], values)
        return chosen.take(values)

    def precision(self, address: Any) -> float:
        return float(address.packing.precision)


def _lost_chunks(data: Variable) -> list[str]:
    """Zarr cannot tell a chunk that a copy lost from one that was left out as all fill."""
    fill = data.absent_as()
    if fill is None or np.isnan(value := data.packing.decode(np.array([fill], data.dtype))[0]):
        return []
    return [
        f"Some chunks of {data.name} have no file, and read as {value:g} throughout. If that is "
        "not their value, the store is incomplete: copy it again."
    ]


def _series(data: Variable, axes: Axes, wanted: Sought, static: bool) -> Iterator[Series]:
    levels: list[tuple[int, float | None, str]] = [(0, None, "")]
    if axes.levels and not static:
        levels = choose_levels(data.name, axes.levels, axes.level_kind, wanted.config)
    elif axes.level_dim:
        raise FirnlineError(f"The static field {data.name} has several levels. Cut it to one.")
    sizes, packing = dict(zip(data.dims, data.shape, strict=True)), data.packing
    outer, running = axes.time_dims[:-1], axes.time_dims[-1] if axes.time_dims else None
    places = [range(sizes[dim]) for dim in outer]
    chunk_steps = data.chunk_size(running) if running else 1
    roles: dict[str | None, int | str]
    roles = {running: "time", axes.y_dim: "y", axes.x_dim: "x", axes.version_dim: "version"}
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
            address=Address(data.name, data.shape, packing, index, axes.versions, chunk_steps),
            among_members=axes.member_dim is not None,
            copies=sizes[running] if static and running else 1,
        )
