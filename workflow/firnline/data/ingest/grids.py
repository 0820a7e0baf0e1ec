"""Where a variable's cells lie, and how to bring them into the order of another grid's."""

import functools
import hashlib
import itertools
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.stations import StationIndex
from firnline.data.selection import Region

_ROUNDING = 1e-4
"""Degrees. Single precision moves a longitude by up to a third of this."""


@dataclass(frozen=True, eq=False)
class Grid:
    kind: Literal["regular", "curvilinear", "points"]
    lat: np.ndarray
    """regular: (y,), and `lon` (x,). curvilinear: both (y, x). points: both (y,)."""
    lon: np.ndarray
    stations: tuple[str, ...] | None = None
    located: bool = True
    """If not, `lat` and `lon` hold the file's own y and x, which serve only to compare grids."""
    dims: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    """Of its coordinates. These and `dims` serve to find its positions in another file."""
    mended: bool = False
    """Whether the file gave positions that are none, which were dropped."""
    declared: Literal["cells", "stations", ""] = ""
    """What the file's attributes say that a list of points is."""

    @functools.cached_property
    def key(self) -> bytes:
        text = repr((self.kind, self.lat.shape, self.stations, self.located)).encode()
        return hashlib.sha256(text + self.lat.tobytes() + self.lon.tobytes()).digest()

    @functools.cached_property
    def station_index(self) -> StationIndex:
        return StationIndex(self.stations or ())

    @property
    def is_table(self) -> bool:
        """Whether these are stations that came as rows, and so lie along no dimension."""
        return bool(self.stations) and not (self.dims or self.names)

    @property
    def shape(self) -> tuple[int, ...]:
        if self.kind == "curvilinear":
            return self.lat.shape
        return len(self.lat), len(self.lon) if self.kind == "regular" else 1

    def planes(self) -> tuple[np.ndarray, np.ndarray]:
        """The latitude and longitude of each cell, as (y, x)."""
        if not self.located:
            return np.full(self.shape, np.nan), np.full(self.shape, np.nan)
        if self.kind == "regular":
            lat, lon = np.meshgrid(self.lat, self.lon, indexing="ij")
            return lat, lon
        return self.lat.reshape(self.shape), self.lon.reshape(self.shape)

    def __str__(self) -> str:
        def extent(values: np.ndarray) -> str:
            known = values[np.isfinite(values)]
            return f"{known.min():.7g} to {known.max():.7g}" if known.size else "unknown"

        rows, columns = self.shape
        size = f"{rows} points" if self.kind == "points" else f"{rows}x{columns} {self.kind}"
        y, x = ("lat", "lon") if self.located else ("y", "x")
        return f"{size}, {y} {extent(self.lat)}, {x} {extent(self.lon)}"


@dataclass(frozen=True, eq=False)
class Selection:
    """The rows and columns of a file's grid that make up the store's, in the store's order."""

    rows: np.ndarray
    columns: np.ndarray
    transposed: bool = False

    @functools.cached_property
    def key(self) -> bytes:
        parts = (self.rows.tobytes(), self.columns.tobytes(), bytes([self.transposed]))
        return b"".join(hashlib.sha256(part).digest()[:12] for part in parts)

    @functools.cached_property
    def box(self) -> tuple[slice, slice]:
        """What has to be read."""
        y, x = (slice(int(i.min()), int(i.max()) + 1) for i in (self.rows, self.columns))
        return y, x

    @functools.cached_property
    def _within(self) -> list[tuple[int, np.ndarray]]:
        indices = ((1, self.rows), (2, self.columns))
        return [(axis, i - i.min()) for axis, i in indices if (np.diff(i) != 1).any()]

    def take(self, boxed: np.ndarray) -> np.ndarray:
        """The store's cells of (step, y, x) values that were cut to `box`."""
        for axis, index in self._within:
            boxed = boxed.take(index, axis)
        return boxed.swapaxes(1, 2) if self.transposed else boxed


class OutsideRegion(FirnlineError):
    pass


def crop(grid: Grid, region: Region) -> tuple[Grid, Selection]:
    """The part of `grid` in a region. A curvilinear grid keeps the rows and columns it touches."""
    rows, columns = (np.arange(size) for size in grid.shape)
    if not (region.lat or region.lon):
        return grid, Selection(rows, columns)
    if not grid.located:
        raise FirnlineError(
            "`region` needs latitudes and longitudes, and none were found. Name them as in "
            "`axes: {lat: NAME, lon: NAME}`, or name the file that has them in `static_files`."
        )
    if grid.is_table and grid.stations and (unplaced := np.isnan(grid.lat + grid.lon)).any():
        raise FirnlineError(
            f"`region` needs the position of station {grid.stations[unplaced.argmax()]}. Add it, "
            "or leave that station out."
        )
    lon, in_lat, in_lon = grid.lon, np.ones(grid.lat.shape, bool), np.ones(grid.lon.shape, bool)
    if region.lat:
        in_lat = (grid.lat >= region.lat[0] - _ROUNDING) & (grid.lat <= region.lat[1] + _ROUNDING)
    if region.lon:
        lon = lon - 360 * np.floor((lon - region.lon[0] + _ROUNDING) / 360)
        in_lon = lon <= region.lon[1] + _ROUNDING
    if grid.kind == "regular":
        rows, columns = rows[in_lat], columns[in_lon]
        if region.lon:  # Eastwards, and once only where a file repeats 0 as 360.
            columns = columns[np.unique(lon[columns].round(4), return_index=True)[1]]
        cropped = replace(grid, lat=grid.lat[rows], lon=lon[columns])
    elif grid.kind == "points":
        rows = rows[in_lat & in_lon]
        names = grid.stations and tuple(grid.stations[row] for row in rows)
        cropped = replace(grid, lat=grid.lat[rows], lon=lon[rows], stations=names)
    else:
        inside = in_lat & in_lon
        rows, columns = rows[inside.any(1)], columns[inside.any(0)]
        if rows.size:
            rows, columns = np.arange(rows[0], rows[-1] + 1), _around(columns, grid.shape[1])
        cells = np.ix_(rows, columns)
        cropped = replace(grid, lat=grid.lat[cells], lon=_near(lon[cells], region))
    if not (rows.size and columns.size):
        raise OutsideRegion(f"No cell of the grid ({grid}) lies in `region`. Move or widen it.")
    return cropped, Selection(rows, columns)


def _around(columns: np.ndarray, count: int) -> np.ndarray:
    """Consecutive columns that cover these, across the edge if a global grid's seam splits them."""
    gaps = np.diff(columns)
    if columns[0] == 0 and columns[-1] == count - 1 and gaps.size and gaps.max() > count / 2:
        widest = gaps.argmax()
        return np.arange(columns[widest + 1], count + columns[widest] + 1) % count
    return np.arange(columns[0], columns[-1] + 1)


def _near(lon: np.ndarray, region: Region) -> np.ndarray:
    return lon - 360 * np.round((lon - np.mean(region.lon)) / 360) if region.lon else lon


def align(grid: Grid, kept: Selection, reference: Grid) -> Selection | None:
    """`kept`, which gave `grid`, in the order of `reference`. None if they are different grids."""
    if (grid.kind, grid.located) != (reference.kind, reference.located):
        return None
    if grid.kind == "curvilinear":
        return _turned(grid, kept, reference)
    if grid.shape != reference.shape:
        return None
    if grid.kind == "points":
        rows = _order_points(grid, reference)
        return None if rows is None else Selection(kept.rows[rows], kept.columns)
    rows = _order(grid.lat, reference.lat, grid.located, circular=False)
    columns = _order(grid.lon, reference.lon, grid.located, circular=grid.located)
    if rows is None or columns is None:
        return None
    return Selection(kept.rows[rows], kept.columns[columns])


def _tolerance(spacing: np.ndarray, degrees: bool = True) -> float:
    """A hundredth of a cell: enough for rounded coordinates, and no shift that could matter."""
    spacing = np.abs(spacing[np.isfinite(spacing) & (spacing != 0)])
    if not spacing.size:
        return 1e-3
    cell = float(np.median(spacing))
    # GRIB 1 rounds to a thousandth of a degree, however fine the grid.
    return min(max(cell / 100, min(6e-4, cell / 4)), 0.01) if degrees else cell / 100


def _close(a: np.ndarray, b: np.ndarray, tolerance: float, circular: bool = False) -> bool:
    distance = np.abs((a - b + 180) % 360 - 180 if circular else a - b)
    return bool(((distance <= tolerance) | (np.isnan(a) & np.isnan(b))).all())


def _order(have: np.ndarray, want: np.ndarray, degrees: bool, circular: bool) -> np.ndarray | None:
    tolerance = _tolerance(np.diff(want), degrees)
    if _close(have, want, tolerance, circular):
        return np.arange(len(want))
    # Cut the circle just west of a cell, where rounding cannot carry one across.
    a, b = ((v - want[0] + 2 * tolerance) % 360 if circular else v for v in (have, want))
    order = np.empty(len(want), np.intp)
    order[np.argsort(b, kind="stable")] = np.argsort(a, kind="stable")
    return order if _close(have[order], want, tolerance, circular) else None


def _order_points(grid: Grid, reference: Grid) -> np.ndarray | None:
    named = grid.stations and reference.stations
    if named and sorted(grid.stations or ()) != sorted(reference.stations or ()):
        return None
    have, want = (
        np.lexsort([np.array(g.stations)] if named else [g.lon.round(3) % 360, g.lat.round(3)])
        for g in (grid, reference)
    )
    by_sorting = np.empty_like(have)
    by_sorting[want] = have
    for order in [by_sorting] if named else [np.arange(len(have)), by_sorting]:
        same_lat = _close(grid.lat[order], reference.lat, 1e-3)
        if same_lat and _close(grid.lon[order], reference.lon, 1e-3, circular=True):
            return order
    return None


def _turned(grid: Grid, kept: Selection, reference: Grid) -> Selection | None:
    steps = [np.hypot(*(np.diff(v, axis=a) for v in reference.planes())) for a in (0, 1)]
    tolerance = _tolerance(np.concatenate([step.ravel() for step in steps]))
    for transposed, down, across in itertools.product((False, True), (1, -1), (1, -1)):
        lat, lon = (v[::down, ::across] for v in (grid.lat, grid.lon))
        if transposed:
            lat, lon = lat.T, lon.T
        if lat.shape != reference.shape:
            continue
        # Each file of an ocean model may leave out the positions of other land.
        known = ~np.isnan(lat + reference.lat) if grid.mended or reference.mended else ...
        if _close(lat[known], reference.lat[known], tolerance) and _close(
            lon[known], reference.lon[known], tolerance, circular=True
        ):
            return Selection(kept.rows[::down], kept.columns[::across], transposed)
    return None
