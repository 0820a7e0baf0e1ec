"""Small synthetic climate files."""

import warnings

import numpy as np
import xarray as xr


def field(steps=6, rows=3, columns=4, *, start=0, name="tas", calendar="noleap"):
    """Daily values that all differ, and that follow from the day, row and column alone."""
    days = np.arange(start, start + steps)
    values = days[:, None, None] * 100 + np.arange(rows)[:, None] * 10 + np.arange(columns)
    clock = {"units": "days since 2000-01-01", "calendar": calendar}
    return xr.Dataset(
        {name: (("time", "lat", "lon"), values.astype("f4"), {"units": "K"})},
        {
            "time": ("time", days.astype("f8"), clock),
            "lat": ("lat", np.linspace(-30, 60, rows), {"units": "degrees_north"}),
            "lon": ("lon", np.arange(columns) * 360 / columns, {"units": "degrees_east"}),
        },
    )


def at_times(values, units="days since 2000-01-01", calendar="noleap", **more):
    """A `field` with these time stamps."""
    clock = {"units": units, "calendar": calendar}
    return field(len(values), **more).assign_coords(time=("time", np.array(values), clock))


def save(dataset, path, kind="NETCDF4", **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if kind.startswith("zarr"):
            dataset.to_zarr(path, zarr_format=int(kind[-1]), **options)
        else:
            dataset.to_netcdf(path, format=kind, engine="netcdf4", **options)
    return path


def grib_message(values, edition=2, **keys):
    """One field on a regular grid with rows from north to south, 10 degrees apart."""
    import eccodes

    rows, columns = values.shape
    handle = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{edition}")
    grid = {
        "Ni": columns,
        "Nj": rows,
        "latitudeOfFirstGridPointInDegrees": 10 * (rows - 1),
        "latitudeOfLastGridPointInDegrees": 0,
        "longitudeOfFirstGridPointInDegrees": 0,
        "longitudeOfLastGridPointInDegrees": 10 * (columns - 1),
        "iDirectionIncrementInDegrees": 10,
        "jDirectionIncrementInDegrees": 10,
    }
    usual = {"bitsPerValue": 24, "dataDate": 20000101, "dataTime": 0}
    if "typeOfLevel" not in keys:
        usual["level"] = 500
    for key, value in (grid | usual | keys).items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set(handle, "bitmapPresent", int(np.isnan(values).any()))
    order = "F" if keys.get("jPointsAreConsecutive") else "C"
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=9999).ravel(order).astype(float))
    message = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return message


def dates(store):
    return [time.isoformat().removesuffix("T00:00:00") for time in store.time.values]
