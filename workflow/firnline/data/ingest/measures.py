"""The areas of cells, as a file gives them: in a variable, by corners or by a mesh's faces."""

import functools
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from firnline.data.ingest.positions import grids_in, in_radians
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.spacing import band_heights, on_sphere
from firnline.data.ingest.topology import Faces, faces_in
from firnline.data.ingest.variables import Variable

CELL_DIMS = re.compile(
    r"n?cells?|ncol(_d)?|nEdges|nCells|nVertices|nod2|nod_n|nodes_2d|elem|n_face|lndgrid|rgrid"
    r"|grid_size|grid_xt|Xdim|node|nele|nSCHISM_hgrid_(node|face)|mesh2d_n(Faces|Nodes)"
)
"""What ICON, CAM, MPAS, FESOM, UGRID, CLM, CDO, SCRIP, FV3, GEOS, FVCOM, SCHISM and Delft3D call
their lists of cells."""

_NAMES = re.compile(r"areacell[ao]?|areatriangle|art1|(cell|dual|nod|elem|grid)_area(_p)?")
_SAME_PLACE = np.radians(0.002)
_TOO_LARGE = 1e19
"""The Earth has fewer square centimetres, so this is an undeclared fill value."""


class Areas(NamedTuple):
    """Of a list of cells. `lat` and `lon` are NaN if unknown, and `values` have any unit."""

    lat: np.ndarray
    lon: np.ndarray
    values: np.ndarray

    def at(self, lat: np.ndarray, lon: np.ndarray) -> np.ndarray | None:
        """Those of these points, if all are among the cells. Without positions, the order tells."""
        has_place, is_placed = np.isfinite(self.lat + self.lon), np.isfinite(lat + lon)
        if not (has_place.any() and is_placed.any()):
            return self.values if len(self.values) == len(lat) else None
        own, asked = on_sphere(self.lat, self.lon), on_sphere(lat, lon)
        is_as_long = len(own) == len(asked)
        if is_as_long and np.allclose(own, asked, rtol=0, atol=_SAME_PLACE / 100, equal_nan=True):
            return self.values
        from scipy.spatial import KDTree  # Seldom needed, and slow to import.

        tree, found = KDTree(own[has_place]), np.full(len(lat), np.nan)
        distances, nearest = tree.query(asked[is_placed], distance_upper_bound=_SAME_PLACE)
        if not np.isfinite(distances).all():
            return None
        found[is_placed] = self.values[has_place][nearest]
        return found


def areas_in(whole: Mapping[str, Variable], config: DatasetConfig) -> Iterator[Areas]:
    """The surest come first. Each is read only when it is asked for."""
    file = {name: _first_step(v) for name, v in whole.items()}
    grids = [grid for grid in grids_in(file, config) if grid.kind != "regular"]
    for v in _area_variables(file):
        own = [grid for grid in grids if v.long_dims[-len(grid.dims) :] == grid.dims]
        for grid in own:
            yield Areas(grid.lat.ravel(), grid.lon.ravel(), _largest(v, grid.dims))
        if not own:
            is_on_levels = v.name == "nod_area"
            yield _without_positions(_largest(v, v.long_dims[-1:] if is_on_levels else v.dims))
    for grid in grids:
        corners = [_corners(file, file[name]) for name in grid.names]
        if all(each.size >= 3 * grid.lat.size for each in corners):
            lat, lon = (each.reshape(grid.lat.size, -1) for each in corners)
            yield Areas(grid.lat.ravel(), grid.lon.ravel(), _polygon_areas(lat, lon))
    for faces in faces_in(file):
        for dim, values in _face_and_node_areas(faces).items():
            own = [grid for grid in grids if grid.dims == (dim,)]
            yield Areas(own[0].lat, own[0].lon, values) if own else _without_positions(values)
    yield from map(_without_positions, _gathered_areas(file, config))
    if any(v.text("grid_mapping_name") == "healpix" for v in file.values()):
        sizes = {v.size_of(d) for v in file.values() for d in v.dims if CELL_DIMS.fullmatch(d)}
        yield from (_without_positions(np.ones(size)) for size in sizes)


def _first_step(v: Variable) -> Variable:
    """Joining files with xarray repeats their positions and areas for each step."""
    sizes = zip(v.dims, v.shape, strict=True)
    return replace(v, shape=tuple(min(n, 1) if dim.lower() == "time" else n for dim, n in sizes))


def _area_variables(file: Mapping[str, Variable]) -> list[Variable]:
    measures = " ".join(v.text("cell_measures") for v in file.values())
    named = re.findall(r"area:\s*(\S+)", measures)

    def rank(v: Variable) -> tuple[bool, ...]:
        # Along any other dimension, a plain `area` may be that of a gauge's catchment.
        is_plain = v.name.lower() in ("area", "area_d") and any(map(CELL_DIMS.fullmatch, v.dims))
        is_usual = bool(_NAMES.fullmatch(v.name.lower()))
        return v.name in named, v.text("standard_name") == "cell_area", is_usual, is_plain

    found = [v for v in file.values() if v.numeric and v.long_dims and 0 not in v.shape]
    return sorted((v for v in found if any(rank(v))), key=rank, reverse=True)


def _largest(v: Variable, cell_dims: tuple[str, ...]) -> np.ndarray:
    """FESOM gives an area on each level, which is 0 where that level has no water."""
    slices = [
        [slice(0, size)] if dim in cell_dims else [slice(at, at + 1) for at in range(size)]
        for dim, size in zip(v.dims, v.shape, strict=True)
    ]
    packing = v.packing._replace(valid=None)
    levels = (packing.decode(v.raw(index), np.float64) for index in itertools.product(*slices))
    area = functools.reduce(np.fmax, levels).ravel()
    return np.where((area >= 0) & (area < _TOO_LARGE), area, np.nan)


def _without_positions(values: np.ndarray) -> Areas:
    nowhere = np.full(len(values), np.nan)
    return Areas(nowhere, nowhere, values)


def _corners(file: Mapping[str, Variable], centres: Variable) -> np.ndarray:
    """In degrees. Empty unless the coordinate has bounds, with the corners as their last axis."""
    bounds = file.get(centres.text("bounds"))
    if bounds is None or bounds.long_dims[:-1] != centres.long_dims:
        return np.empty(0)
    return np.degrees(bounds.values) if in_radians(centres) else bounds.values


def _face_and_node_areas(faces: Faces) -> dict[str, np.ndarray]:
    """By dimension. A face is shared equally among its nodes."""
    is_corner = faces.nodes >= 0
    lat, lon = (np.where(is_corner, each[faces.nodes], np.nan) for each in (faces.lat, faces.lon))
    area, corners = _polygon_areas(lat, lon), is_corner.sum(axis=1)
    shares = area.repeat(corners) / corners.repeat(corners)
    at_nodes = np.bincount(faces.nodes[is_corner], shares, len(faces.lat))
    return {faces.dim: area, faces.node_dim: at_nodes}


def _gathered_areas(file: Mapping[str, Variable], config: DatasetConfig) -> Iterator[np.ndarray]:
    """CF's `compress` lists the cells of a regular grid that have values, such as those on land."""
    for v in (v for v in file.values() if v.numeric and v.text("compress")):
        dims = v.text("compress").split()
        for grid in grids_in(file, config):
            if grid.kind == "regular" and sorted(grid.dims) == sorted(dims):
                area = np.broadcast_to(band_heights(grid.lat)[:, None], grid.shape)
                area = area if grid.dims[0] == dims[0] else area.T
                yield area.take(v.values.ravel().astype(int), mode="clip")


def _polygon_areas(lat: np.ndarray, lon: np.ndarray) -> np.ndarray:
    """Of (cell, corner) positions, in steradians. Spare corners are missing, or repeat others."""
    a, b = (on_sphere(lat[:, corner], lon[:, corner]) for corner in (0, 1))
    area = np.zeros(len(lat))
    for corner in range(2, lat.shape[1]):
        c = on_sphere(lat[:, corner], lon[:, corner])
        volume = (a * np.cross(b - a, c - a)).sum(axis=1)
        area += np.nan_to_num(2 * np.arctan2(volume, 1 + (a * b + b * c + c * a).sum(axis=1)))
        b = c
    return np.abs(area)
