"""Latitudes and longitudes, also where they lie in another file than the values."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.variables import Variable

USUAL = {
    "lat": ("lat", "latitude", "lats", "nav_lat", "xlat", "lat2d", "latcell", "xlat_m"),
    "lon": ("lon", "longitude", "lons", "long", "nav_lon", "xlong", "lon2d", "loncell", "xlong_m"),
}
_DEGREES = {"lat": re.compile(r"degrees?[_ ]?n(orth)?"), "lon": re.compile(r"degrees?[_ ]?e(ast)?")}
_RADIANS = ("rad", "radian", "radians")
_STATIONS = ("station", "station_name", "station_id", "location", "site")
_IDS = re.compile(r"(gauge|basin|catchment|site|station|stn|feature)s?(_?(id|code|no|name))?|id")
_ATTRIBUTES = {
    "lat": re.compile(r"((station|site|gauge)_?)?lat(itude)?|geospatial_lat_min"),
    "lon": re.compile(r"((station|site|gauge)_?)?lon(g|gitude)?|geospatial_lon_min"),
}


def says_position(v: Variable, axis: str) -> bool:
    marked = v.text("standard_name") == {"lat": "latitude", "lon": "longitude"}[axis]
    return marked or bool(_DEGREES[axis].fullmatch(v.text("units").lower()))


def is_projected(v: Variable) -> bool:
    other = v.text("standard_name").startswith(("grid_", "projection_"))
    return other or v.text("units").lower() in ("m", "km")


def counts_cells(v: Variable) -> bool:
    """FV3 numbers the rows and columns of a tile, and gives those numbers the units of degrees."""
    named = re.fullmatch("grid_[xy]t?", v.name) and v.values.size > 1
    return bool(named and np.array_equal(v.values, np.arange(v.values.size) + 1))


def curvilinear(lat: np.ndarray, lon: np.ndarray, **more: Any) -> Grid:
    """NEMO writes 0 or -1 for the positions of the land that it does not compute."""
    unknown = (lat == lon) & ((lat == 0) | (lat == -1))
    if unknown.sum() > max(1, len(np.unique(lat[unknown]))) and not unknown.all():
        lat, lon = np.where(unknown, np.nan, lat), np.where(unknown, np.nan, lon)
        return Grid("curvilinear", lat, lon, mended=True, **more)
    return Grid("curvilinear", lat, lon, **more)


def station_names(
    variables: Iterable[Variable], dim: str | None, config: DatasetConfig, by_any_id: bool = False
) -> tuple[str, ...] | None:
    """`by_any_id` is for stations that no positions in their own file tell apart."""

    def rank(v: Variable) -> Any:
        named = v.name == config.axes.station
        marked = named or v.text("cf_role") == "timeseries_id"
        usual = v.name.lower() in _STATIONS or v.name == dim
        other = by_any_id and dim and _IDS.fullmatch(v.name.lower())
        fits = (marked or usual or other) and v.long_dims == ((dim,) if dim else ())
        # Plain 0, 1, 2 ... only count the stations, and name none.
        counts = fits and v.numeric and (v.values.ravel() == np.arange(v.values.size)).all()
        return fits and (named or not counts) and (named, marked, usual, not v.numeric)

    found = max(filter(rank, variables), key=rank, default=None)
    return tuple(found.labels()) if found else None


def placed_by_attributes(grid: Grid, attrs: Mapping[Any, Any]) -> Grid:
    """A station without a position, with the one that its file's attributes give."""
    if grid.located or grid.shape != (1, 1):
        return grid
    try:
        lat, lon = (
            np.array([v for k, v in attrs.items() if names.fullmatch(k.lower())][:1], float)
            for names in _ATTRIBUTES.values()
        )
        is_place = abs(lat.item()) <= 90 and abs(lon.item()) <= 360
    except ValueError:
        return grid
    return replace(grid, lat=lat.ravel(), lon=lon.ravel(), located=True) if is_place else grid


def is_station_name(name: str) -> bool:
    """Of a dimension."""
    return name.lower() in _STATIONS or bool(_IDS.fullmatch(name.lower().removeprefix("n")))


def in_radians(v: Variable) -> bool:
    units = v.text("units").lower()
    mpas = not units and v.name in ("latCell", "lonCell") and np.abs(v.values).max() < 7
    return bool(units in _RADIANS or mpas)


def degrees(v: Variable) -> np.ndarray:
    return np.degrees(v.values) if in_radians(v) else v.values


def grids_in(file: Mapping[str, Variable], config: DatasetConfig) -> Iterator[Grid]:
    """Every grid whose positions a file holds, whether or not a variable lies on it."""

    def candidates(axis: str) -> list[Variable]:
        if (named := getattr(config.axes, axis)) in file:
            return [file[named]]
        return [
            v
            for v in file.values()
            if v.numeric and v.long_dims and not re.search("bnds|bounds|vertices", v.name)
            if v.name.lower() in (*USUAL[axis], f"c{axis}")
            or (says_position(v, axis) and not is_projected(v) and not counts_cells(v))
            # ICON's meshes call their true positions grid_latitude.
            or (axis in v.name.lower() and v.text("units").lower() in _RADIANS)
        ]

    def stem(v: Variable) -> str:
        return re.sub("latitude|longitude|lat|long?", "", v.name.lower())

    lats, lons = candidates("lat"), candidates("lon")
    for lat in lats:
        for lon in (v for v in lons if stem(v) == stem(lat) or len(lats) == len(lons) == 1):
            y, x, names = degrees(lat), degrees(lon), (lat.name, lon.name)
            if lat.long_dims != lon.long_dims:
                if y.ndim == x.ndim == 1:
                    yield Grid("regular", y, x, dims=lat.long_dims + lon.long_dims, names=names)
            elif y.ndim == 2:
                yield curvilinear(y, x, dims=lat.long_dims, names=names)
            elif lat.long_dims[0].lower() == "time" and y.ndim == 3:
                yield Grid("curvilinear", y[0], x[0], dims=lat.long_dims[1:], names=names)
            else:
                own = station_names(file.values(), lat.long_dims[0], config, by_any_id=True)
                own = own if y.ndim == 1 else None
                yield Grid("points", y.ravel(), x.ravel(), own, dims=lat.long_dims, names=names)


def placed_by_name(grid: Grid, names: Sequence[str], known: Sequence[Grid]) -> Grid:
    """Stations, with the positions that they lack taken from the known grids that name them."""
    lat, lon = (values.ravel().copy() for values in grid.planes())
    for other in (other for other in known if other.stations):
        rows = other.station_index.places(names)
        lacking = (rows >= 0) & np.isnan(lat + lon)
        lat[lacking], lon[lacking] = other.lat[rows[lacking]], other.lon[rows[lacking]]
    if np.array_equal(lat, grid.planes()[0].ravel(), equal_nan=True):
        return grid
    return replace(grid, lat=lat, lon=lon, located=True)


def located(grid: Grid, known: Sequence[Grid]) -> Grid:
    """A grid without positions, with those of the known grid that has its stations or shape."""

    def fitted(other: Grid) -> Grid:
        places = {name: place for place, name in enumerate(other.stations or ())}
        is_unique = len(places) == other.lat.size
        if grid.stations and is_unique and places.keys() >= set(grid.stations):
            rows = [places[name] for name in grid.stations]
            return replace(other, lat=other.lat[rows], lon=other.lon[rows])
        if other.shape[::-1] == grid.shape and len(other.dims) == 2:
            same = other.dims == grid.dims[::-1]
            if same or (other.shape != grid.shape and not set(other.dims) & set(grid.dims)):
                lat, lon = other.planes()
                return Grid("curvilinear", lat.T, lon.T, names=other.names)
        return other

    def likeness(other: Grid) -> tuple[int, int]:
        return len(set(other.names) & set(grid.names)), len(set(other.dims) & set(grid.dims))

    fitting = [(likeness(g), fitted(g)) for g in known if fitted(g).shape == grid.shape]
    if not fitting:
        return grid
    top = max(score for score, _ in fitting)
    first, *others = (other for score, other in fitting if score == top)
    for other in others:
        pairs = zip(first.planes(), other.planes(), strict=True)
        if not all(np.allclose(a, b, atol=1e-3, equal_nan=True) for a, b in pairs):
            lat, lon = first.names or ("NAME", "NAME")
            raise FirnlineError(
                f"This has no positions, and those of several grids fit ({first}; {other}). Keep "
                f"one in `static_files`, or choose as in `axes: {{lat: {lat}, lon: {lon}}}`."
            )
    return replace(first, stations=grid.stations or first.stations, declared=grid.declared)
