"""Which cells of two datasets are the same place."""

import numpy as np

from firnline.data.store.layout import Header

_SAME_PLACE = np.radians(0.01)
_FARTHEST_OF_ONE_STATION = np.radians(5)
"""A basin may be placed at its centre or at its gauge."""


def matching_cells(ours: Header, theirs: Header, *, nearby: bool = False) -> np.ndarray:
    """For each of our cells in flat order, their cell with that id or position; else -1.

    With `nearby` it is enough that one cell lies within the other, as on two different grids.
    """
    own, other = _on_sphere(ours), _on_sphere(theirs)
    if ours.stations and theirs.stations:
        numbers = {name: number for number, name in enumerate(theirs.stations)}
        by_id = np.array([numbers.get(name, -1) for name in ours.stations])
        # Two networks may use the same ids.
        by_id[np.linalg.norm(own - other[by_id], axis=1) > _FARTHEST_OF_ONE_STATION] = -1
        # Two gauges may stand at one place, so ids decide wherever they can.
        if by_id.max() >= 0 or not (is_placed(ours) and is_placed(theirs)):
            return by_id
    found = np.full(len(own), -1)
    if not (is_placed(ours) and is_placed(theirs)):
        return np.arange(len(own)) if ours.lat.shape == theirs.lat.shape else found
    if own.shape == other.shape and np.allclose(own, other, atol=1e-6, equal_nan=True):
        return np.arange(len(own))
    asked, known = (np.flatnonzero(np.isfinite(each).all(axis=1)) for each in (own, other))
    from scipy.spatial import KDTree  # Seldom needed, and every trainer would pay for it.

    distances, nearest = KDTree(other[known]).query(own[asked])
    reach = 0.75 * max(_cell_size(ours), _cell_size(theirs)) if nearby else 0
    found[asked] = np.where(distances <= max(reach, _SAME_PLACE), known[nearest], -1)
    return found


def is_placed(header: Header) -> bool:
    return bool((np.isfinite(header.lat) & np.isfinite(header.lon)).any())


def _on_sphere(header: Header) -> np.ndarray:
    lat, lon = (np.radians(each, dtype=float).ravel() for each in (header.lat, header.lon))
    return np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)], axis=1)


def _cell_size(header: Header) -> float:
    """The usual distance between neighbours, in the direction where it is larger."""
    if header.grid == "points":
        return 0
    points = _on_sphere(header).reshape(*header.lat.shape, 3)
    sides = (np.linalg.norm(np.diff(points, axis=axis), axis=-1) for axis in (0, 1))
    return max((float(np.nanmedian(side)) for side in sides if np.isfinite(side).any()), default=0)
