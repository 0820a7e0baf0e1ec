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
_COARSER = 1.45
"""The first rows of a reduced Gaussian grid differ by up to 1.44."""
_MOST_OBLONG = 3
"""A cell's farthest corner over its nearest side: 1.4 for a square, and 2 for a triangle."""
_MOST_GROWTH = 3.5
"""A cell's area over its neighbour's: 3 for the second row from a pole."""
_POINTS_AT_ONCE = 2**17
"""Triangulating a fine mesh whole would need gigabytes."""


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


def areas_around_gaps(lat: np.ndarray) -> np.ndarray | None:
    """For a regular grid's (y, x) latitudes. None unless it lacks rows, such as the tropics."""
    rows, row_of = np.unique(lat[:, 0], return_inverse=True)
    gaps = np.pad(np.diff(rows), 1)
    if len(rows) < 3 or not (gaps[1:-1] > 2.5 * np.maximum(gaps[:-2], gaps[2:])).any():
        return None
    return np.broadcast_to(band_heights(rows)[row_of, None], lat.shape).copy()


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
    runs = runs[runs[:, 0] > _COARSER * finest]
    return bool((runs.max(axis=1) < 1.05 * runs.min(axis=1)).any())


def _voronoi_areas(points: np.ndarray) -> np.ndarray | None:
    """Each point gets all that is nearer to it than to any other.

    One at an edge gets as much as a neighbour further in. Points in one place share its area.
    """
    from scipy.spatial import KDTree, QhullError  # Seldom needed, and slow to import.

    points, place, sharing = np.unique(
        points.round(12), axis=0, return_inverse=True, return_counts=True
    )
    area, even = np.empty(len(points)), 0
    # The tree's order keeps neighbours together.
    for part in np.array_split(KDTree(points).indices, len(points) // _POINTS_AT_ONCE + 1):
        try:
            area[part], is_even = _enclosed(points[part])
        except QhullError:  # They lie on one line.
            return None
        even += is_even.sum()
    is_open = np.isnan(area)
    if even < _EVEN_SHARE * len(points) or is_open.all():
        return None
    _, inside = KDTree(points[~is_open]).query(points[is_open])
    area[is_open] = area[~is_open][inside]
    return np.asarray(area / sharing)[place.ravel()]


def _enclosed(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The area of each Voronoi cell, NaN if unknown, and whether it is shaped like a model's.

    SciPy's `SphericalVoronoi` starts from the same hull, but does not tell a cell's neighbours.
    """
    from scipy.spatial import ConvexHull

    hull = ConvexHull(points)
    corners = hull.equations[:, :3]
    # Each side of a triangle is halved by a side of a cell, which runs to the next triangle.
    own, other = (np.roll(hull.simplices, turn, axis=1).ravel() for turn in (1, 2))
    start, end = corners.repeat(3, axis=0), corners[hull.neighbors.ravel()]
    own, other = np.r_[own, other], np.r_[other, own]
    side = np.tile(np.linalg.norm(end - start, axis=1), 2)
    halfway = np.linalg.norm(points[own] - points[other], axis=1) / 2

    def by_cell(reduction: np.ufunc, values: np.ndarray) -> np.ndarray:
        found = np.full(len(points), np.nan)
        reduction.at(found, own, values)
        return found

    area = np.bincount(own, side * halfway / 4, len(points))  # Each side is met from both ends.
    near = by_cell(np.fmin, halfway)
    far = by_cell(np.fmax, np.linalg.norm(np.r_[start, start] - points[own], axis=1))
    is_round = far < _MOST_OBLONG * near
    # A narrow cell, as near a pole, reaches equally far to both sides and to both ends.
    is_even = is_round | (np.abs(area - 4 * near * far) < 0.15 * area)
    # At a coast or a nest, a cell takes in ground that is not its own, whatever its shape.
    smallest = by_cell(np.fmin, np.where(is_even, area, 0)[other])
    is_inside = is_even & (area < _MOST_GROWTH * smallest)
    borrowed = by_cell(np.fmax, np.where(is_inside, area, np.nan)[other])
    return np.where(is_inside, area, borrowed), is_round | is_inside
