"""Functions for `derive:`. Each gets lazy xarray Datasets, and returns one."""

import numpy as np
import xarray


def coarse(fine: xarray.Dataset) -> xarray.Dataset:
    return fine.coarsen(lat=4, lon=4, boundary="trim").mean()


def area_mean(fields: xarray.Dataset) -> xarray.Dataset:
    return fields.weighted(np.cos(np.radians(fields.lat))).mean(["lat", "lon"], keep_attrs=True)


def monthly(daily: xarray.Dataset) -> xarray.Dataset:
    return daily.resample(time="MS").mean()


def celsius(kelvin: xarray.Dataset) -> xarray.Dataset:
    # Arithmetic leaves the attribute `units` as it was.
    return kelvin.assign(
        {name: (values - 273.15).assign_attrs(units="degC") for name, values in kelvin.items()}
    )
