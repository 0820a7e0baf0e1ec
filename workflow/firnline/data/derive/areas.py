"""The areas of a derived list of points."""

import numpy as np
import xarray

from firnline.data.ingest.measures import Areas
from firnline.data.ingest.spacing import FEWEST_CELLS, band_heights, estimate_areas
from firnline.data.store.layout import Header
from firnline.data.windows.weights import area_weights


def areas_of(header: Header, axis: xarray.DataArray, sources: list[Header]) -> np.ndarray | None:
    """`Header.area`, flat, for points that lie along `axis`."""
    lat, lon = header.lat.ravel(), header.lon.ravel()
    stations = [source for source in sources if source.grid == "points" and source.area is None]
    if len(stations) == len(sources):
        return None
    if axis.name == "lat":  # Zonal means, or a section along a meridian.
        rows, row_of = np.unique(lat, return_inverse=True)
        return band_heights(rows)[row_of]
    meshes = [source for source in sources if source.area is not None]
    is_stacked = axis.dtype == object and isinstance(axis.values[0], tuple)
    if header.stations and not is_stacked:
        # Points that were picked and given names are stations.
        names = set(header.stations)
        meshes = [m for m in meshes if m.lat.size == lat.size or names <= set(m.stations or ())]
    grids = [source for source in sources if is_stacked and source.grid != "points"]
    for source in meshes + grids:
        if (area := _cells_of(source).at(lat, lon)) is not None:
            return area
    if stations or (header.stations and not is_stacked):
        return None
    if meshes and axis.name == "station" and np.isnan(lat).all() and len(lat) >= FEWEST_CELLS:
        return np.full(len(lat), np.nan)
    return estimate_areas(lat, lon)


def _cells_of(source: Header) -> Areas:
    area = area_weights(source.grid, source.lat, source.lon) if source.area is None else source.area
    return Areas(source.lat.ravel(), source.lon.ravel(), area.ravel())
