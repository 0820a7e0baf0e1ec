"""From files to predictions on real data in one launch, checked against plain xarray."""

import runpy
import shutil
from pathlib import Path

import iris_sample_data
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from firnline import load_run
from tests.campaigns import REPO
from tests.compute.lsf.launches import LSF
from tests.data.windows.test_tasks import CLIMATE, needs_real_files

SAMPLES = Path(iris_sample_data.path)


@pytest.fixture
def shipped(campaign):
    shutil.copytree(REPO / "config", campaign.path / "config")
    return campaign


def run(campaign, name, sweep, where=("--cores", "2"), **files):
    for folder, pattern in files.items():
        (campaign.path / "data" / folder).mkdir(parents=True)
        shutil.copy(next(CLIMATE.glob(pattern)), campaign.path / "data" / folder)
    shutil.copy(
        campaign.path / f"config/examples/{name}.yaml", campaign.path / "config/config.yaml"
    )
    campaign.snakemake(*where)
    return predictions(campaign, "held_out"), load_run(campaign.folders(sweep)[0]).lineage.best.test


def predictions(campaign, name):
    return xr.open_zarr(campaign.folders(name, "predictions")[0] / "predictions.zarr").load()


def rmse(error):
    squares = error**2
    weights = np.cos(np.radians(error.lat)) if "lat" in error.dims else xr.DataArray(1)
    return float(squares.weighted(weights).mean() ** 0.5)


def test_a_rollout_with_forcings(shipped):
    made, test = run(shipped, "rollout", "rollout")
    name = "surface_temperature"
    assert made[name].dims == ("member", "time", "lead", "lat", "lon") and made[name].units == "K"
    truth = xr.load_dataset(SAMPLES / "ostia_monthly.nc")[name].rename(
        latitude="lat", longitude="lon"
    )
    truth = truth.sel(lat=made.lat, lon=made.lon, method="nearest")
    errors = made[name].copy()
    for lead in made.lead.values:
        later = truth.shift(time=1 - lead).sel(time=made.time, method="nearest")
        errors.loc[{"lead": lead}] -= later.values
        assert rmse(errors.sel(lead=lead)) == pytest.approx(test[f"test_lead{lead}_rmse"], rel=1e-3)
    assert rmse(errors) == pytest.approx(test["test_rmse"], rel=1e-3)
    latest = predictions(shipped, "next")
    assert str(latest.time.values[0])[:7] == "2010-10" and 290 < latest[name].mean() < 305


def test_downscaling_through_lsf(shipped, lsf):
    made, test = run(shipped, "downscale", "downscale", LSF)
    assert [job["state"] for job in lsf.jobs()] == ["DONE"] * 5
    truth = [
        xr.load_dataset(SAMPLES / f"{m}_north_america.nc").air_temperature for m in ("A1B", "E1")
    ]
    error = made.air_temperature - np.stack([each[-made.sizes["time"] :] for each in truth])
    assert rmse(error) == pytest.approx(test["test_rmse"], rel=1e-3)
    assert (
        test["test_rmse"] < test["test_rmse_climatology"] / 3
        and "test_rmse_persistence" not in test
    )
    said = shipped.firnline("verify", "held_out").stdout
    assert "datasets/coarse" in said and "datasets/fine" in said


@needs_real_files
def test_a_rivers_flow_from_its_weather(shipped):
    made, test = run(shipped, "river", "flow", river="salmon_river_daily/*.nc")
    flow = xr.load_dataset(next(CLIMATE.glob("salmon_river_daily/*.nc"))).qobs
    truth = flow.where(flow >= 0).squeeze(drop=True).sel(time=made.time)
    assert rmse(made.qobs.squeeze(drop=True) - truth) == pytest.approx(test["test_rmse"], rel=1e-4)
    assert test["test_rmse"] < test["test_rmse_climatology"]


@needs_real_files
def test_pretraining_on_an_ensemble_and_fine_tuning(shipped):
    era5 = "era5_monthly_pr_t_invariant/*t2m*.nc"
    made, test = run(
        shipped, "finetune", "finetune", ensemble="cera20c_10members/*t2m*.nc", reanalysis=era5
    )
    truth = xr.load_dataset(next(CLIMATE.glob(era5))).t2m.sel(time=made.time)
    assert rmse(made.t2m - truth.values) == pytest.approx(test["test_rmse"], rel=1e-3)
    assert test["test_rmse"] < test["test_rmse_persistence"] and not shipped.plan().warnings


def test_one_model_for_many_basins(shipped, tmp_path):
    made, test = run(shipped, "basins", "flow")
    kept = REPO / "config/examples/basins"
    gauges = {f.stem: pd.read_csv(f, index_col=0, parse_dates=True) for f in kept.glob("gauges/*")}
    truth = pd.DataFrame({name: gauge.flow for name, gauge in gauges.items()}).loc["2005"]
    error = made.flow.isel(member=0).to_pandas() - truth
    assert error.notna().equals(truth.notna()[error.columns]) and len(error.columns) == 6
    assert np.sqrt(np.nanmean(error**2)) == pytest.approx(test["test_rmse"], rel=1e-4)
    assert (error.std() < truth.std()[error.columns] / 2).all() and made.flow.units == "mm/day"
    assert test["test_rmse"] < test["test_rmse_linear"]

    runpy.run_path(str(REPO / "config/examples/basins.py"))["write"](tmp_path / "written")
    for file in kept.rglob("*.csv"):
        assert file.read_text() == (tmp_path / "written" / file.relative_to(kept)).read_text()


def test_the_other_functions_for_derive():
    functions = runpy.run_path(str(REPO / "config/examples/tasks.py"))
    axes = {"time": xr.date_range("2000-01-01", periods=60), "lat": [0, 60], "lon": [0]}
    values = np.broadcast_to([[300.0], [270.0]], (60, 2, 1))
    daily = xr.Dataset({"t": (tuple(axes), values, {"units": "K"})}, axes)
    index = functions["celsius"](functions["area_mean"](functions["monthly"](daily)))
    assert index.t.values == pytest.approx([16.85, 16.85]) and index.t.units == "degC"
