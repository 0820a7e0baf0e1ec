"""Where the values of a function's Dataset go in a store."""

from dataclasses import dataclass, replace
from typing import Any

import cftime
import numpy as np
import xarray

from firnline.core.checks.datasets import CHANGED_STATIC, LOST_POSITIONS, UNCLEAR_UNITS
from firnline.core.errors import FirnlineError
from firnline.data.derive.areas import areas_of, has_own_areas
from firnline.data.derive.conversions import describe_outdated_units
from firnline.data.ingest.findings import Doubts
from firnline.data.ingest.settings import CALENDARS
from firnline.data.ingest.timeline import build_timeline
from firnline.data.store.calendars import EPOCH, GREGORIAN, date_text
from firnline.data.store.layout import AREA, AREA_MEANING, Header

_SPELLINGS = {"latitude": "lat", "longitude": "lon"}
_GRIDS = (("lat", "lon"), ("y", "x"))


@dataclass(frozen=True)
class Layout:
    header: Header
    fields: xarray.Dataset
    """The channels, each over member, time and the grid, with time in order."""
    places: np.ndarray
    """The store's step for each of those times."""
    warnings: list[str]


def lay_out(returned: Any, sources: list[Header], doubts: Doubts) -> Layout:
    fixed = {name for source in sources for name in source.static_channels}
    dataset = _with_static(_as_dataset(returned), fixed)
    if AREA in dataset.coords and any(source.has_cell_areas for source in sources):
        # xarray makes a coordinate of a field that is assigned under a coordinate's name.
        is_assigned = dataset[AREA].attrs.get("long_name") != AREA_MEANING
        if is_assigned and has_own_areas(dataset, sources):
            dataset = dataset.reset_coords(AREA)
    for finding in describe_outdated_units(dataset):
        doubts[UNCLEAR_UNITS].note(finding)
    moving = [str(name) for name, values in dataset.items() if "time" in values.dims]
    if not moving or "time" not in dataset.coords:
        raise FirnlineError(
            "No variable has the dimension `time`, with dates. Keep it, as `resample` does and "
            "`groupby` does not."
        )
    grid = _grid(dataset, moving[0])
    static = [str(name) for name in dataset if name not in moving]
    for name, values in dataset.items():
        _require_fit(str(name), values, grid, moving[0])
    if "member" not in dataset.dims:
        one = dataset.coords["member"].item() if "member" in dataset.coords else "0"
        dataset = dataset.drop_vars("member", errors="ignore").assign_coords(member=[one])
    members = [str(name) for name in dataset["member"].values]
    if len(set(members)) < len(members):
        raise FirnlineError("Two members have one name. Give them others with `assign_coords`.")

    seconds, calendar = seconds_of_dates(dataset["time"].values, sources[0].calendar)
    order = np.argsort(seconds, kind="stable")
    timeline = build_timeline([np.unique(seconds)], calendar)
    assert timeline
    places = timeline.place(seconds[order])
    if (repeats := np.flatnonzero(np.diff(places) == 0)).size:
        date = date_text(seconds[order][repeats[0]], calendar)
        raise FirnlineError(f"`time` has the step of {date} twice. Use `drop_duplicates('time')`.")
    fields = dataset[moving] if (np.diff(order) == 1).all() else dataset[moving].isel(time=order)

    frame = (*(dataset.sizes[name] for name in grid), 1, 1)[:2]

    def plane(name: str) -> np.ndarray:
        if name not in dataset.variables or not set(dataset[name].dims) <= set(grid):
            return np.full(frame, np.nan)
        sizes = {dimension: dataset.sizes[dimension] for dimension in grid}
        return np.array(dataset[name].variable.set_dims(sizes).values, float).reshape(frame)

    if (np.abs(plane("lat")) > 90).any():
        raise FirnlineError("`lat` goes beyond 90 degrees. Are lat and lon swapped?")
    units = {name: str(dataset[name].attrs.get("units", "")) for name in (*moving, *static)}
    is_named = len(grid) == 1 and grid[0] in dataset.coords and grid[0] not in _GRIDS[0]
    header = Header(
        members=members,
        times=timeline.times,
        calendar=calendar,
        step_seconds=timeline.step_seconds,
        breaks=timeline.breaks,
        channels=moving,
        static_channels=static,
        units=units,
        grid="points" if len(grid) < 2 else "regular" if grid == _GRIDS[0] else "curvilinear",
        lat=plane("lat"),
        lon=plane("lon"),
        stations=[str(name) for name in dataset[grid[0]].values] if is_named else None,
        static=np.array([plane(name) for name in static], np.float32).reshape(-1, *frame),
        synthetic=any(source.synthetic for source in sources),
    )
    header = replace(header, area=areas_of(header, dataset, grid, sources))
    unstated = [name for name, unit in units.items() if not unit]
    warnings = [
        f"{name} has no units. Set them with `assign_attrs(units=...)`." for name in unstated
    ]
    for name in filter(fixed.__contains__, moving):
        doubts[CHANGED_STATIC].note(
            f"The static field {name} now changes with time, as after a `where` on the whole "
            f"dataset. To keep it as it was, end with `.assign({name}=source.{name})`."
        )
    is_placed = any(np.isfinite(source.lat).any() for source in sources)
    if is_placed and len(grid) == 2 and np.isnan(header.lat).all():
        doubts[LOST_POSITIONS].note(
            f"The grid ({', '.join(grid)}) has no coordinates `lat` and `lon`, so cells cannot "
            "be weighted by their area. Give its positions those names."
        )
    ordered = fields.transpose("member", "time", *grid, missing_dims="ignore")
    return Layout(header, ordered, places, timeline.warnings + warnings)


def _with_static(dataset: xarray.Dataset, names: set[str]) -> xarray.Dataset:
    """`resample` and `groupby` repeat a static field for each step."""
    for name in [name for name in dataset if name in names and "time" in dataset[name].dims]:
        along = [dim for dim in ("member", "time") if dim in dataset[name].dims]
        low, high = (getattr(dataset[name], end)(along, keep_attrs=True) for end in ("min", "max"))
        if low.compute().equals(high := high.compute()):
            dataset = dataset.assign({name: high})
    return dataset


def _as_dataset(returned: Any) -> xarray.Dataset:
    if isinstance(returned, xarray.DataArray) and returned.name is not None:
        returned = returned.to_dataset()
    if not isinstance(returned, xarray.Dataset):
        raise FirnlineError(
            f"It returned a {type(returned).__name__}. Return an xarray Dataset, as in "
            "`values.to_dataset(name='t2m')`."
        )
    for name, size in returned.sizes.items():
        if not size:
            raise FirnlineError(
                f"Its `{name}` is empty. A `slice` must run the way the axis does, and two "
                "datasets are combined only where their coordinates are equal."
            )
    return _with_positions(returned)


def _with_positions(dataset: xarray.Dataset) -> xarray.Dataset:
    """Coordinates that the function has renamed still say that they are lat and lon."""
    for meaning, usual in _SPELLINGS.items():
        found = [
            name
            for name, values in dataset.coords.items()
            if meaning in (name, values.attrs.get("standard_name"))
        ]
        if found and usual not in dataset.variables and usual not in dataset.dims:
            dataset = dataset.rename({found[0]: usual})
        if usual in dataset.indexes and hasattr(bins := dataset.indexes[usual], "mid"):
            dataset = dataset.assign_coords({usual: bins.mid})  # From `groupby_bins`.
    return dataset


def _grid(dataset: xarray.Dataset, name: str) -> tuple[str, ...]:
    own = [str(each) for each in dataset[name].dims if each not in ("member", "time")]
    grid = next((known for known in _GRIDS if set(known) <= set(own)), tuple(own))
    if len(grid) > 2 or len(grid) < len(own):
        raise FirnlineError(
            f"{name} has the dimensions {', '.join(own)} beside member and time, and a grid has "
            "two at most. Select along the others, or make a variable of each of their values."
        )
    return grid


def _require_fit(name: str, values: xarray.DataArray, grid: tuple[str, ...], first: str) -> None:
    own = {str(each) for each in values.dims} - (
        {"member", "time"} if "time" in values.dims else set()
    )
    if own != set(grid):
        raise FirnlineError(
            f"{name} lies over ({', '.join(map(str, values.dims))}), and {first} on the grid "
            f"({', '.join(grid)}). A dataset has one grid, and a field without time is the same "
            "for all members. Derive a dataset for each."
        )
    if values.dtype.kind not in "fiub":
        raise FirnlineError(f"{name} holds {values.dtype}, not numbers. Drop it, or convert it.")


def seconds_of_dates(dates: np.ndarray, usual: str) -> tuple[np.ndarray, str]:
    """With their calendar, which for NumPy's dates is the `usual` one if that is Gregorian."""
    if dates.dtype.kind == "M" and not np.isnat(dates).any():
        seconds = dates.astype("datetime64[s]").astype(np.int64)
        return seconds, usual if usual in GREGORIAN else "proleptic_gregorian"
    if all(isinstance(date, cftime.datetime) for date in dates):
        calendar = CALENDARS[dates[0].calendar]
        return np.round(cftime.date2num(dates, EPOCH, calendar)).astype(np.int64), calendar
    raise FirnlineError(f"`time` holds values such as {dates[0]!r}, which are not all dates.")
