"""Finding a variable's axes: by the config's names, by CF attributes, then by usual names."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from firnline.config.datasets import CALENDARS, DatasetConfig
from firnline.errors import FirnlineError
from firnline.ingest.grids import Grid
from firnline.ingest.series import PRESSURE
from firnline.ingest.variables import Variable
from firnline.store import calendars

_USUAL = {
    "time": "valid_time time t times date xtime time_counter",
    "member": "member members number realization member_id ens ensemble ensemble_member",
    "level": "level lev plev pressure_level isobaricinhpa pressure levels depth height model_level",
    "lat": "lat latitude lats nav_lat xlat lat2d",
    "lon": "lon longitude lons long nav_lon xlong lon2d",
    "station": "station station_name station_id location site",
}
_NAMES = {axis: frozenset(names.split()) for axis, names in _USUAL.items()}
_DEGREES = {"lat": re.compile(r"degrees?[_ ]?n(orth)?"), "lon": re.compile(r"degrees?[_ ]?e(ast)?")}
_HECTOPASCALS = {"pa": 0.01, "kpa": 10.0, "bar": 1000.0} | dict.fromkeys(
    ("hpa", "mb", "mbar", "millibar", "millibars", "hectopascal"), 1.0
)
_RADIANS = ("rad", "radian", "radians")
_BOUNDS = ("_bnds", "_bounds", "_bound")


@dataclass(frozen=True)
class Axes:
    """What each dimension of a variable means. Dimensions of size 1 play no part."""

    time_dims: tuple[str, ...]
    times: np.ndarray | None
    """Seconds since 1970 over `time_dims`; there are two where forecasts have start and step."""
    calendar: str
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
    grid: Grid
    warnings: list[str]


class AxisFinder:
    def __init__(self, data: Variable, file: Mapping[str, Variable], config: DatasetConfig) -> None:
        self.data, self.file, self.config = data, file, config
        self.listed = data.text("coordinates").split()
        self.sizes = dict(zip(data.dims, data.shape, strict=True))
        self.free = list(data.long_dims)
        """The dimensions that have no meaning yet."""
        self.warnings: list[str] = []

    def find(self, static: bool) -> Axes:
        time = self._time(required=not static)
        time_dims = time.long_dims if time else ()
        times, calendar = self._dates(time) if time and not static else (None, "")
        self.free = [dim for dim in self.free if dim not in time_dims]
        lat, lon = (self._position(axis, time_dims) for axis in ("lat", "lon"))
        spatial = {dim for v in (lat, lon) if v for dim in v.long_dims}
        self.free = [dim for dim in self.free if dim not in spatial]
        member_dim, member = self._single("member", self._is_member)
        level_dim, level = self._single("level", self._is_level)
        version_dim = self._claim("expver")
        y_dim, x_dim, grid = self._grid(lat, lon, time_dims)
        if self.free:
            dim = self.free[0]
            raise FirnlineError(
                f"{self.data.name} has a dimension '{dim}' of size {self.sizes[dim]} whose meaning "
                f"the file does not give. Say it, as in `axes: {{member: {dim}}}`; the axes are "
                "time, member, level, lat and lon."
            )
        kind = level.text("units") if level else ""
        factor = _HECTOPASCALS.get(kind.lower())
        levels = [float(text) * (factor or 1) for text in self._labels(level_dim, level)]
        versions = self._labels(version_dim, self.file.get(version_dim or ""))
        return Axes(
            time_dims=time_dims,
            times=times,
            calendar=calendar,
            member_dim=member_dim,
            members=self._labels(member_dim, member) or None,
            level_dim=level_dim,
            levels=levels or None,
            level_kind=PRESSURE if factor else kind,
            version_dim=version_dim,
            versions=tuple(sorted(range(len(versions)), key=lambda i: versions[i].zfill(8))),
            y_dim=y_dim,
            x_dim=x_dim,
            grid=grid,
            warnings=self.warnings,
        )

    def _best(self, axis: str, rank: Callable[[Variable], Any]) -> Variable | None:
        """The variable that the config names, or else the one with the highest true rank."""
        dims = set(self.data.dims)
        fitting = [v for v in self.file.values() if v is not self.data and dims >= set(v.long_dims)]
        named = getattr(self.config.axes, axis, None)
        if found := [v for v in fitting if v.name == named]:
            if axis != "member" and not found[0].numeric:
                raise FirnlineError(f"{named} holds text, and the {axis} needs numbers. Mend it.")
            return found[0]
        if named and axis != "level":  # Surface fields lie beside those on levels.
            self.warnings.append(f"`axes` names '{named}', which is no axis of {self.data.name}.")
        ranked = [(score, v) for v in fitting if (score := rank(v))]
        top = max((score for score, _ in ranked), default=None)
        best = [v for score, v in ranked if score == top]
        if axis != "station" and any(v.labels() != best[0].labels() for v in best[1:]):
            raise FirnlineError(
                f"Both {best[0].name} and {best[1].name} could be the {axis} of {self.data.name}. "
                f"Choose as in `axes: {{{axis}: {best[0].name}}}`."
            )
        return best[0] if best else None

    def _attached(self, variable: Variable) -> bool:
        return variable.name in self.listed or variable.name in self.data.dims

    def _claim(self, dim: str | None) -> str | None:
        if dim not in self.free:
            return None
        self.free.remove(dim)
        return dim

    def _labels(self, dim: str | None, variable: Variable | None) -> list[str]:
        return (
            variable.labels() if variable else list(map(str, range(self.sizes.get(dim or "", 0))))
        )

    def _time(self, required: bool) -> Variable | None:
        def rank(v: Variable) -> Any:
            meaning, usual = v.text("standard_name"), v.name.lower() in _NAMES["time"]
            dated = calendars.is_time_unit(v.text("units"))
            marked = meaning == "time" or v.text("axis") == "T"
            named = usual and (v.name in self.data.dims or v.name.lower() == "time")
            if not v.numeric or not (dated or marked or named):
                return None
            start = meaning == "forecast_reference_time"
            attached = self._attached(v)
            if len(v.long_dims) > 1 and not (attached and (marked or usual)):
                return None  # A field of dates, such as when each cell was observed.
            return len(v.long_dims), dated, not start, meaning == "time", marked, usual, attached

        time = self._best("time", rank)
        if time is None and required:
            raise FirnlineError(
                f"{self.data.name} has no time axis among its dimensions "
                f"({', '.join(self.data.dims)}). Name the variable that holds its times as in "
                "`axes: {time: NAME}`, or move it to `static:`."
            )
        return time

    def _dates(self, time: Variable) -> tuple[np.ndarray, str]:
        calendar, units = self._calendar(time), time.text("units")
        if not calendars.gives_dates(units, calendar):
            # The CDS has given monthly means a `date` such as 19900601.
            digits = time.name == "date" and units in ("", "1") and (time.values > 1e7).all()
            if not (self.config.time_units or digits):
                raise FirnlineError(
                    f"The time axis '{time.name}' has the units '{units}', which give no dates. "
                    "Say what its numbers mean, as in `time_units: months since 1989-01-01`."
                )
            units = self.config.time_units or calendars.ABSOLUTE
        values, stated = time.values, time.text("bounds")
        names = [stated] if stated else [time.name + ending for ending in _BOUNDS]
        bounds = next((self.file[name] for name in names if name in self.file), None)
        if bounds and len(edge := [d for d in bounds.long_dims if d not in time.long_dims]) == 1:
            middles = bounds.values.mean(bounds.long_dims.index(edge[0]))
            width = np.ptp(bounds.values, axis=bounds.long_dims.index(edge[0]))
            if middles.shape == values.shape and np.isfinite(middles).all() and bounds.values.any():
                own = (
                    text if calendars.gives_dates(text := bounds.text("units"), calendar) else units
                )
                if own == units and (np.abs(middles - values) > 1.5 * width + 1).any():
                    self.warnings.append(
                        f"The stamps of '{time.name}' lie far outside their bounds, which date the "
                        f"steps. If the stamps are right, remove {bounds.name} from the file."
                    )
                values, units, stated = middles, own, ""
        if stated:
            self.warnings.append(
                f"The time bounds '{stated}' are absent or empty, so steps are dated by their "
                "stamps, which some models put at the end of a step."
            )
        if time.text("standard_name") == "forecast_reference_time":
            self.warnings.append("Forecasts are dated by their start: no valid time was found.")
        try:
            if not np.isfinite(values).all():
                raise ValueError("some steps have no time, as in a file whose writer was stopped")
            seconds = calendars.decode(values, units, calendar)
            if seconds.size and np.abs(seconds).max() > 1e13:
                raise ValueError("its numbers lie over 300,000 years away")
        except (ValueError, OverflowError) as error:
            raise FirnlineError(
                f"The time axis '{time.name}' ({units}, {calendar} calendar) gives no dates: "
                f"{error}. Mend the file or leave it out."
            ) from None
        return np.rint(seconds).astype(np.int64), calendar

    def _calendar(self, time: Variable) -> str:
        stated, given = (time.text("calendar") or time.text("calendar_type")), self.config.calendar
        if not stated and not given:
            self.warnings.append(
                "No calendar is named, so the standard one is used. Set `calendar:` if it is not."
            )
        calendar = CALENDARS.get(stated.lower()) or given or ("" if stated else "standard")
        if not calendar:
            raise FirnlineError(
                f"The time axis has the calendar '{stated}', which is none of CF's. Name the right "
                "one, as in `calendar: noleap`."
            )
        if given and calendar != given and {calendar, given} != calendars.GREGORIAN:
            raise FirnlineError(
                f"The config says `calendar: {given}` and the file says {stated}. The setting is "
                "for files that name no calendar: remove it, or mend the file."
            )
        return calendar

    def _position(self, axis: str, time_dims: tuple[str, ...]) -> Variable | None:
        def rank(v: Variable) -> Any:
            meaning, units = v.text("standard_name"), v.text("units").lower()
            marked = meaning == {"lat": "latitude", "lon": "longitude"}[axis]
            marked = marked or bool(_DEGREES[axis].fullmatch(units))
            usual = v.name.lower() in _NAMES[axis]
            other = meaning.startswith(("grid_", "projection_")) or units in ("m", "km")
            if not v.numeric or other or not (marked or usual):
                return None
            if set(v.long_dims) - set(time_dims) and v.name in self.listed:
                return 2, len(v.long_dims), marked, usual
            return 1, len(v.long_dims), marked, self._attached(v), usual

        return self._best(axis, rank)

    def _is_member(self, v: Variable) -> Any:
        marked = v.text("standard_name") == "realization" or v.text("axis") == "E"
        return (marked or v.name.lower() in _NAMES["member"]) and (1, marked)

    def _is_level(self, v: Variable) -> Any:
        if not (v.numeric and self._attached(v)):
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
        found = self._best(axis, rank)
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
            return lat_dims[0], lat_dims[1], Grid("curvilinear", lats, lons)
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
            return y, None, Grid("points", lats.ravel(), lons.ravel(), self._stations(y))
        return y, x, Grid("regular", lats.ravel(), lons.ravel())

    def _fixed(self, v: Variable | None, time_dims: tuple[str, ...]) -> tuple[Any, np.ndarray]:
        """A coordinate's dimensions and values, less the time axis that WRF repeats it along."""
        if v is None:
            return (), np.array(np.nan)
        values = np.degrees(v.values) if v.text("units").lower() in _RADIANS else v.values
        if along := [axis for axis, dim in enumerate(v.long_dims) if dim in time_dims]:
            if np.ptp(values, axis=tuple(along)).any():
                raise FirnlineError(f"{v.name} changes with time. Regrid to one fixed grid.")
            values = values.max(axis=tuple(along))
        return tuple(dim for dim in v.long_dims if dim not in time_dims), np.asarray(values)

    def _is_x(self, dim: str) -> bool:
        marked = dim in self.file and self.file[dim].text("axis") == "X"
        return marked or dim.lower() in ("x", "rlon", "i", "nlon", "west_east")

    def _stations(self, dim: str | None) -> tuple[str, ...] | None:
        def rank(v: Variable) -> Any:
            marked = v.text("cf_role") == "timeseries_id"
            usual = v.name.lower() in _NAMES["station"] or v.name == dim
            fits = (marked or usual) and v.long_dims == ((dim,) if dim else ())
            # Plain 0, 1, 2 ... only count the stations, and name none.
            counts = fits and v.numeric and (v.values.ravel() == np.arange(v.values.size)).all()
            return fits and not counts and (marked, not v.numeric)

        found = self._best("station", rank)
        return tuple(found.labels()) if found else None

    def _unlocated(self) -> tuple[str | None, str | None, Grid]:
        dims, self.free = sorted(self.free[-2:], key=self._is_x), self.free[:-2]
        if dims:
            self.warnings.append(
                f"No latitude or longitude was found, so {' and '.join(dims)} are taken for the "
                "grid, and all cells weigh the same in scores. `axes:` can name them."
            )
        if len(dims) < 2:
            dim = dims[0] if dims else None
            nowhere = np.full(self.sizes.get(dim or "", 1), np.nan)
            return dim, None, Grid("points", nowhere, nowhere, self._stations(dim), located=False)
        y, x = (
            v.values
            if (v := self.file.get(dim)) and v.numeric
            else np.arange(self.sizes[dim] * 1.0)
            for dim in dims
        )
        return dims[0], dims[1], Grid("regular", y, x, located=False)
