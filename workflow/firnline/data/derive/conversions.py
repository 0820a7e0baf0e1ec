"""Noticing a change of units after which the attribute `units` was left as it was."""

import math
import re
from collections.abc import Iterator
from numbers import Real

import numpy as np
import xarray

from firnline.data.store.reader import Store

OPERATORS = {
    f"__{prefix}{name}__": name
    for name, prefixes in {"add": "ri", "mul": "ri", "sub": "i", "truediv": "i"}.items()
    for prefix in ("", *prefixes)
}
_OFFSETS = (273.15, 32, 459.67)
_FACTORS = (9.80665, 25.4, 3.6, 1.8, 35.3147, 0.3048**-1)
"""Of geopotential, inches, km/h, Fahrenheit, cubic feet and feet."""
_RATE_FACTORS = (24, 60, 86.4, 365.25)
"""Only a rate changes its units by these. For an amount, they turn a mean into a sum."""
_COMPARED_CELLS = 2**12


class Scaled(str):
    """Units whose values have been scaled or shifted by constants since.

    xarray hands it on with the attribute, until the function sets new units.
    """

    factor: float = 1
    offset: float = 0

    @property
    def is_outdated(self) -> bool:
        if any(math.isclose(abs(self.offset), usual, rel_tol=1e-3) for usual in _OFFSETS):
            return True
        if not 0 < abs(self.factor) < math.inf:
            return False
        ratio = max(abs(self.factor), 1 / abs(self.factor))
        is_rate = re.search(r"/|-1", self)
        usual = [*_FACTORS, *(_RATE_FACTORS if is_rate else ())]
        usual += [10 ** max(1, round(math.log10(ratio))), 3600 * max(1, round(ratio / 3600))]
        return any(math.isclose(ratio, factor, rel_tol=1e-3) for factor in usual)


def note_arithmetic(
    result: xarray.Dataset | xarray.DataArray, operator: str, constant: Real | None
) -> None:
    """`constant` is None if the other operand is an array."""
    operation = OPERATORS[operator]
    for array in result.values() if isinstance(result, xarray.Dataset) else [result]:
        if not isinstance(before := array.attrs.get("units"), str) or not before:
            continue
        units = Scaled(before)
        if isinstance(before, Scaled):
            units.factor, units.offset = before.factor, before.offset
        if constant is None:
            if operation == "sub":  # An anomaly is the same in kelvins and in degrees Celsius.
                units.offset = 0
        elif operation in ("add", "sub"):
            units.offset += float(constant) if operation == "add" else -float(constant)
        elif constant:
            units.factor *= float(constant) if operation == "mul" else 1 / float(constant)
        array.attrs = array.attrs | {"units": units}


def describe_outdated_units(dataset: xarray.Dataset) -> list[str]:
    return [
        _describe(str(name), units)
        for name, values in dataset.items()
        if isinstance(units := values.attrs.get("units"), Scaled) and units.is_outdated
    ]


def describe_converted_values(result: Store, source: Store) -> Iterator[str]:
    """For what NumPy did unobserved: channels that are their source's, shifted or scaled."""
    made, given = result.header, source.header
    _, own, theirs = np.intersect1d(made.times, given.times, return_indices=True)
    shared = np.flatnonzero(result.present[0, own] & source.present[0, theirs])
    if made.lat.shape != given.lat.shape or made.step_seconds != given.step_seconds:
        return
    count = min(len(shared), max(1, _COMPARED_CELLS // made.lat.size))
    shared = shared[np.linspace(0, len(shared) - 1, count, dtype=int)]
    new, old = result.read(own[shared])[:, 0], source.read(theirs[shared])[:, 0]
    for channel, name in enumerate(made.channels):
        if name not in given.channels or made.units[name] != given.units[name]:
            continue
        after, before = new[:, channel], old[:, given.channels.index(name)]
        known = ~np.isnan(after + before)
        after, before = after[known].astype(float), before[known].astype(float)
        if not made.units[name] or len(np.unique(before)) < 3:
            continue
        units = Scaled(made.units[name])
        units.factor, units.offset = np.polyfit(before, after, 1)
        error = np.abs(units.factor * before + units.offset - after).max()
        # An anomaly from a mean of about 273 K or 32 mm is no conversion.
        if not np.isclose(abs(units.offset), _OFFSETS, rtol=0, atol=0.005).any():
            units.offset = 0
        if error < 1e-3 * np.ptp(after) and units.is_outdated:
            yield _describe(name, units)


def _describe(name: str, units: str) -> str:
    return (
        f"{name} was converted, and its attribute `units` still says '{units}'. Give the new "
        "units, as in `.assign_attrs(units='degC')` on that variable."
    )
