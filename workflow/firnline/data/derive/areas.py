"""The areas of a derived dataset's cells."""

import numpy as np
import xarray

from firnline.data.ingest.areas import is_mesh_dim
from firnline.data.ingest.measures import Areas
from firnline.data.ingest.spacing import (
    FEWEST_CELLS,
    areas_around_gaps,
    band_heights,
    estimate_areas,
)
from firnline.data.store.layout import AREA, Header
from firnline.data.windows.weights import area_weights


def areas_of(
    header: Header, dataset: xarray.Dataset, grid: tuple[str, ...], sources: list[Header]
) -> np.ndarray | None:
    """`Header.area`."""
    if header.grid == "regular":
        return areas_around_gaps(header.lat)
    if header.grid == "curvilinear":
        return _of_rows_and_columns(header, sources)
    area = _of_points(header, dataset, grid[0], sources) if header.lat.size > 1 else None
    return None if area is None else area[:, None]


def has_own_areas(dataset: xarray.Dataset, sources: list[Header]) -> bool:
    """Whether the function has changed `cell_area`. Values passed on may be of other cells."""
    if AREA not in dataset.variables or "time" in dataset[AREA].dims:
        return False
    if any(AREA in source.static_channels for source in sources):
        return False
    given = [source.area.ravel() for source in sources if source.area is not None]
    own = np.asarray(dataset[AREA], float)
    return not np.isin(own[~np.isnan(own)], np.concatenate([[], *given])).all()


def _of_rows_and_columns(header: Header, sources: list[Header]) -> np.ndarray | None:
    """The source's, if rows or columns were taken from its midst, which would widen the next."""
    for source in (source for source in sources if source.grid == "curvilinear"):
        is_cut = source.area is not None or source.lat.size > header.lat.size
        if (
            is_cut
            and (area := _cells_of(source).at(header.lat.ravel(), header.lon.ravel())) is not None
        ):
            area = area.reshape(header.lat.shape)
            usual = area_weights(header.grid, header.lat, header.lon)
            if (usual > 2 * area_weights(header.grid, header.lat, header.lon, area)).any():
                return area
    return None


def _of_points(
    header: Header, dataset: xarray.Dataset, dim: str, sources: list[Header]
) -> np.ndarray | None:
    lat, lon, axis = header.lat.ravel(), header.lon.ravel(), dataset[dim]
    stations = [source for source in sources if source.grid == "points" and source.area is None]
    if len(stations) == len(sources):
        return None
    if has_own_areas(dataset, sources) and dataset[AREA].dims == (dim,):
        own = np.asarray(dataset[AREA].values, float)
        return np.where(own >= 0, own, np.nan)
    if dim == "lat":  # Zonal means, or a section along a meridian.
        rows, row_of = np.unique(lat, return_inverse=True)
        return band_heights(rows)[row_of]
    meshes = [source for source in sources if source.grid == "points" and source.area is not None]
    # A coarse mesh's points may be among a fine one's, so a mesh of this size comes first.
    meshes.sort(key=lambda mesh: (not mesh.has_cell_areas, mesh.lat.size != lat.size))
    is_stacked = axis.dtype == object and isinstance(axis.values[0], tuple)
    is_numbered_mesh = is_mesh_dim(dim) and axis.dtype.kind in "iu"
    is_named = bool(header.stations) and not (is_stacked or is_numbered_mesh)
    if is_named:  # Points that were picked and given names are stations.
        names = set(header.stations or ())
        meshes = [m for m in meshes if m.lat.size == lat.size or names <= set(m.stations or ())]
    grids = [source for source in sources if is_stacked and source.grid != "points"]
    for source in meshes + grids:
        if (area := _cells_of(source).at(lat, lon)) is not None:
            return area
    if stations or is_named:
        return None
    is_unplaced = bool(meshes) and dim == "station" and np.isnan(lat).all()
    if is_unplaced and AREA in dataset.coords and dataset[AREA].dims == (dim,):
        return np.asarray(dataset[AREA].values)
    area = estimate_areas(lat, lon)
    if area is None and len(lat) >= FEWEST_CELLS and (is_unplaced or is_mesh_dim(dim)):
        return np.full(len(lat), np.nan)
    return area


def _cells_of(source: Header) -> Areas:
    area = area_weights(source.grid, source.lat, source.lon) if source.area is None else source.area
    return Areas(source.lat.ravel(), source.lon.ravel(), area.ravel())
