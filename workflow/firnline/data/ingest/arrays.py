"""The reader of NetCDF files and Zarr stores."""

import contextlib
import functools
import itertools
import math
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np

from firnline.core.checks.check import Check
from firnline.core.checks.datasets import LOST_CHUNKS, UNCLEAR_DATES, VALID_RANGE
from firnline.core.errors import FirnlineError
from firnline.data.ingest.axes import Axes, AxisFinder
from firnline.data.ingest.chunks import ZlibChunks, keep_freed_memory
from firnline.data.ingest.conventions import packing_of
from firnline.data.ingest.dating import Dater, time_method
from firnline.data.ingest.grids import Selection
from firnline.data.ingest.groups import Groups
from firnline.data.ingest.lost_chunks import value_of_lost_chunks
from firnline.data.ingest.measures import areas_in
from firnline.data.ingest.packing import Packing
from firnline.data.ingest.positions import grids_in, placed_by_attributes
from firnline.data.ingest.ragged import ragged_index, read_ragged
from firnline.data.ingest.readings import Readings
from firnline.data.ingest.series import (
    Contents,
    Series,
    Sought,
    choose_levels,
    is_named_as_sum,
    method_of,
)
from firnline.data.ingest.settings import STATION, DatasetConfig
from firnline.data.ingest.timing import NONE, Dates
from firnline.data.ingest.topology import kind_of_points
from firnline.data.ingest.variables import Group, Hdf5Image, Index, Variable

_SUM_WORDS = re.compile(r"accum|cumulative|total.precip|(precipitation|fall)_amount|^integral_")
_READ_CELLS = 2**22


class Address(NamedTuple):
    variable: str
    """With the path of its group."""
    shape: tuple[int, ...]
    packing: Packing
    roles: tuple[int | str, ...]
    """For each dimension, a fixed place or its meaning: time, y, x, version, or a cell's
    number among those of tiles."""
    versions: tuple[int, ...]
    chunk_steps: int
    overflow: tuple[str, float] | None = None
    """WRF's count of how often a total was emptied, and by how much."""


class ArrayReader(contextlib.ExitStack):
    """`hdf5` is the content of a small NetCDF 4 file, whose values can be read without `opener`.

    `large` is the path of any other NetCDF 4 file.
    """

    def __init__(
        self,
        opener: Callable[[], contextlib.AbstractContextManager[Group]],
        hdf5: bytes | None = None,
        large: Path | None = None,
    ) -> None:
        super().__init__()
        self._opener, self._hdf5 = opener, Hdf5Image(hdf5) if hdf5 else None
        self._latest: dict[str, np.ndarray | None] = {}
        self._large = large
        self._chunks: dict[str, ZlibChunks | None] = {}
        self.clipped = False
        if large:
            keep_freed_memory()

    @functools.cached_property
    def _groups(self) -> Groups:
        return Groups(self.enter_context(self._opener()))

    @functools.cached_property
    def _file(self) -> h5py.File:
        return self.enter_context(h5py.File(self._large, locking=False))

    def _raw(self, address: Address, index: Index) -> np.ndarray:
        """An array of the caller's own."""
        name = address.variable
        if self._hdf5 and name not in self._latest and math.prod(address.shape) <= _READ_CELLS:
            self._latest = {name: self._hdf5.read(name, address.shape)}
        if (whole := self._latest.get(name)) is not None:
            return whole[index].copy()
        if self._large and name not in self._chunks:
            self._chunks = {name: ZlibChunks.of(self._file, name, address.shape)}
        if (chunks := self._chunks.get(name)) and (values := chunks.read(index)) is not None:
            return values
        return np.require(self._groups.variable(name).raw(index), requirements="W")

    def forget_chunks(self) -> None:
        """Make room for the chunks of later steps."""
        for chunks in filter(None, self._chunks.values()):
            chunks.forget()

    def scan(self, wanted: Sought) -> Contents:
        groups, config = self._groups, wanted.config
        marked = str(groups.root.attrs.get("synthetic", "false")).lower()
        contents = Contents(synthetic=marked not in ("false", "no", "0"))
        known: dict[Hashable, tuple[Dates | None, tuple[str, ...], Axes]] = {}
        for static, names in ((False, wanted.variables), (True, wanted.static)):
            for name in names:
                try:
                    if (path := groups.holding(name, config.group)) is None:
                        continue
                    scope = groups.scope(path)
                    data = scope.variables[name]
                    if not data.numeric:
                        raise FirnlineError(f"{data.name} holds no numbers. Leave it out.")
                    if 0 in data.shape:
                        contents.warnings.append(f"{data.name} has no steps.")
                        continue
                    contents.doubts += _lost_chunks(data)
                    if not static and (index := ragged_index(data, scope.variables)):
                        contents.readings += _ragged(data, index, scope, wanted, contents)
                        continue
                    texts = map(data.text, ("coordinates", "GRIB_dataType", "GRIB_stepType"))
                    key = (
                        path,
                        data.dims,
                        *texts,
                        time_method(data),
                        wanted.is_total(name),
                        static,
                    )
                    if key not in known:
                        known[key] = _find(data, scope, wanted, static, contents)
                    if levels := known[key][2].levels:
                        contents.levels[data.name] = levels
                    contents.series += _series(data, scope, path, *known[key], wanted)
                except FirnlineError as error:
                    contents.problems.append(str(error))
        contents.variables = groups.names()
        contents.axes = {axis: groups.has(name) for axis, name in config.axes if name}
        if wanted.positions:
            contents.positions += grids_in(groups.scope(config.group or "").variables, config)
        return contents

    def areas(self, config: DatasetConfig, lat: np.ndarray, lon: np.ndarray) -> np.ndarray | None:
        """Those of the cells at these positions, if the file gives them."""
        for areas in areas_in(self._groups.scope(config.group or "").variables, config):
            if (areas.values > 0).any() and (found := areas.at(lat, lon)) is not None:
                return found
        return None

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
        index = tuple(
            slice(i, i + 1) if isinstance(i, int) else spans.get(i, slice(0, size))
            for i, size in zip(address.roles, address.shape, strict=True)
        )
        tiles = sorted(i for i in address.roles if isinstance(i, str) and i not in spans)
        have = [address.roles.index(role) for role in (*spans, *tiles) if role in address.roles]
        order = have + [axis for axis in range(len(index)) if axis not in have]
        shape = [s.stop - s.start if role in address.roles else 1 for role, s in spans.items()]
        unpacked, clipped = address.packing.unpack(self._raw(address, index), spare=True)
        if address.overflow:
            counter, size = address.overflow
            unpacked += size * self._raw(address._replace(variable=counter), index)
        self.clipped |= clipped
        if tiles:
            versions = unpacked.transpose(order).reshape(*shape[:2], -1, 1)[:, :, y]
        else:
            versions = unpacked.transpose(order).reshape(shape)
        values = versions[address.versions[0] if address.versions else 0]
        for later in address.versions[1:]:  # Preliminary data counts only where final is absent.
            values = np.where(np.isnan(values), versions[later], values)
        return chosen.take(values)

    def precision(self, address: Any) -> float:
        return float(address.packing.precision)


def _lost_chunks(data: Variable) -> list[tuple[Check, str]]:
    if (value := value_of_lost_chunks(data)) is None:
        return []
    finding = (
        f"Some chunks of {data.name} have no file, and would be read as {value:g} throughout. If "
        "the store is incomplete, copy it again."
    )
    return [(LOST_CHUNKS, finding)]


def _find(
    data: Variable, scope: Group, wanted: Sought, static: bool, contents: Contents
) -> tuple[Dates | None, tuple[str, ...], Axes]:
    """A variable's dates, the dimensions of its time, and its other axes."""
    dater, dates = Dater(data, scope.variables, wanted.config), None
    if static:
        time = dater.time()
        dims = time.long_dims if time else tuple(d for d in data.long_dims if d.lower() == "time")
    else:
        dates = dater.dates(scope.attrs, wanted)
        contents.overruled_stamp = dates.overruled_stamp
        dims, contents.lead_name = dates.dims, dates.lead_name or contents.lead_name
    axes = AxisFinder(data, scope.variables, wanted.config).find(dims)
    if axes.grid.kind == "points" and axes.y_dim:
        declared = kind_of_points(data, axes.grid, scope)
        axes = replace(axes, grid=replace(axes.grid, declared=declared))
    if STATION in wanted.config.files[0]:
        axes = replace(axes, grid=placed_by_attributes(axes.grid, scope.attrs))
    contents.doubts += [(UNCLEAR_DATES, doubt) for doubt in dater.doubts]
    contents.warnings += dater.warnings + axes.warnings
    return dates, dims, axes


def _ragged(
    data: Variable, index: Variable, scope: Group, wanted: Sought, contents: Contents
) -> list[Readings]:
    dater = Dater(data, scope.variables, wanted.config)
    dates = dater.dates(scope.attrs, replace(wanted, date=None))
    contents.doubts += [(UNCLEAR_DATES, doubt) for doubt in dater.doubts]
    contents.warnings += dater.warnings
    packing = packing_of(data, scope, wanted)
    readings, clipped = read_ragged(data, index, scope, dates, packing, wanted.config)
    if clipped:
        finding = (
            f"The valid range masks values of {data.name} that look like measurements. If it is "
            f"stale, set `ignore_valid_range: [{data.name}]`."
        )
        contents.doubts.append((VALID_RANGE, finding))
    summed, method = _is_summed(data), method_of(time_method(data))
    return [each._replace(summed=summed, method=method) for each in readings]


def _is_summed(data: Variable) -> bool:
    words = [*map(data.text, ("standard_name", "long_name", "description", "GRIB_stepType"))]
    said = "sum" in time_method(data) or any(_SUM_WORDS.search(text.lower()) for text in words)
    return said or is_named_as_sum(data.name, data.text("units"), " ".join(words))


def _series(
    data: Variable,
    scope: Group,
    path: str,
    dates: Dates | None,
    time_dims: tuple[str, ...],
    axes: Axes,
    wanted: Sought,
) -> Iterator[Series]:
    static, prefix = dates is None, f"{path}/" if path else ""
    levels: list[tuple[int, float | None, str]] = [(0, None, "")]
    if axes.levels and not static:
        levels = choose_levels(data.name, axes.levels, axes.level_kind, wanted.config)
    elif axes.level_dim:
        raise FirnlineError(f"The static field {data.name} has several levels. Cut it to one.")
    sizes, packing = dict(zip(data.dims, data.shape, strict=True)), packing_of(data, scope, wanted)
    overflow, total, summed = None, wanted.is_total(data.name), _is_summed(data)
    if total and f"I_{data.name}" in scope.variables:
        size = float(scope.attrs.get("BUCKET_MM" if "RAIN" in data.name else "BUCKET_J", 0))
        overflow = (f"{prefix}I_{data.name}", size) if size > 0 else None
    telling = dates and (
        total or summed or dates.lead_name or (dates.timing["lower"] != NONE).any()
    )
    outer, running = time_dims[:-1], time_dims[-1] if time_dims else None
    places = [range(sizes[dim]) for dim in outer]
    chunk_steps = data.chunk_size(running) if running else 1
    roles: dict[str | None, int | str]
    roles = {running: "time", axes.y_dim: "y", axes.x_dim: "x", axes.version_dim: "version"}
    roles |= {dim: f"cell {number}" for number, dim in enumerate(axes.cell_dims)}
    for (place, member), (level_place, level, vertical), start in itertools.product(
        enumerate(axes.members or [None]), levels, itertools.product(*places)
    ):
        fixed = {axes.member_dim: place, axes.level_dim: level_place}
        meaning = roles | fixed | dict(zip(outer, start, strict=True))
        index = tuple(meaning.get(dim, 0) for dim in data.dims)
        along: Any = (*start, ...)
        timing = np.atleast_1d(dates.timing[along]) if dates else None
        yield Series(
            variable=data.name,
            level=level,
            vertical=vertical,
            member=member,
            times=None if timing is None else timing["time"].copy(),
            calendar=dates.calendar if dates else "",
            units=data.text("units"),
            grid=axes.grid,
            address=Address(
                prefix + data.name, data.shape, packing, index, axes.versions, chunk_steps, overflow
            ),
            among_members=axes.member_dim is not None,
            copies=sizes[running] if static and running else 1,
            timing=timing if telling else None,
            summed=summed,
            method=method_of(time_method(data) or data.text("GRIB_stepType")),
        )
