"""scores.csv against the `scores` package and plain xarray, from the source file and the store."""

from typing import get_args

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scores import continuous, probability

from firnline import FirnlineError
from firnline.results.report import scores as figures
from firnline.train.predict import store, sums
from firnline.train.predict.formulas import FORMULAS
from firnline.train.predict.settings import ScoreName
from tests.quick import command
from tests.train.predict import forecasts
from tests.train.predict.forecasts import STATIONS, forecasts_in, predict, scores_in, weather

pytestmark = pytest.mark.usefixtures("loads")
ALL = list(get_args(ScoreName))
SPLIT = {
    "train": ["2001-01-01", "2001-01-25"],
    "val": ["2001-01-26", "2001-04-30"],
    "test": ["2001-05-01", "2002"],
}
"""So short a training period that the climatology is one mean for each cell."""
DAY = np.timedelta64(1, "D")


def expected(realizations, truth, usual, copies):
    """Each value is repeated by its weight, since some of the package's scores take none."""
    is_scored = truth.notnull().values
    counts = copies.broadcast_like(truth).transpose(*truth.dims).values[is_scored]

    def flat(values):
        values = values.broadcast_like(truth).transpose(..., *truth.dims).values[..., is_scored]
        dims = ("realization", "value")[-values.ndim :]
        return xr.DataArray(np.repeat(values.astype(float), counts, axis=-1), dims=dims)

    members, o, c = flat(realizations), flat(truth), flat(usual)
    f = members.mean("realization")
    found = {
        "rmse": continuous.rmse(f, o),
        "mae": continuous.mae(f, o),
        "bias": continuous.additive_bias(f, o),
        "crps": probability.crps_for_ensemble(members, o, "realization", method="ecdf"),
        "nse": continuous.nse(f, o),
    }
    if np.ptp(f.values):
        found["kge"] = continuous.kge(f, o)
    else:
        found["kge"] = 1 - np.sqrt(2 + (f.mean() / o.mean() - 1) ** 2)
    lengths = np.linalg.norm(f - c) * np.linalg.norm(o - c)
    found["acc"] = np.dot(f - c, o - c) / lengths if lengths else 0
    return {name: float(value) for name, value in found.items()}


@pytest.mark.parametrize("kind", ["grid", "stations", "per_station"])
def test_every_row_equals_an_independent_calculation(campaign, monkeypatch, kind):
    monkeypatch.setattr(store, "_MOST_IN_BLOCK", 32)
    monkeypatch.setattr(sums, "_VALUES_AT_ONCE", 200)
    source = weather(stations=kind != "grid")
    # The band from 30° south to 30° north is half of the globe.
    copies = xr.DataArray([1, 2, 1], {"lat": source.lat}) if kind == "grid" else xr.DataArray(1)
    source.to_netcdf(campaign.path / "weather.nc")
    windows = {"lead": 2, "horizon": 2, "split": SPLIT, "per_station": kind == "per_station"}
    folder = predict(campaign, windows=windows, ensemble=3, scores=ALL)

    model, rows, tas = forecasts_in(folder).isel(member=0), scores_in(folder), source.tas
    assert ",".join(rows) == "forecast,variable,lead,station,score,value,low,high"

    def observed(days_later):
        return tas.reindex(time=model.time + days_later * DAY).assign_coords(time=model.time)

    truth = xr.concat([observed(0), observed(1)], model.lead)
    truth = truth.where(observed(-2).notnull() & model.notnull().all("realization"))
    usual = tas.sel(time=slice(*SPLIT["train"])).astype(float).mean("time")
    baselines = {"persistence": observed(-2), "climatology": usual}
    guesses = {"model": model} | {k: v.expand_dims("realization") for k, v in baselines.items()}
    ids = {} if kind == "grid" else dict(zip(["007", "'=1+1", 'a,"b"'], STATIONS, strict=True))
    assert len(rows) == 3 * 3 * (1 + len(ids)) * len(FORMULAS)
    for (forecast, lead, station), own in rows.groupby(["forecast", "lead", "station"]):
        scored = truth.where(truth.lead == int(lead)) if lead else truth
        scored = scored.where(scored.station == ids[station]) if station else scored
        wanted = expected(guesses[forecast], scored, usual, copies)
        found = dict(zip(own.score, own.value, strict=True))
        assert found == pytest.approx(wanted, rel=1e-5, abs=3e-5)
    assert ((rows.low <= rows.value) & (rows.value <= rows.high)).all()

    drawn = dict(figures.figures(folder, "p"))
    assert ("Skill by station" in drawn) == (kind != "grid")
    error, spread = drawn["Spread and error"].axes[1].lines
    shown = rows.query("forecast == 'model' and score == 'rmse' and lead != '' and station == ''")
    np.testing.assert_allclose(error.get_ydata(), shown.value)
    np.testing.assert_allclose(drawn["Skill by lead"].axes[0].lines[0].get_ydata(), shown.value)
    variance = model.var("realization", ddof=1).where(truth.notnull()) * 4 / 3
    mean = variance.weighted(copies).mean(set(variance.dims) - {"lead"})
    np.testing.assert_allclose(spread.get_ydata(), np.sqrt(mean), rtol=1e-4)


def test_other_scores_take_the_forecasts_over_and_are_verified(campaign, loads, capsys):
    weather().to_netcdf(campaign.path / "weather.nc")
    plain = predict(campaign)
    scored = predict(campaign, scores=["MAE", "crps", "mae"])
    assert not (plain / "scores.csv").exists() and len(loads.read_text().split()) == 1
    assert forecasts_in(scored).equals(forecasts_in(plain))
    rows = scores_in(scored)
    assert list(rows.score[:3]) == ["mae", "crps", "mae"] and set(rows.lead) == {"", "1"}
    np.testing.assert_allclose(rows.value[::2], rows.value[1::2])

    assert command(campaign, capsys, "gc", "--yes")[0] == 0 and not plain.exists()
    assert command(campaign, capsys, "verify", "p")[0] == 0
    (scored / "scores.csv").write_text("")
    status, said = command(campaign, capsys, "verify", "p")
    assert status == 1 and "scores.csv" in said

    chunk = next(file for file in (scored / "predictions.zarr/tas/c").rglob("*") if file.is_file())
    chunk.write_bytes(b"damaged")
    assert scores_in(predict(campaign, scores="mae")).value[0] == rows.value[0]
    assert len(loads.read_text().split()) == 2


def test_a_file_that_the_predictor_read_and_that_has_changed_gives_new_forecasts(
    campaign, monkeypatch
):
    weather().to_netcdf(campaign.path / "weather.nc")
    shift = campaign.path.parent / "shift"
    shift.write_text("0")
    reading = forecasts.MODEL.replace("+ offset", f"+ float(open('{shift}').read())")
    monkeypatch.setattr(forecasts, "MODEL", reading)
    before = forecasts_in(predict(campaign))
    shift.write_text("10")
    assert (forecasts_in(predict(campaign, scores="bias")) > before + 5).any()


def test_sparse_targets_and_missing_forecasts_are_not_passed_over(campaign, monkeypatch):
    source = weather()
    source.tas[101::2] = np.nan
    source.tas[101::2, 0, 0] = 280  # So that the steps are no gaps.
    source.to_netcdf(campaign.path / "weather.nc")
    holed = forecasts.MODEL.replace("+ offset", "+ np.array([0, np.nan])")
    monkeypatch.setattr(forecasts, "MODEL", holed)
    for _ in range(2):
        folder = predict(campaign, scores="rmse", status=1)
        assert not (folder / "scores.csv").exists()
    assert predict(campaign, scores="rmse", accept="missing-forecasts") == folder
    assert len((campaign.path / "loads").read_text().split()) == 1
    assert set(scores_in(folder).forecast) == {"model", "climatology"}
    said = (folder / "manifest.json").read_text()
    assert "scored without persistence" in said and "missing-forecasts" in said


@pytest.mark.parametrize("transform", ["none", "standardize", "anomaly"])
def test_gaps_that_are_not_the_models_own_are_no_refusal(campaign, monkeypatch, transform):
    source = weather(stations=True, days=800)
    source.tas[:700, 0] = np.nan  # This station opens after the training period.
    source.to_netcdf(campaign.path / "weather.nc")
    last = "else forecast + 0 * data.gather(pointers)[:, -1]"
    monkeypatch.setattr(forecasts, "MODEL", forecasts.MODEL.replace("else forecast", last))
    folder = predict(campaign, windows={"transform": transform}, scores="rmse")
    assert forecasts_in(folder).isnull().any() or transform != "none"
    assert scores_in(folder).value.notna().all()


@pytest.mark.parametrize(
    ("values", "floor"), [([0.8, 0.5], None), ([0.8, -1000], -1), ([-2, -3, -1000, -np.inf], -6)]
)
def test_the_stations_figure_cuts_off_outliers_and_never_the_whole_model(values, floor):
    assert figures._floor(pd.DataFrame({"forecast": "model", "value": values})) == floor


def test_mistakes_are_named(campaign):
    weather().to_netcdf(campaign.path / "weather.nc")
    with pytest.raises(FirnlineError, match="`latest` has no truth"):
        predict(campaign, scores="rmse", split="latest")
    with pytest.raises(FirnlineError, match="rmse"):
        predict(campaign, scores="rsme")
