"""Observing what a function asks of xarray. Its values stay as xarray computes them.

A result does not show which steps went into a mean, or that 273.15 was taken from it.
"""

import contextlib
import functools
import itertools
import numbers
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import xarray

from firnline.data.derive.conversions import OPERATORS, note_arithmetic

_REDUCTIONS = ("sum", "mean", "median", "min", "max", "std", "var", "quantile", "reduce", "map")
_FREQUENCIES = {"time.year": "YS", "time.date": "D"}


@dataclass(frozen=True)
class Periods:
    """The steps of some data, grouped by `resample`, `groupby` or `coarsen`."""

    data: xarray.Dataset
    group: Callable[[xarray.DataArray], Any]
    """Groups another array in the same way."""
    size: int | None = None
    """The steps in each period, for `coarsen`."""


@dataclass(frozen=True)
class Aggregation:
    periods: Periods
    is_sum: bool
    skips_nan: bool
    min_count: int


@dataclass
class Observed:
    aggregations: list[Aggregation] = field(default_factory=list)
    sums_over_cells: list[xarray.Dataset] = field(default_factory=list)
    """What was summed along the grid, with NaN counting as 0."""
    counts_values: bool = False
    """Whether it calls `count`, and so decides itself how much of a period is enough."""
    handles_nan: bool = False
    """Whether it fills missing values, or asks where they are."""
    _periods: list[tuple[object, Periods]] = field(default_factory=list)

    def _on_grouping(self, name: str, result: Any, data: Any, *args: Any, **options: Any) -> None:
        data = _as_dataset(data)
        if "time" not in data.indexes:
            return
        by = args[0] if args else options.get("group", options)
        if name == "groupby":
            if isinstance(by, xarray.DataArray):  # Such as `data.time.dt.year`.
                by = f"time.{by.name}"
            if not (isinstance(by, str) and by in _FREQUENCIES):
                return
            periods = Periods(data, lambda other: other.resample(time=_FREQUENCIES[by]))
        elif not (isinstance(by, dict) and "time" in by):
            return
        elif name == "coarsen":
            edges = {key: options[key] for key in ("boundary", "side") if key in options}
            periods = Periods(
                data, lambda other: other.coarsen(time=by["time"], **edges), by["time"]
            )
        else:
            periods = Periods(data, lambda other: other.resample(*args, **options))
        self._periods.append((result, periods))

    def _on_reduction(
        self, name: str, result: Any, grouped: Any, *args: Any, **options: Any
    ) -> None:
        skips_nan, min_count = options.get("skipna") is not False, options.get("min_count") or 0
        self.aggregations += [
            Aggregation(periods, name == "sum", skips_nan, min_count)
            for known, periods in self._periods
            if known is grouped
        ]

    def _on_sum(self, name: str, result: Any, data: Any, *args: Any, **options: Any) -> None:
        skips_nan = options.get("skipna") is not False and options.get("min_count", 0) in (
            None,
            0,
            1,
        )
        if skips_nan and "time" in result.dims:
            self.sums_over_cells.append(_as_dataset(data))

    def _on_missing(self, name: str, *args: Any, **options: Any) -> None:
        self.handles_nan = True
        self.counts_values |= name == "count"


def _as_dataset(data: xarray.Dataset | xarray.DataArray) -> xarray.Dataset:
    if isinstance(data, xarray.Dataset):
        return data
    is_named = data.name and data.name not in data.coords
    return data.to_dataset(name=data.name if is_named else "the result")


def _on_arithmetic(name: str, result: Any, data: Any, operand: Any) -> None:
    if result is not NotImplemented:
        note_arithmetic(result, name, operand if isinstance(operand, numbers.Real) else None)


def _reporting(owner: type, name: str, listener: Callable[..., None]) -> Any:
    """A patch that tells `listener` the name, result and arguments of each call from outside."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def method(*args: Any, **options: Any) -> Any:
        result = original(*args, **options)
        if sys._getframe(1).f_globals.get("__name__", "").partition(".")[0] != "xarray":
            listener(name, result, *args, **options)
        return result

    return mock.patch.object(owner, name, method)


def _grouped_types() -> tuple[type, ...]:
    """Found by example, because xarray moves these classes between its modules."""
    array = xarray.DataArray([0], {"time": xarray.date_range("2000", periods=1)}, name="example")
    return tuple(
        type(grouped)
        for data in (array, array.to_dataset())
        for grouped in (data.resample(time="D"), data.groupby("time.year"), data.coarsen(time=1))
    )


@contextlib.contextmanager
def observe() -> Iterator[Observed]:
    observed, containers, grouped = Observed(), (xarray.Dataset, xarray.DataArray), _grouped_types()
    listeners: list[tuple[tuple[type, ...], tuple[str, ...], Callable[..., None]]] = [
        (containers, ("resample", "groupby", "coarsen"), observed._on_grouping),
        (containers, ("fillna", "isnull", "notnull", "count"), observed._on_missing),
        (containers, ("sum",), observed._on_sum),
        (containers, tuple(OPERATORS), _on_arithmetic),
        (grouped, _REDUCTIONS, observed._on_reduction),
        (grouped, ("count",), observed._on_missing),
    ]
    with contextlib.ExitStack() as patches:
        for owners, names, listener in listeners:
            for owner, name in itertools.product(owners, names):
                if hasattr(owner, name):
                    patches.enter_context(_reporting(owner, name, listener))
        yield observed
