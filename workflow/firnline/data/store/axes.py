"""A store's grid and time as xarray and the CF conventions have them."""

from typing import Any

import numpy as np

from firnline.data.store.calendars import EPOCH
from firnline.data.store.layout import Header

Coordinate = tuple[tuple[str, ...], Any, dict[str, Any]]
"""Its dimensions, values and attributes."""

_LAT = {"units": "degrees_north", "standard_name": "latitude"}
_LON = {"units": "degrees_east", "standard_name": "longitude"}


def grid_axes(header: Header) -> tuple[dict[str, int], dict[str, Coordinate]]:
    """The size of each dimension, and the coordinates. A series without a place has neither."""
    lat, lon = header.lat, header.lon
    is_placed = bool(np.isfinite(lat).any())
    if header.grid == "points":
        if lat.size == 1 and not (is_placed or header.stations):
            return {}, {}
        sizes, lat, lon = {"station": lat.size}, lat.ravel(), lon.ravel()
    elif header.grid == "regular" and is_placed:
        own = {"lat": (("lat",), lat[:, 0], _LAT), "lon": (("lon",), lon[0], _LON)}
        return dict(zip(own, lat.shape, strict=True)), dict(own)
    else:
        sizes = dict(zip("yx", lat.shape, strict=True))
    coordinates: dict[str, Coordinate] = {}
    if is_placed:
        coordinates |= {"lat": (tuple(sizes), lat, _LAT), "lon": (tuple(sizes), lon, _LON)}
    if header.stations:
        coordinates["station"] = ("station",), np.array(header.stations, object), {}
    return sizes, coordinates


def time_axis(seconds: np.ndarray, calendar: str) -> Coordinate:
    return ("time",), seconds, {"units": EPOCH, "calendar": calendar, "standard_name": "time"}
