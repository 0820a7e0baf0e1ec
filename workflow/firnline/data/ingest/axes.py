"""Finding a variable's axes: by the config's names, by CF attributes, then by usual names."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest import positions
from firnline.data.ingest.coordinates import Coordinates
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.leads import is_lead_name
from firnline.data.ingest.series import PRESSURE
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.variables import Variable

_USUAL = {
    "member": "member members number realization member_id ens ensemble ensemble_member",
    "level": "level lev plev pressure_level isobaricinhpa pressure levels depth height model_level",
    "tile": "tile tiles ntiles face faces nface nfaces nf panel",
}
_NAMES = {axis: frozenset(names.split()) for axis, names in _USUAL.items()}
_IMAGE_DIMS = re.compile(r"n?[xy](c|dim)?|(n_?|number_of_)?(row|col|column|line|element|pixel)s?")
_HECTOPASCALS = {"pa": 0.01, "kpa": 10.0, "bar": 1000.0} | dict.fromkeys(
    ("hpa", "mb", "mbar", "millibar", "millibars", "hectopascal"), 1.0
)


@dataclass(frozen=True)
class Axes:
    """What each dimension of a variable means. Dimensions of size 1 play no part."""

    member_dim: str | None
    members: list[str] | None
    level_dim: str | None
    levels: list[float] | None
    level_kind: str
    version_dim: str | None
    versions: tuple[int, ...]
    """The places along old CDS's `expver`, final data first."""
    y_dim: str | None
    x_dim: str | None
    cell_dims: tuple[str, ...]
    """In place of those two, for tiles or faces, whose cells become one list of points."""
    grid: Grid
    warnings: list[str]


class AxisFinder(Coordinates):
    def __init__(self, data: Variable, file: Mapping[str, Variable], config: DatasetConfig) -> None:
        super().__init__(data, file, config)
        self.sizes = dict(zip(data.dims, data.shape, strict=True))
        self.free = list(data.long_dims)
        """The dimensions that have no meaning yet."""
        self.cell_dims: tuple[str, ...] = ()

    def find(self, time_dims: tuple[str, ...]) -> Axes:
        self.free = [dim for dim in self.free if dim not in time_dims]
        lat, lon = (self._position(axis, time_dims) for axis in ("lat", "lon"))
        numbered = all(v and positions.counts_cells(v) for v in (lat, lon))
        if numbered:
            lat = lon = None
        spatial = {dim for v in (lat, lon) if v for dim in v.long_dims}
        self.free = [dim for dim in self.free if dim not in spatial]
        member_dim, member = self._single("member", self._is_member)
        level_dim, level = self._single("level", self._is_level)
        version_dim = self._claim("expver")
        for dim in (dim for dim in self.free if is_lead_name(dim) and dim not in self.file):
            raise FirnlineError(
                f"The leads of {self.data.name} along '{dim}' have no values, so its steps have no "
                f"dates. Name the variable that holds them as in `axes: {{lead: NAME}}`, or keep "
                f"them as members with `axes: {{member: {dim}}}`."
            )
        y_dim, x_dim, grid = self._grid(lat, lon, time_dims)
        dims = self.cell_dims or tuple(filter(None, (y_dim, x_dim)))
        names = (lat.name, lon.name) if lat and lon else tuple(self.listed)
        if self.free:
            dim = self.free[0]
            raise FirnlineError(
                f"{self.data.name} has a dimension '{dim}' of size {self.sizes[dim]} whose meaning "
                f"the file does not give. Say it, as in `axes: {{member: {dim}}}`; the axes are "
                "time, lead, member, level, lat and lon."
            )
        kind = level.text("units") if level else ""
        factor = _HECTOPASCALS.get(kind.lower())
        levels = [float(text) * (factor or 1) for text in self._labels(level_dim, level)]
        versions = self._labels(version_dim, self.file.get(version_dim or ""))
        return Axes(
            member_dim=member_dim,
            members=self._labels(member_dim, member) or None,
            level_dim=level_dim,
            levels=levels or None,
            level_kind=PRESSURE if factor else kind,
            version_dim=version_dim,
            versions=tuple(sorted(range(len(versions)), key=lambda i: versions[i].zfill(8))),
            y_dim=y_dim,
            x_dim=x_dim,
            cell_dims=self.cell_dims,
            grid=replace(grid, dims=dims, names=names, mended=grid.mended or numbered),
            warnings=self.warnings,
        )

    def _claim(self, dim: str | None) -> str | None:
        if dim not in self.free:
            return None
        self.free.remove(dim)
        return dim

    def _labels(self, dim: str | None, variable: Variable | None) -> list[str]:
        return (
            variable.labels() if variable else list(map(str, range(self.sizes.get(dim or "", 0))))
        )

    def _position(self, axis: str, time_dims: tuple[str, ...]) -> Variable | None:
        def rank(v: Variable) -> Any:
            marked = positions.says_position(v, axis)
            usual = v.name.lower() in positions.USUAL[axis]
            mesh = v.name == f"c{axis}" and v.text("units").startswith("rad")  # ICON
            if not v.numeric or not (mesh or ((marked or usual) and not positions.is_projected(v))):
                return None
            if not v.long_dims and sum(map(self._is_horizontal, self.free)) > 1:
                return None  # Such as the point below a satellite, beside its image.
            if set(v.long_dims) - set(time_dims) and v.name in self.listed:
                return 2, len(v.long_dims), marked, usual
            return 1, len(v.long_dims), marked, self.attached(v), usual

        return self.best(axis, rank)

    def _is_horizontal(self, dim: str) -> bool:
        v = self.file.get(dim)
        marked = v and (v.text("axis") in ("X", "Y") or "projection_" in v.text("standard_name"))
        return bool(marked or _IMAGE_DIMS.fullmatch(dim.lower()))

    def _is_member(self, v: Variable) -> Any:
        marked = v.text("standard_name") == "realization" or v.text("axis") == "E"
        return (marked or v.name.lower() in _NAMES["member"]) and (1, marked)

    def _is_level(self, v: Variable) -> Any:
        if not (v.numeric and self.attached(v)):
            return None
        pressure = v.text("units").lower() in _HECTOPASCALS
        marked = pressure or v.text("axis") == "Z" or "positive" in v.attrs
        usual = v.name.lower() in _NAMES["level"]
        return (marked or usual) and (v.name in self.data.dims, marked, pressure, usual)

    def _single(self, axis: str, test: Callable[[Variable], Any]) -> tuple[Any, Variable | None]:
        """The dimension and coordinate of an axis, either of which may be absent."""

        def rank(v: Variable) -> Any:
            along = v.long_dims
            fits = len(along) < 2 and set(self.free) >= set(along)
            return fits and (score := test(v)) and (len(along), score)

        named = getattr(self.config.axes, axis)
        if named in self.free and named not in self.file:
            return self._claim(named), None
        found = self.best(axis, rank)
        if found and found.long_dims:
            if len(found.long_dims) > 1 or not (dim := self._claim(found.long_dims[0])):
                raise FirnlineError(
                    f"{found.name} runs along another axis, so it cannot be the {axis}. Correct "
                    "`axes:`."
                )
            return dim, found
        bare = self._claim(next((dim for dim in self.free if dim.lower() in _NAMES[axis]), None))
        return bare, None if bare else found

    def _grid(
        self, lat: Variable | None, lon: Variable | None, time_dims: tuple[str, ...]
    ) -> tuple[str | None, str | None, Grid]:
        tiled = any(dim.lower() in _NAMES["tile"] for dim in self.free)
        if not (lat or lon) and tiled and len(self.free) == 3:
            return self._unlocated_tiles()
        if not (lat or lon):
            return self._unlocated()
        (lat_dims, lats), (lon_dims, lons) = (self._fixed(v, time_dims) for v in (lat, lon))
        if np.abs(lats[np.isfinite(lats)]).max(initial=0) > 90.01:
            raise FirnlineError(
                f"The latitudes of {self.data.name} lie beyond 90 degrees. Name the right "
                "variables as in `axes: {lat: NAME, lon: NAME}`."
            )
        if len(lat_dims) == 2 and set(lat_dims) == set(lon_dims):
            lons = lons if lon_dims == lat_dims else lons.T
            if self._is_x(lat_dims[0]) and not self._is_x(lat_dims[1]):
                lat_dims, lats, lons = lat_dims[::-1], lats.T, lons.T
            return lat_dims[0], lat_dims[1], positions.curvilinear(lats, lons)
        if len(lat_dims) > 2 and lat_dims == lon_dims:
            self.cell_dims = lat_dims
            return None, None, Grid("points", lats.ravel(), lons.ravel())
        if max(len(lat_dims), len(lon_dims)) > 1:
            raise FirnlineError(
                f"The latitudes of {self.data.name} run along {lat_dims} and its longitudes along "
                f"{lon_dims}, which is no grid that Firnline reads. Regrid it, or correct `axes:`."
            )
        y, x = (dims[0] if dims else None for dims in (lat_dims, lon_dims))
        if y != x and any(v and v.long_dims and np.isnan(v.values).any() for v in (lat, lon)):
            raise FirnlineError(
                f"Some latitudes or longitudes of {self.data.name} are missing. Fetch it again."
            )
        if y == x:
            stations = positions.station_names(self.fitting, y, self.config)
            return y, None, Grid("points", lats.ravel(), lons.ravel(), stations)
        return y, x, Grid("regular", lats.ravel(), lons.ravel())

    def _fixed(self, v: Variable | None, time_dims: tuple[str, ...]) -> tuple[Any, np.ndarray]:
        """A coordinate's dimensions and values, less the time axis that WRF repeats it along."""
        if v is None:
            return (), np.array(np.nan)
        values = positions.degrees(v)
        if along := [axis for axis, dim in enumerate(v.long_dims) if dim in time_dims]:
            if np.ptp(values, axis=tuple(along)).any():
                raise FirnlineError(f"{v.name} changes with time. Regrid to one fixed grid.")
            values = values.max(axis=tuple(along))
        return tuple(dim for dim in v.long_dims if dim not in time_dims), np.asarray(values)

    def _is_x(self, dim: str) -> bool:
        marked = dim in self.file and self.file[dim].text("axis") == "X"
        return marked or dim.lower() in ("x", "rlon", "i", "nlon", "west_east", "grid_xt")

    def _unlocated_tiles(self) -> tuple[None, None, Grid]:
        self.cell_dims, self.free = tuple(self.free), []
        nowhere = np.full(math.prod(self.sizes[dim] for dim in self.cell_dims), np.nan)
        return None, None, Grid("points", nowhere, nowhere, located=False)

    def _unlocated(self) -> tuple[str | None, str | None, Grid]:
        dims, self.free = sorted(self.free[-2:], key=self._is_x), self.free[:-2]
        if len(dims) < 2:
            dim = dims[0] if dims else None
            nowhere = np.full(self.sizes.get(dim or "", 1), np.nan)
            stations = positions.station_names(self.fitting, dim, self.config, by_any_id=True)
            return dim, None, Grid("points", nowhere, nowhere, stations, located=False)
        y, x = (
            v.values
            if (v := self.file.get(dim)) and v.numeric
            else np.arange(self.sizes[dim] * 1.0)
            for dim in dims
        )
        return dims[0], dims[1], Grid("regular", y, x, located=False)
