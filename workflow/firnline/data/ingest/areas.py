"""Whether a list of points is a model's cells, and if so, how large each is."""

import re
from collections import defaultdict

import numpy as np

from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.listing import natural
from firnline.data.ingest.measures import CELL_DIMS
from firnline.data.ingest.positions import is_station_name
from firnline.data.ingest.spacing import FEWEST_CELLS, areas_around_gaps, estimate_areas


def find_areas(catalogue: Catalogue) -> np.ndarray | None:
    """`Header.area`. It is found before `region` cuts the mesh, so that the cut makes no edge."""
    uncut = catalogue.cells.uncut
    tiles = sorted(catalogue.stations, key=natural)
    if not tiles or catalogue.problems or catalogue.config.axes.station:
        return None
    grids = [uncut[tile].grid for tile in tiles]
    if tiles == [""] and grids[0].kind == "regular":
        return areas_around_gaps(catalogue.cells.grids[""].planes()[0])
    is_list = grids[0].kind == "points" or tiles != [""]
    if not is_list or any(map(_are_stations, grids)):
        return None
    lat, lon = (np.concatenate([grid.planes()[n].ravel() for grid in grids]) for n in (0, 1))
    area = _given(catalogue, tiles)
    if area is None:
        area = estimate_areas(lat, lon)
    if area is None and len(lat) >= FEWEST_CELLS and _is_surely_mesh(grids[0]):
        area = np.full(len(lat), np.nan)
    if area is None:
        return None
    ends = np.cumsum([grid.planes()[0].size for grid in grids])
    kept = [
        own.reshape(grid.shape)[np.ix_(uncut[tile].kept.rows, uncut[tile].kept.columns)].ravel()
        for tile, grid, own in zip(tiles, grids, np.split(area, ends[:-1]), strict=True)
    ]
    return np.concatenate(kept)[:, None]


def is_mesh_dim(name: str) -> bool:
    """For points with lat and lon. CDO puts stations along `ncells` too."""
    return bool(CELL_DIMS.fullmatch(name)) and not re.fullmatch("n?cells?", name)


def _are_stations(grid: Grid) -> bool:
    if grid.shape == (1, 1) or grid.is_table or any(map(is_station_name, grid.dims)):
        return True
    if grid.declared == "stations":
        return True
    names = grid.stations or ()
    # A mesh may number its cells.
    if grid.declared == "cells" or any(map(CELL_DIMS.fullmatch, grid.dims)):
        return not all(name.isdigit() for name in names)
    return any(name != str(number) for number, name in enumerate(names, 1))


def _is_surely_mesh(grid: Grid) -> bool:
    """GRIB's points have no dimension, and those of a cubed sphere have three."""
    if grid.declared == "cells" or (grid.kind == "points" and len(grid.dims) in (0, 3)):
        return True
    if grid.located and "clat" not in grid.names:
        return any(map(is_mesh_dim, grid.dims))
    return any(map(CELL_DIMS.fullmatch, grid.dims))


def _given(catalogue: Catalogue, tiles: list[str]) -> np.ndarray | None:
    """From the first file of each tile, or else from `static_files`. None if a tile has none."""
    archive = catalogue.archive
    rows = catalogue.rows()
    _, firsts = np.unique(rows["station"], return_index=True)
    static = filter(archive.is_static, range(len(archive.sources)))
    files: dict[str, list[int]] = defaultdict(list)
    for file in (*rows["file"][firsts].tolist(), *static):
        files[archive.station(file)].append(file)
    found = []
    for tile in tiles:
        lat, lon = (each.ravel() for each in catalogue.cells.uncut[tile].grid.planes())
        fitting = (
            (file, values)
            for file in dict.fromkeys(files[tile] + files[""])
            if (values := archive.areas(file, lat, lon)) is not None
        )
        if not (first := next(fitting, None)):
            return None
        file, values = first
        catalogue.cells.borrowed |= archive.is_static(file)
        found.append(values)
    return np.concatenate(found)
