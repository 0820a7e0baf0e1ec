"""The data stages inside real launches."""

import json

import numpy as np
import xarray as xr

from firnline import open_windows
from tests.campaigns import wait_for
from tests.compute.lsf.launches import LSF, finish, kill
from tests.data.ingest.archives import field, save

DATASET = {"files": "data/{member}.nc", "variables": "tas"}


def write_members(campaign):
    for number in (2, 10):
        save(field(40, calendar="standard") + number, campaign.path / f"data/r{number}.nc")


def test_blocks_are_lsf_jobs_side_by_side(campaign, lsf):
    write_members(campaign)
    campaign.configure(datasets={"d": DATASET | {"jobs": 2, "resources": {"cpus": 2}}})
    lsf.hold()
    process = campaign.start(*LSF)
    try:
        lsf.wait_for_jobs(1)
        lsf.start(lsf.jobs()[0])
        wait_for(lambda: len(lsf.jobs()) == 3)  # Both blocks, while neither has started.
        lsf.release()
        finish(process)
    finally:
        kill(process)
    [folder] = campaign.folders("d", "datasets")
    jobs = json.loads((folder / "manifest.json").read_text())["jobs"]
    assert sorted(job["part"] for job in jobs) == ["block-0", "block-1", "main", "scan"]
    store = xr.open_zarr(folder / "data.zarr")
    chosen = store.fields.sel(member="r10", channel="tas", time="2000-02-09")
    np.testing.assert_array_equal(chosen, field(40).tas[-1] + 10)
    campaign.firnline("verify")


def test_staged_population_on_a_frozen_transform_leaves_no_copy(campaign, tmp_path):
    write_members(campaign)
    campaign.env["FIRNLINE_STAGE_DIR"] = str(tmp_path / "scratch")
    campaign.write("prep.py", "def scaled(values):\n    return values / 1000\n")
    sweep = {"windows": "w", "trainer": "forecast", "scheduler": "random", "stage": True}
    sweep |= {"population": 2, "generations": 1, "metric": "val_rmse", "mode": "min"}
    sweep["params"] = {"lr": {"loguniform": [1e-4, 1e-2]}}
    windows = {"dataset": "d", "length": 2, "transform": "prep.py:scaled"}
    campaign.configure(datasets={"d": DATASET}, windows={"w": windows}, sweeps={"s": sweep})
    campaign.run_here()
    assert campaign.lineages("s")[0]["best"]["test"]["test_rmse_persistence"] == 100
    assert [path.name for path in tmp_path.glob("scratch/*/*")] == ["guard"]
    campaign.write("prep.py", "raise SystemExit('the live file was read')")
    inputs, _ = open_windows(campaign.folders("w", "windows")[0] / "manifest.json").train[0]
    np.testing.assert_allclose(inputs[:, 0], (field(2).tas + 2) / 1000)
