"""A Zarr store of anemoi-datasets, which stacks all variables in one array without dimensions."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from firnline.data.ingest.variables import Group, Index, Variable

_ARRAYS = ("data", "dates", "latitudes", "longitudes")


def is_anemoi(store: Any) -> bool:
    names_variables = "variables" in store.attrs or "name_to_index" in store.attrs
    return names_variables and all(name in store for name in _ARRAYS)


def anemoi_group(store: Any, absent_as: Callable[[], Any]) -> Group:
    """With a variable over time, member and cell for each that `data` stacks."""
    data, attrs = store["data"], dict(store.attrs)
    dates = store["dates"][:].astype("M8[s]")
    missing = np.isin(dates, np.array(attrs.get("missing_dates", []), "M8[s]"))
    places = attrs.get("name_to_index") or {name: n for n, name in enumerate(attrs["variables"])}

    def coordinate(name: str, dim: str, values: np.ndarray, **said: str) -> Variable:
        return Variable(name, (dim,), values.shape, values.dtype, said, values.__getitem__, list)

    def read(place: int, index: Index) -> np.ndarray:
        values = np.array(data[index[0], place, *index[1:]])
        values[missing[index[0]]] = np.nan
        return values

    since_1970 = {"units": "seconds since 1970-01-01", "calendar": "proleptic_gregorian"}
    variables = [
        coordinate("time", "time", dates.astype(np.int64), **since_1970),
        coordinate("lat", "cell", store["latitudes"][:], units="degrees_north"),
        coordinate("lon", "cell", store["longitudes"][:], units="degrees_east"),
    ]
    shape, chunks = ((sizes[0], *sizes[2:]) for sizes in (data.shape, data.chunks))
    for name, place in places.items():
        units = attrs.get("variables_metadata", {}).get(name, {}).get("units") or ""
        facts = (name, ("time", "member", "cell"), shape, data.dtype, {"units": units})
        raw = functools.partial(read, place)
        variables.append(Variable(*facts, raw, lambda: chunks, absent_as=absent_as))
    return Group({variable.name: variable for variable in variables}, attrs)
