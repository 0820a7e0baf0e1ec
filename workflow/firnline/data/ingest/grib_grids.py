"""Where the points of a GRIB message lie, in whichever order it scans them."""

from typing import Any

import eccodes
import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.grids import Grid

_REGULAR = ("regular_ll", "regular_gg")
_SPACINGS = {
    "lambert": ("DxInMetres", "DyInMetres"),
    "polar_stereographic": ("DxInMetres", "DyInMetres"),
    "mercator": ("DiInMetres", "DjInMetres"),
}
"""On these grids ecCodes goes east and north from the first point, whatever the message says."""
_WESTWARDS, _NORTHWARDS, _STAGGERED = 128, 64, 15


def optional(handle: Any, key: str, kind: type) -> Any:
    known = eccodes.codes_is_defined(handle, key) and not eccodes.codes_is_missing(handle, key)
    return eccodes.codes_get(handle, key, kind) if known else None


def _shaped(handle: Any, numbers: np.ndarray, by_column: bool) -> np.ndarray:
    columns, rows = optional(handle, "Ni", int), optional(handle, "Nj", int)
    if not columns or not rows or columns * rows != numbers.size:
        return numbers[:, None]
    return numbers.reshape((rows, columns), order="F" if by_column else "C")


def plane(handle: Any, values: np.ndarray) -> np.ndarray:
    """The values of a message as (y, x). Their array is changed."""
    by_column = optional(handle, "jPointsAreConsecutive", int)
    values = _shaped(handle, values, by_column)
    if optional(handle, "alternativeRowScanning", int):
        lines = values.T if by_column else values
        lines[1::2] = lines[1::2, ::-1].copy()
    return values


def grid_of(handle: Any) -> Grid:
    kind, mode = eccodes.codes_get(handle, "gridType"), optional(handle, "scanningMode", int) or 0
    if kind == "unstructured_grid":
        nowhere = np.full(eccodes.codes_get(handle, "numberOfDataPoints", int), np.nan)
        return Grid("points", nowhere, nowhere, located=False)
    understood = kind in (*_SPACINGS, "lambert_azimuthal_equal_area")
    projected = not kind.endswith(("_ll", "_gg"))
    odd = projected and (mode & _STAGGERED if understood else mode not in (0, _NORTHWARDS))
    ragged = not optional(handle, "Ni", int) and optional(handle, "alternativeRowScanning", int)
    if kind == "sh" or odd or ragged:
        raise FirnlineError(
            f"This {kind} GRIB grid is spectral or has an unusual scanning mode, and its points "
            "cannot be placed safely. Convert it, as with `cdo -f nc`."
        )
    if kind in _SPACINGS and mode & (_WESTWARDS | _NORTHWARDS) != _NORTHWARDS:
        return _projected(handle, kind, mode)
    by_column = kind not in _SPACINGS and optional(handle, "jPointsAreConsecutive", int)
    lat, lon = (
        _shaped(handle, eccodes.codes_get_array(handle, key), by_column)
        for key in ("latitudes", "longitudes")
    )
    if kind in _REGULAR:
        return Grid("regular", lat[:, 0].copy(), lon[0].copy())
    if lat.shape[1] == 1:
        return Grid("points", lat[:, 0], lon[:, 0])
    return Grid("curvilinear", lat, lon)


def _projected(handle: Any, kind: str, mode: int) -> Grid:
    try:
        import pyproj
    except ImportError:
        raise FirnlineError(
            f"Placing the points of this {kind} grid needs pyproj. Install it with "
            "`pip install pyproj`."
        ) from None
    projection = pyproj.Proj(eccodes.codes_get(handle, "projString"))
    first = (f"{axis}OfFirstGridPointInDegrees" for axis in ("longitude", "latitude"))
    corner = projection(*(eccodes.codes_get(handle, key, float) for key in first))
    signs = (-1 if mode & _WESTWARDS else 1, 1 if mode & _NORTHWARDS else -1)
    x, y = (
        at + sign * eccodes.codes_get(handle, key, float) * np.arange(optional(handle, count, int))
        for at, sign, key, count in zip(corner, signs, _SPACINGS[kind], ("Ni", "Nj"), strict=True)
    )
    eastings, northings = np.meshgrid(x, y)
    lon, lat = projection(eastings, northings, inverse=True)
    return Grid("curvilinear", lat, lon % 360)
