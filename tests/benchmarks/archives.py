"""Large compressed files, a growing archive, and a store in plain xarray. The data is synthetic.

Each side of the first two runs in a fresh process, and is timed after its imports.
"""

import argparse
import gc
import multiprocessing
import os
import resource
import shutil
import statistics
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import netCDF4
import numpy as np

ROUNDS = 5


def write_days(path, days, frame, **storage):
    random, (y, x) = np.random.default_rng(days[0]), np.ogrid[: frame[0], : frame[1]]
    with netCDF4.Dataset(path, "w") as file:
        file.synthetic = "true"
        for name, units, values in (
            ("time", "days since 1950-01-01", days),
            ("lat", "degrees_north", np.linspace(-90, 90, frame[0])),
            ("lon", "degrees_east", np.arange(frame[1]) * 360 / frame[1]),
        ):
            file.createDimension(name, len(values))
            file.createVariable(name, "f8", name).units = units
            file[name][:] = values
        file["time"].calendar = "noleap"
        file.createVariable("tas", "f4", ("time", "lat", "lon"), **storage).units = "K"
        weather = random.standard_normal((len(days), *frame), np.float32)
        file["tas"][:] = weather + 280 + 20 * np.cos(y / 60) + 3 * np.sin(x / 9)


def with_firnline(campaign, cpus):
    import deflate  # noqa: F401

    from firnline.data.ingest import job
    from tests.data.ingest.jobs import job_for, plan_dataset

    folder = plan_dataset(campaign, code="same")
    yield
    job.run(job_for(folder, cpus=cpus))


def with_xarray(campaign, cpus):
    import dask.array
    import xarray
    import zarr  # noqa: F401

    warnings.simplefilter("ignore")
    dask.config.set(scheduler="threads", num_workers=cpus)
    yield
    unchecked = {"data_vars": "minimal", "coords": "minimal", "compat": "override"}
    joined = xarray.open_mfdataset(
        sorted(campaign.glob("*.nc")),
        combine="nested",
        concat_dim="time",
        join="override",
        chunks={"time": 73, "lat": -1, "lon": -1},
        **unchecked,
    )
    joined.drop_encoding().to_zarr(campaign / "results", encoding={"tas": {"compressors": None}})


def with_netcdf4_alone(campaign, cpus):
    yield
    for path in campaign.glob("*.nc"):
        with netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            file["tas"][:]


def _clocks():
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return np.array([time.perf_counter(), sum(u.ru_utime + u.ru_stime for u in used)])


def _measured(side, *arguments):
    multiprocessing.set_start_method("fork", force=True)
    next(work := side(*arguments))
    gc.freeze()  # As a job does after its imports.
    start = _clocks()
    next(work, None)
    return _clocks() - start


def measure(side, campaign, cpus):
    """Wall and CPU seconds."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds = fresh.submit(_measured, side, campaign, cpus).result()
    print(f"  {side.__name__}: {seconds[0]:.2f} s, {seconds[1]:.2f} CPU s")
    return seconds


def compressed(campaign):
    """Four years of a 1 degree field, in chunks of one step and in the library's own. Medians."""
    met = True
    for chunks in ((1, 181, 360), None):
        for year in range(4):
            days, storage = np.arange(365) + 365 * year, {"zlib": True, "complevel": 1}
            write_days(campaign / f"{year}.nc", days, (181, 360), chunksizes=chunks, **storage)
        os.sync()
        rounds, sides = [], (with_firnline, with_xarray, with_netcdf4_alone)
        for side in sides * ROUNDS:
            rounds.append(measure(side, campaign, 2))
            shutil.rmtree(campaign / "results", ignore_errors=True)
            os.sync()
        times = np.median(np.reshape(rounds, (ROUNDS, len(sides), 2)), axis=0)
        (against_xarray, _), (wall, cpu) = times[0] / times[1:]
        print(f"chunks {chunks} against xarray: {against_xarray:.2f}x (at most 1)")
        print(f"against netCDF4 alone: {wall:.2f}x (at most 1.5), CPU {cpu:.2f}x (at most 1.7)")
        met &= against_xarray <= 1 and wall <= 1.5 and cpu <= 1.7
    return met


def growth(campaign):
    """One more month after 30 years of monthly files."""

    def size():
        files = (path.stat() for path in campaign.glob("results/**/*") if path.is_file())
        return sum({status.st_ino: status.st_size for status in files}.values())

    months = np.split(np.arange(365 * 30 + 31), np.arange(1, 361) * 365 // 12)
    for number, days in enumerate(months):
        write_days(campaign / f"{number}.nc", days, (72, 144))
        if number == 359:
            first, stored = measure(with_firnline, campaign, 1), size()
    wall, cpu = measure(with_firnline, campaign, 1) / first
    added = size() / stored - 1
    print(f"one more month: {wall:.3f} of the time, CPU {cpu:.3f}, {added:.3f} of the bytes (0.1)")
    return max(wall, added) <= 0.1


def plain_xarray(campaign, source=None, variable="tas"):
    """Ten members with 110 years of months stored as CERA-20C is; or a given file."""
    import xarray

    from tests.data.ingest.archives import at_times, save
    from tests.data.ingest.jobs import ingest

    if source is None:
        months = at_times(np.arange(1320) * 30, calendar="standard", rows=3, columns=3)
        members, packed = (
            months.expand_dims(number=10, axis=1),
            {"dtype": "i2", "scale_factor": 5.0, "_FillValue": -1},
        )
        source = save(members, campaign / "a.nc", unlimited_dims="time", encoding={"tas": packed})
    store = ingest(campaign, files=str(source), variables=variable).path / "data.zarr"

    def seconds(opener, path, name):
        start = time.process_time()
        with opener(path) as opened:
            opened[name].load()
        return time.process_time() - start

    pairs = [
        (seconds(xarray.open_zarr, store, "fields"), seconds(xarray.open_dataset, source, variable))
        for _ in range(11)
    ]
    ours, theirs = map(statistics.median, zip(*pairs, strict=True))
    print(
        f"open_zarr {ours:.3f} CPU s, open_dataset {theirs:.3f}: {ours / theirs:.1f}x (at most 5)"
    )
    return ours <= 5 * theirs


def main():
    measures = {each.__name__: each for each in (compressed, growth, plain_xarray)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measures", nargs="*", default=list(measures), help=", ".join(measures))
    met = True
    for name in parser.parse_args().measures:
        with tempfile.TemporaryDirectory() as folder:
            met &= measures[name](Path(folder))
    sys.exit(not met)


if __name__ == "__main__":
    main()
