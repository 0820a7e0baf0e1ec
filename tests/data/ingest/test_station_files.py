"""Synthetic files of stations that could be misread without a trace, beside harmless ones."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from firnline.core.errors import FirnlineError
from tests.data.ingest.archives import dates
from tests.data.ingest.jobs import advice, ingest, refused

DAYS = pd.date_range("2001-01-01", periods=120)
RAIN = np.random.default_rng(0).gamma(1, 2, 120).round(2)
CLOCK = {"units": "days since 2001-01-01"}
RDB = "# Site {0}\nsite_no\tdatetime\tflow\n15s\t20d\t14n\n{0}\t2001-01-01\t1\n"


def table(folder, text, **settings):
    (folder / "a.csv").write_text(text)
    return ingest(folder, files="a.csv", variables="flow", **settings)


def series(folder, name, values, units):
    pd.DataFrame({"date": DAYS, name: values}).to_csv(folder / "a.csv", index=False)
    return {"files": "a.csv", "variables": name, "units": {name: units}}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("#date,flow,t\n2001-01-01,1,2\n#date,t,flow\n2001-01-02,2,1\n", "3 is a second header"),
        ("date flow\n2001-01-01 1\ndate flow\n2001-01-02 2\n", "3 is a second header"),
        (RDB.format("01") + RDB.format("02"), "several sites"),
        ("date,aare,rhein\n2001-01-01,1,2\n", "a column for each station"),
        (",aare,rhein\ndate,flow,flow\n2001-01-01,1,2\n", "a column for each station"),
        ("site,date,flow,unit\na,2001-01-01,1,cfs\nb,2001-01-01,1,m3/s\n", "to one unit"),
        ("site,date,flow\naare,2001-01-01,1\naare.,2001-01-02,1\n", "look like one station"),
        ("site,date,flow\n07,2001-01-01,1\n<b>07</b>&nbsp;,2001-01-02,1\n", "like one station"),
        ("site,date,flow\naare,2001-01-01,1\n**aare**,2001-01-02,1\n", "look like one station"),
    ],
)
def test_tables_that_are_refused_by_name(text, said, tmp_path):
    with pytest.raises(FirnlineError, match=said):
        table(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["date,flow,unit\n2001-01-01,1,m\n2001-01-02,,\n", "date,flow\n,m\n2001-01-01,1\n"]
)
def test_metres_in_a_column_or_a_row_of_units(text, tmp_path):
    assert table(tmp_path, text).open().fields.attrs["channel_units"] == ["m"]


@pytest.mark.parametrize(
    ("clock", "first"),
    [
        ("00:00+01:00", "2001-01-02"),
        ("06:00+01:00", "2001-01-02T05:00:00"),
        ("19:00-0500", "2001-01-03"),
    ],
)
def test_date_format_with_an_offset(clock, first, tmp_path):
    text = f"date,flow\n02/01/2001 {clock},1\n03/01/2001 {clock},2\n"
    result = table(tmp_path, text, table={"date_format": "%d/%m/%Y %H:%M%z"})
    assert dates(result.open())[0] == first


@pytest.mark.parametrize("code", [-7777, -9998, 999999, -(2**31)])
def test_a_code_that_occurs_once(code, tmp_path):
    settings = series(tmp_path, "flow", np.r_[code, RAIN[1:]], "m3/s")
    store = ingest(tmp_path, **settings, **advice(refused(tmp_path, "missing-code", **settings)))
    np.testing.assert_allclose(store.open().fields.squeeze(), np.r_[np.nan, RAIN[1:]], 1e-6)


@pytest.mark.parametrize(("name", "units"), [("precip", "in"), ("PRCP", "mm"), ("p_cum", "mm")])
def test_totals_by_other_names(name, units, tmp_path):
    refused(tmp_path, "running-totals", **series(tmp_path, name, RAIN.cumsum(), units))


@pytest.mark.parametrize(
    ("name", "values", "units"),
    [
        ("drainage_level", RAIN.cumsum(), "m"),
        ("sst", np.where(RAIN < 1, -1.8, RAIN), "degC"),
    ],
)
def test_true_values_that_look_faulty(name, values, units, tmp_path):
    store = ingest(tmp_path, **series(tmp_path, name, values, units)).open()
    np.testing.assert_allclose(store.fields.squeeze(), values, 1e-6)


@pytest.mark.parametrize(("step", "repeats"), [("D", 1), ("h", 1), ("h", 24), ("D", 30)])
def test_rain_whose_amounts_repeat_is_no_total(step, repeats, tmp_path):
    rain = np.random.default_rng(0).gamma(1, 2, (480 // repeats, 30)).round().repeat(repeats, 0)
    times = pd.date_range("2001-01-01", periods=480, freq=step)
    source = xr.Dataset({"rain": (("time", "station"), rain, {"units": "mm"})}, {"time": times})
    source.to_netcdf(tmp_path / "a.nc")
    np.testing.assert_array_equal(ingest(tmp_path, variables="rain").open().fields.squeeze(), rain)


def test_stations_with_their_own_times_are_not_spliced(tmp_path):
    dims, counts = ("place", "obs"), np.arange(10.0).reshape(2, 5)
    name = "place", ["a", "b"], {"cf_role": "timeseries_id"}
    source = xr.Dataset({"flow": (dims, counts)}, {"time": (dims, counts, CLOCK), "station": name})
    source.to_netcdf(tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match="incomplete multidimensional"):
        ingest(tmp_path, variables="flow")
    xr.load_dataset(tmp_path / "a.nc").to_dataframe().dropna(subset="time").to_csv(
        tmp_path / "a.csv"
    )
    store = ingest(tmp_path, files="a.csv", variables="flow").open()
    assert store.station.values.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("method", "step", "values", "check"),
    [
        ("sum", 1, RAIN.cumsum(), "running-totals"),
        ("mean", 7, RAIN, "unlike-steps"),
        ("point", 7, RAIN, None),
    ],
)
def test_ragged_series_keep_their_cell_methods(method, step, values, check, tmp_path):
    days = np.arange(120)
    xr.Dataset(
        {
            "x": ("obs", np.r_[RAIN, values], {"cell_methods": f"time: {method}"}),
            "time": ("obs", np.r_[days, step * days], CLOCK),
            "count": ("station", [120, 120], {"sample_dimension": "obs"}),
        }
    ).to_netcdf(tmp_path / "a.nc")
    if check:
        refused(tmp_path, check, variables="x")
    else:
        assert int(ingest(tmp_path, variables="x").open().fields.count()) == 240


@pytest.mark.parametrize(
    ("check", "odd"),
    [
        ("unlike-steps", np.where(np.arange(120) % 7, np.nan, RAIN)),
        ("missing-code", np.where(np.arange(120) % 24, RAIN, 999.9)),
        ("running-totals", RAIN.cumsum()),
    ],
)
def test_an_odd_station_that_starts_late(check, odd, tmp_path):
    rain = np.random.default_rng(1).gamma(1, 2, (1500, 400)).astype("f4")
    rain[:, 0] *= 500
    rain[:, 7] = np.r_[np.full(1380, np.nan), odd]
    times = pd.date_range("2001-01-01", periods=1500)
    source = xr.Dataset({"rain": (("time", "station"), rain, {"units": "mm"})}, {"time": times})
    source.to_netcdf(tmp_path / "a.nc")
    assert refused(tmp_path, check, variables="rain").startswith("station 7: rain")
