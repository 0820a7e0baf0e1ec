"""Ingest of many small synthetic files: against xarray, and against ten times as many.

Each side runs in a fresh process on one core. Times are CPU seconds after the imports.
"""

import argparse
import glob
import multiprocessing
import os
import shutil
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import netCDF4
import numpy as np

FRAME = (64, 64)


def write_archive(folder, count, variables):
    folder.mkdir()
    random = np.random.default_rng(0)
    for day in range(count):
        with netCDF4.Dataset(folder / f"day{day:06}.nc", "w") as file:
            file.synthetic = "true"
            for name, units, values in (
                ("time", "days since 1950-01-01", [day]),
                ("lat", "degrees_north", np.linspace(20, 60, FRAME[0])),
                ("lon", "degrees_east", np.linspace(0, 40, FRAME[1])),
            ):
                file.createDimension(name, len(values))
                file.createVariable(name, "f8", name).units = units
                file[name][:] = values
            file["time"].calendar = "standard"
            for name in variables:
                file.createVariable(name, "f4", ("time", "lat", "lon")).units = "K"
                file[name][:] = random.random((1, *FRAME), np.float32)


def with_firnline(campaign, pattern, variables):
    from firnline.data.ingest import job
    from tests.data.ingest.jobs import job_for, plan_dataset

    yield
    job.run(job_for(plan_dataset(campaign, files=pattern, variables=variables)))


def with_xarray(campaign, pattern, variables):
    import dask.array
    import xarray
    import zarr  # noqa: F401

    warnings.simplefilter("ignore")
    dask.config.set(scheduler="synchronous")
    yield
    # Every check across files is off.
    joined = xarray.open_mfdataset(
        sorted(glob.glob(str(campaign / pattern))),
        engine="netcdf4",
        combine="nested",
        concat_dim="time",
        data_vars="minimal",
        coords="minimal",
        compat="override",
        join="override",
    )
    encoding = {name: {"compressors": None} for name in variables}
    joined.chunk(time=512).to_zarr(campaign / "results", encoding=encoding)


def _measured(side, *arguments, together=None):
    work = side(*arguments)
    next(work)
    if together:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        together.wait()
    start = time.process_time()
    next(work, None)
    seconds = time.process_time() - start
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return seconds, int(status["VmHWM"].split()[0]) / 1024


def measure(side, campaign, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        seconds, megabytes = fresh.submit(_measured, side, campaign, *arguments).result()
    shutil.rmtree(campaign / "results")
    print(f"{side.__name__} {arguments[0]}: {seconds:.1f} s, {megabytes:.0f} MB")
    return seconds, megabytes


def measure_together(sides, campaign, *arguments):
    """The sides take turns on one core, so that a change in the machine's speed meets them all."""
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, ProcessPoolExecutor(len(sides), context) as fresh:
        start = manager.Barrier(len(sides))
        runs = [fresh.submit(_measured, s, campaign, *arguments, together=start) for s in sides]
        results = [run.result() for run in runs]
    shutil.rmtree(campaign / "results")
    for side, (seconds, megabytes) in zip(sides, results, strict=True):
        print(f"{side.__name__} {arguments[0]}: {seconds:.1f} s, {megabytes:.0f} MB")
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--variables", type=int, default=2)
    given = parser.parse_args()
    variables = [f"v{number}" for number in range(given.variables)]
    with tempfile.TemporaryDirectory() as folder:
        campaign = Path(folder)
        write_archive(campaign / "all", 10 * given.files, variables)
        (campaign / "some").mkdir()
        for path in sorted((campaign / "all").iterdir())[: given.files]:
            os.link(path, campaign / "some" / path.name)
        theirs, _ = measure(with_xarray, campaign, "some/*.nc", variables)
        ours, memory = measure(with_firnline, campaign, "some/*.nc", variables)
        tenfold, more_memory = measure(with_firnline, campaign, "all/*.nc", variables)
    print(f"faster than open_mfdataset().to_zarr(): {theirs / ours:.1f}x (at least 3)")
    print(f"time for ten times the files: {tenfold / ours:.1f}x (at most 12)")
    print(f"memory for ten times the files: {more_memory / memory:.2f}x (at most 1.5)")
    met = theirs >= 3 * ours and tenfold <= 12 * ours and more_memory <= 1.5 * memory
    sys.exit(not met)


if __name__ == "__main__":
    main()
