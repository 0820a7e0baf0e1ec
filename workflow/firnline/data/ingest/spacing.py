"""The areas of a list of cells, from how far apart they lie.

A model's cells lie evenly among their neighbours, even where the resolution varies. Stations do
not, and get no areas.
"""

import numpy as np

FEWEST_CELLS = 50
"""Fewer points than this were picked from a mesh, and serve as stations."""

_EVEN_SHARE = 0.8
"""Of the points. The rest allows for the edge of a region, and for coasts."""
_STEADY_GAPS = 16
_NEIGHBOURS = 12
_DIRECTIONS = 90
_MOST_OBLONG = 3
"""A cell's farthest corner over its nearest side: 1.4 for a square, and 2 for a triangle."""
_POINTS_AT_ONCE = 2**11


def on_sphere(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Unit vectors, along a new last axis."""
    phi, lam = np.radians(lat, dtype=float), np.radians(lon, dtype=float)
    return np.stack([np.cos(phi) * np.cos(lam), np.cos(phi) * np.sin(lam), np.sin(phi)], -1)


def estimate_areas(lat: np.ndarray, lon: np.ndarray) -> np.ndarray | None:
    """In steradians. None unless the points lie as a grid's or a mesh's do."""
    if len(lat) < FEWEST_CELLS or not np.isfinite(lat + lon).all():
        return None
    in_rows = _areas_in_rows(lat, lon)
    return _voronoi_areas(on_sphere(lat, lon)) if in_rows is None else in_rows


def band_heights(lat: np.ndarray) -> np.ndarray:
    """The area of each latitude's band, per radian of longitude. Absent rows widen no band."""
    gaps = np.pad(np.abs(np.diff(lat)), 2, constant_values=np.inf)
    around = np.lib.stride_tricks.sliding_window_view(gaps, 4)
    own, nearby = around[:, 1:3].min(axis=1), around.min(axis=1)
    half = np.where(own > 1.9 * nearby, nearby, own) / 2
    south, north = np.radians(np.clip([lat - half, lat + half], -90, 90))
    return np.asarray(np.sin(north) - np.sin(south))


def _areas_in_rows(lat: np.ndarray, lon: np.ndarray) -> np.ndarray | None:
    """For rows of one latitude and spacing each, as on a reduced Gaussian or a flattened grid."""
    rows, row_of, counts = np.unique(lat, return_inverse=True, return_counts=True)
    if not 1 < len(rows) <= len(lat) / 4:
        return None
    by_row = np.split(lon[np.argsort(row_of, kind="stable")] % 360, np.cumsum(counts)[:-1])
    spacings, even, before = {}, 0, 360.0
    for row, own in zip(rows, by_row, strict=True):
        gaps = np.diff(np.unique(own))
        smallest = gaps.min(initial=360)
        if _has_coarser_part(gaps, min(smallest, before)):
            return None
        before, is_smallest = smallest, gaps < 1.05 * smallest
        if is_smallest.sum() >= 3:  # A row with only a few islands does not show its spacing.
            spacings[row] = gaps[is_smallest].mean()
            even += (np.r_[is_smallest, False] | np.r_[False, is_smallest]).sum()
    if even < _EVEN_SHARE * len(lat):
        return None
    widths = np.interp(rows, list(spacings), list(spacings.values()))
    return np.asarray(band_heights(rows) * np.radians(widths))[row_of]


def _has_coarser_part(gaps: np.ndarray, finest: float) -> bool:
    """Many equal, wide gaps in a row are no holes in a mask, but a grid around a finer nest."""
    if len(gaps) < _STEADY_GAPS:
        return False
    runs = np.lib.stride_tricks.sliding_window_view(gaps, _STEADY_GAPS)
    runs = runs[runs[:, 0] > 1.9 * finest]
    return bool((runs.max(axis=1) < 1.05 * runs.min(axis=1)).any())


def _voronoi_areas(points: np.ndarray) -> np.ndarray | None:
    """Each point gets all that is nearer to it than to any other.

    SciPy's `SphericalVoronoi` would need gigabytes for a fine mesh, and knows of no edges.
    """
    from scipy.spatial import KDTree  # Seldom needed, and slow to import.

    tree, area = KDTree(points), np.empty(len(points))
    for at in range(0, len(points), _POINTS_AT_ONCE):
        part = slice(at, at + _POINTS_AT_ONCE)
        _, nearest = tree.query(points[part], range(2, _NEIGHBOURS + 2))
        area[part] = _enclosed(points[part], points[nearest])
    is_open = np.isnan(area)
    if is_open.mean() > 1 - _EVEN_SHARE:
        return None
    _, inside = KDTree(points[~is_open]).query(points[is_open])
    area[is_open] = area[~is_open][inside]
    return area


def _enclosed(centres: np.ndarray, neighbours: np.ndarray) -> np.ndarray:
    """The area up to halfway to the neighbours. NaN if they do not surround the point evenly."""
    away = np.eye(3)[np.abs(centres).argmin(axis=1)]
    first = np.cross(centres, away)
    first /= np.linalg.norm(first, axis=1, keepdims=True)
    tangents = np.stack([first, np.cross(centres, first)], -1)
    offsets = neighbours @ tangents
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)
    rays = np.stack([np.cos(angles), np.sin(angles)])
    with np.errstate(divide="ignore", invalid="ignore"):
        # A ray u meets the bisector of an offset d at the distance |d|² / (2 d·u).
        inverse = 2 * offsets / (offsets**2).sum(axis=-1, keepdims=True) @ rays
        reach = 1 / inverse.max(axis=1).clip(min=0)
    is_even = reach.max(axis=1) < _MOST_OBLONG * reach.min(axis=1)
    return np.where(is_even, np.pi * (reach**2).mean(axis=1), np.nan)
