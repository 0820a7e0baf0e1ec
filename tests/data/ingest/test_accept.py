"""A refused dataset is refused again, and goes on from its work once the check is accepted."""

import numpy as np
import pandas as pd
import pytest

from firnline.core.checks.check import Refusal
from firnline.data.ingest import job
from tests.data.ingest.jobs import Result, job_for, plan_dataset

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
