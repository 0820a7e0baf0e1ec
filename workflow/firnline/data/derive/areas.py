"""The areas of a derived list of points."""

import numpy as np
import xarray

from firnline.data.ingest.measures import Areas
from firnline.data.ingest.spacing import FEWEST_CELLS, band_heights, estimate_areas
from firnline.data.store.layout import Header


def areas_of(header: Header, axis: xarray.DataArray, sources: list[Header]) -> np.ndarray | None:
    """`Header.area`, flat, for points that lie along `axis`."""
    lat, lon = header.lat.ravel(), header.lon.ravel()
    if axis.name == "lat":  # Zonal means, or a section along a meridian.
        return band_heights(lat)
    meshes = [source for source in sources if source.area is not None]
    is_stacked = axis.dtype == object and isinstance(axis.values[0], tuple)
    if header.stations and not is_stacked:
        # Points that were picked and given names are stations.
        names = set(header.stations)
        meshes = [m for m in meshes if m.lat.size == lat.size or names <= set(m.stations or ())]
    for mesh in meshes:
        assert mesh.area is not None
        area = Areas(mesh.lat.ravel(), mesh.lon.ravel(), mesh.area.ravel()).at(lat, lon)
        if area is not None:
            return area
    has_stations = any(source.grid == "points" and source.area is None for source in sources)
    if has_stations or (header.stations and not is_stacked):
        return None
    if meshes and np.isnan(lat).all() and len(lat) >= FEWEST_CELLS:
        return np.full(len(lat), np.nan)
    return estimate_areas(lat, lon)
