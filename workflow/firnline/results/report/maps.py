"""One field on a map, whatever its grid."""

from typing import Any

import numpy as np

from firnline.results.report.drawing import shortened

_MOST_CELLS = 720
"""Along one side. A figure has no more pixels than that for a map."""


def draw_field(
    axes: Any, field: np.ndarray, lat: np.ndarray, lon: np.ndarray, unit: str, **colours: Any
) -> None:
    """`field`, `lat` and `lon` are (y, x). Masked cells are grey."""
    is_placed = bool(np.isfinite(lat).all() and np.isfinite(lon).all())
    values = np.ma.masked_invalid(field)
    if min(field.shape) == 1 and not is_placed:
        axes.plot(values.ravel(), "o")
        axes.set(xlabel="point", ylabel=shortened(unit, 28))
        return
    if min(field.shape) == 1:
        axes.scatter(lon[values.mask], lat[values.mask], c="#d1d5db", marker="x")
        size = np.clip(8000 / field.size, 4, 70)
        known = ~values.mask
        edge = {"linewidths": 0.3, "edgecolors": "#6b7280"}
        shown = axes.scatter(lon[known], lat[known], size, field[known], **edge, **colours)
    else:
        steps = tuple(slice(None, None, -(-side // _MOST_CELLS)) for side in field.shape)
        values, lat, lon = values[steps], lat[steps], lon[steps]
        axes.set_facecolor("#d1d5db")
        lon = np.unwrap(lon, period=360) if is_placed else lon
        # Across a pole or a seam, a curvilinear grid's cells would smear over the whole map.
        is_placed = is_placed and _is_monotonic(lon, axis=1) and _is_monotonic(lat, axis=0)
        is_placed = is_placed and np.abs(np.diff(lon, axis=0)).max() < 90
        place = (lon, lat) if is_placed else (np.arange(lat.shape[1]), np.arange(lat.shape[0]))
        shown = axes.pcolormesh(*place, values, shading="nearest", **colours)
    if is_placed:
        axes.set_ylim(np.clip(axes.get_ylim(), -90, 90))
    axes.set(xlabel="longitude" if is_placed else "x", ylabel="latitude" if is_placed else "y")
    axes.figure.colorbar(shown, ax=axes, label=shortened(unit, 28), pad=0.02)


def _is_monotonic(values: np.ndarray, axis: int) -> bool:
    steps = np.diff(values, axis=axis)
    return bool((steps > 0).all() or (steps < 0).all())
