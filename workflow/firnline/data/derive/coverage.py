"""Finding derived values that stand for more data than their sources have."""

from collections.abc import Hashable, Iterator, Sequence

import cftime
import numpy as np
import xarray

from firnline.data.derive.layout import seconds_of_dates
from firnline.data.derive.observing import Aggregation, Periods
from firnline.data.store import calendars
from firnline.data.store.dataset import open_dataset
from firnline.data.store.reader import Store

_TOLERATED = 0.2
"""The share of a period that gaps may take from a mean. A sum tolerates none."""


def describe_partial_periods(
    aggregations: Sequence[Aggregation], fields: xarray.Dataset, sources: Sequence[Store]
) -> Iterator[str]:
    """`fields` are the channels that would be stored."""
    short_sums: dict[Hashable, xarray.DataArray] = {}
    for aggregation in aggregations:
        periods = aggregation.periods
        if aggregation.min_count > 1 or periods.data.sizes["time"] < 2:
            continue  # With `min_count`, the function has said how much is enough.
        moving = [name for name, values in periods.data.items() if "time" in values.dims]
        cut = _cut_periods(periods)
        for name in [name for name in moving if name in fields] or moving:
            stored = fields[[name]] if name in fields else fields
            if date := _first_stored(cut, stored):
                yield (
                    f"The data covers only part of the period dated {date}. Leave that step out, "
                    "as `.isel(time=slice(1, -1))` does for the first and the last, or give the "
                    "source a `period` of whole ones."
                )
            gaps = _gappy_periods(aggregation, name, sources, short_sums.get(name))
            if gaps is not None and (date := _first_stored(gaps, stored)):
                yield (
                    f"{name} has gaps in the period dated {date}, and what is left would stand for "
                    "all of it. Pass `skipna=False` to mask such periods, or say how much is "
                    "enough with a sum's `min_count` or with `count()`."
                )
            if aggregation.is_sum:
                short_sums[name] = cut if gaps is None else cut | gaps


def _cut_periods(periods: Periods) -> xarray.DataArray:
    """Whether the data begins or ends within each period."""

    def count(times: np.ndarray) -> xarray.DataArray:
        ones = xarray.DataArray(np.ones(len(times)), {"time": times})
        return xarray.DataArray(periods.group(ones).sum().fillna(0))

    times = np.sort(periods.data["time"].values)
    counts = count(times)
    if periods.size:
        return counts < periods.size
    before, after, is_even = _neighbours(times)
    # A period is cut if one more step at either end would fall into it.
    earlier, later = (
        count(more).reindex_like(counts) for more in (np.r_[before, times], np.r_[times, after])
    )
    cut = ((earlier > counts) | (later > counts)) & counts["time"].isin(counts["time"][[0, -1]])
    if is_even:
        return cut
    return cut & (counts < counts.where(counts > 0).median())  # Such as each year's summer.


def _neighbours(times: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """The date a step before the first, the one after the last, and whether no step is left out."""
    seconds, calendar = seconds_of_dates(times, "standard")
    distances = np.diff(seconds)
    step = float(np.median(distances))
    ends = np.array([seconds[0] - step, seconds[-1] + step])
    if step >= 28 * calendars.DAY:  # Months differ in length, so go to the middle of one.
        year, month, _ = calendars.civil(seconds[[0, -1]], calendar)
        month = month + np.array([-1, 1]) * round(step / calendars.MONTH)
        dates = zip(year.tolist(), month.tolist(), strict=True)
        ends = np.array([calendars.seconds_of(calendar, y, m, 15) for y, m in dates])
    if times.dtype.kind == "M":
        found = ends.astype(np.int64).astype("datetime64[s]").astype(times.dtype)
    else:
        found = cftime.num2date(ends, calendars.EPOCH, calendar)
    return found[:1], found[1:], bool(distances.max() < 1.5 * step)


def _gappy_periods(
    aggregation: Aggregation,
    name: Hashable,
    sources: Sequence[Store],
    short_sums: xarray.DataArray | None,
) -> xarray.DataArray | None:
    """`short_sums` marks the steps that an earlier sum made from part of their period."""
    values = aggregation.periods.data[name]
    own = [source for source in sources if name in source.header.channels] or sources
    # The mean of a satellite's cloud-free days is usual, so on a grid only whole steps count.
    by_cell = aggregation.is_sum or len(set(values.dims) - {"member", "time"}) < 2
    missing = None
    if aggregation.skips_nan and any(_has_gaps(source, name, by_cell) for source in own):
        missing = values.isnull()
        if not by_cell:
            missing = missing.all([dim for dim in values.dims if dim not in ("member", "time")])
    if short_sums is not None and values["time"].isin(short_sums["time"]).all():
        short = _over(short_sums.sel(time=values["time"]), values) & values.notnull()
        missing = short if missing is None else missing | short
    if missing is None:
        return None
    share = aggregation.periods.group(missing.astype("f4")).mean()
    return xarray.DataArray(share > (0 if aggregation.is_sum else _TOLERATED))


def _has_gaps(source: Store, name: Hashable, by_cell: bool) -> bool:
    """Without any, NaN are a fixed mask or the function's own choice, as of wet days."""
    if not (source.present.all() and by_cell):
        return not source.present.all()
    channels = [name] if name in source.header.channels else source.header.channels
    missing = open_dataset(source.path)[channels].isnull()
    return bool((missing.any("time") & ~missing.all("time")).to_dataarray().any())


def _over(chosen: xarray.DataArray, other: xarray.DataArray | xarray.Dataset) -> xarray.DataArray:
    """The same choice on the axes of `other`. Along an axis that differs, any one counts."""
    chosen = chosen.reset_coords(drop=True)
    for dim in [dim for dim in chosen.dims if dim != "time"]:
        if dim in other.indexes and dim in chosen.indexes and other[dim].isin(chosen[dim]).all():
            chosen = chosen.sel({dim: other[dim].values})
        elif dim in other.indexes or other.sizes.get(dim) != chosen.sizes[dim]:
            chosen = chosen.any([dim])
    return chosen


def _first_stored(chosen: xarray.DataArray, stored: xarray.Dataset) -> str | None:
    """The date of the first marked period that has a value in the result."""
    if chosen.sizes["time"] == stored.sizes["time"]:  # The function may have dated them anew.
        chosen = chosen.assign_coords(time=stored["time"].values)
    elif stored["time"].isin(chosen["time"]).all():
        chosen = chosen.sel(time=stored["time"].values)
    else:
        return None
    chosen = _over(chosen, stored)
    steps = np.flatnonzero(chosen.any([dim for dim in chosen.dims if dim != "time"]))
    if not steps.size:
        return None
    found = (chosen & stored.notnull().to_dataarray()).isel(time=steps)
    dates = found["time"].values[found.any([dim for dim in found.dims if dim != "time"]).values]
    if not dates.size:
        return None
    seconds, calendar = seconds_of_dates(dates, "standard")
    return calendars.date_text(seconds[0], calendar)


def describe_uneven_sums(
    summed: Sequence[xarray.Dataset], sources: Sequence[Store]
) -> Iterator[str]:
    """A total over stations would jump whenever one of them starts, ends or has a gap."""
    for name, values in (item for data in summed for item in data.items()):
        cells = [dim for dim in values.dims if dim not in ("member", "time")]
        own = [source for source in sources if name in source.header.channels]
        # On a grid, a mask that moves is usual: sea ice, snow, a satellite's swath.
        if cells != ["station"] or "time" not in values.dims or not own:
            continue
        if _comes_and_goes(values) and any(
            _comes_and_goes(open_dataset(source.path)[name]) for source in own
        ):
            yield (
                f"{name} is summed over stations, and those that have a gap would count as 0. Pass "
                "`skipna=False` to mask such steps, or take the `mean`."
            )


def _comes_and_goes(values: xarray.DataArray) -> bool:
    """Whether a cell that has values lacks one in a step that others have."""
    known = values.notnull()
    cells = [dim for dim in values.dims if dim not in ("member", "time")]
    return bool((~known & known.any("time") & known.any(cells)).any())


def describe_zeros(result: Store, channels: Sequence[str], source: Store) -> Iterator[str]:
    """Look among these `channels` for zeros in places where the source has no data."""
    made, given = open_dataset(result.path), open_dataset(source.path)
    is_stepwise = result.header.step_seconds == source.header.step_seconds
    for name in channels:
        zero = made[name] == 0
        if name not in source.header.channels:
            # It may come from any channel, so the zeros must follow that one's mask.
            zero = zero.all("time").compute()
            masks = (given[each].isnull().all("time") for each in source.header.channels)
            found = bool(zero.any()) and any(_follows(zero, mask.compute()) for mask in masks)
        else:
            masked = given[name].isnull()
            if not is_stepwise:
                zero, masked = zero.all("time"), masked.all("time")
            zero, masked = _aligned(zero, masked)
            found = bool(zero.size and (zero & masked).any())
        if found:
            yield (
                f"{name} is 0 where its source has no data. A `sum` counts NaN as 0 unless it has "
                "`skipna=False`, and a comparison with NaN is false. After a comparison, mask "
                "these places again, as in `(rain > 1).where(rain.notnull())`."
            )


def _follows(zero: xarray.DataArray, masked: xarray.DataArray) -> bool:
    """Whether all masked places are zero, and some other place is not."""
    zero, masked = _aligned(zero, masked)
    return bool(masked.any() and (zero | ~masked).all() and not zero.all())


def _aligned(zero: xarray.DataArray, masked: xarray.DataArray) -> tuple[xarray.DataArray, ...]:
    """Both at the places that the result shares with its source."""
    zero, masked = zero.reset_coords(drop=True), masked.reset_coords(drop=True)
    if not zero["member"].isin(masked["member"]).all():
        masked = masked.all("member")
    for dim in masked.dims:
        is_named = dim in zero.indexes and dim in masked.indexes
        is_resized = zero.sizes.get(dim) != masked.sizes[dim]
        if is_named and is_resized and dim in ("lat", "lon"):
            masked = masked.sortby(dim).reindex({dim: zero[dim]}, method="nearest")
        elif is_resized and not is_named:  # As after a mean along it.
            masked = masked.all([dim])
    return xarray.align(zero, masked, join="inner")
