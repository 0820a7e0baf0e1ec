"""One station that is unlike the others. Its refusal repeats, and `accept` goes on from it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from firnline.core.checks.check import Refusal
from firnline.data.ingest import job
from tests.data.ingest.jobs import Result, advice, ingest, job_for, plan_dataset, refused

RAIN = np.random.default_rng(0).gamma(1, 2, 96).round(2)
HOURS = pd.date_range("2001-01-01", periods=96, freq="h")


@pytest.mark.parametrize(
    ("check", "times", "rain"),
    [
        ("unlike-steps", HOURS[::24], RAIN[:4]),
        ("missing-code", HOURS, np.r_[RAIN[1:], -9999]),
        ("running-totals", HOURS, RAIN.cumsum()),
    ],
)
def test_one_of_several_gauges(check, times, rain, tmp_path):
    for name in "abcd":
        pd.DataFrame({"time": HOURS, "rain": RAIN}).to_csv(tmp_path / f"{name}.csv", index=False)
    pd.DataFrame({"time": times, "rain": rain}).to_csv(tmp_path / "z.csv", index=False)
    folder = plan_dataset(tmp_path, files="{station}.csv", variables="rain", units={"rain": "mm"})
    for _ in range(2):
        with pytest.raises(Refusal, match=rf"`accept: \[{check}\]`$"):
            job.run(job_for(folder))
    written = {path: path.stat().st_mtime_ns for path in folder.path.glob("data.zarr/fields/c/*/*")}
    stored = Result(folder, job.run(job_for(folder, accept=[check]))).open().fields
    assert np.nansum(stored[0, :, 0, -1]) == pytest.approx(rain.sum())
    assert folder.accepted() == [check]
    assert written == {path: path.stat().st_mtime_ns for path in written}


@pytest.mark.parametrize(
    ("check", "odd"),
    [
        ("unlike-steps", np.where(np.arange(96) % 24, np.nan, RAIN)),
        ("missing-code", np.where(np.arange(96) % 24, RAIN, 999.9)),
        ("running-totals", RAIN.cumsum()),
        (None, np.where(RAIN < 2, np.nan, RAIN)),
    ],
)
def test_one_station_of_an_array(check, odd, tmp_path):
    rain = ("time", "station"), np.c_[RAIN, 500 * RAIN[::-1], odd], {"units": "mm"}
    xr.Dataset({"rain": rain}, {"time": HOURS, "station": list("abz")}).to_netcdf(tmp_path / "a.nc")
    if check:
        assert refused(tmp_path, check, variables="rain").startswith("station z: rain")
    else:
        np.testing.assert_allclose(
            ingest(tmp_path, variables="rain").open().fields[0, :, 0, 2, 0], odd, 1e-6
        )


def test_deaccumulate_converts_only_the_gauge_that_holds_totals(tmp_path):
    for name, rain in {"a": RAIN, "z": RAIN.cumsum()}.items():
        pd.DataFrame({"time": HOURS, "rain": rain}).to_csv(tmp_path / f"{name}.csv", index=False)
    settings = {"files": "{station}.csv", "variables": "rain", "units": {"rain": "mm"}}
    settings |= advice(refused(tmp_path, "running-totals", **settings))
    stored = ingest(tmp_path, **settings).open().fields[0, 1:, 0, :, 0]
    np.testing.assert_allclose(stored, np.c_[RAIN, RAIN][1:], atol=1e-4)
