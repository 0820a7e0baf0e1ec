"""Public climate files, compared with the answers beside them or with another reader."""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray as xr

from firnline.core.errors import FirnlineError
from tests.data.ingest.archives import dates
from tests.data.ingest.jobs import advice, ingest, refused

CLIMATE = Path(__file__).resolve().parents[4] / "shared" / "climate"
REPORTED = CLIMATE.with_name("reported")
CASES = json.loads((CLIMATE / "cases.json").read_text()) if CLIMATE.is_dir() else []
MORE = json.loads((REPORTED / "cases.json").read_text()) if REPORTED.is_dir() else []

pytestmark = pytest.mark.skipif(not CASES, reason="../shared/climate is absent")


def real(campaign, *files, **settings):
    return ingest(campaign, files=[str(CLIMATE / name) for name in files], **settings)


def grib(name, **keys):
    pytest.importorskip("cfgrib")
    options = {"indexpath": "", "filter_by_keys": keys}
    return xr.load_dataset(CLIMATE / "grib_awkward" / name, engine="cfgrib", **options)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case, tmp_path):
    settings = dict(case["dataset"])
    files = settings.pop("files")
    if "refused_naming" in case:
        with pytest.raises(FirnlineError) as refusal:
            real(tmp_path, *files, **settings)
        assert [text for text in case["refused_naming"] if text not in str(refusal.value)] == []
        return
    store, expect = real(tmp_path, *files, **settings).open(), case["expect"]
    times = store.time.values[store.present.any("member")]
    assert store.sizes["member"] == expect["members"]
    assert len(times) == expect["steps_with_data"]
    assert store.sizes["y"] * store.sizes["x"] == expect["cells"]
    months = [f"{time.year:04}-{time.month:02}" for time in times[[0, -1]]]
    assert months == [expect["first_month"], expect["last_month"]]
    assert set(store.channel.values) == set(expect["channels"])
    for name, means in expect["channels"].items():
        values = store.fields.values[:, :, list(store.channel.values).index(name)].astype(float)
        assert np.nanmean(values, (1, 2, 3)) == pytest.approx(means["mean_per_member"], rel=1e-5)
        assert np.nanmean(values[:, -1]) == pytest.approx(means["mean_of_last_step"], rel=1e-5)


@pytest.mark.parametrize(
    ("file", "variable"),
    [
        ("fields_with_missing_values.grib", "t2m"),
        ("lambert_grid.grib", "nlwrs"),
        ("reduced_gg.grib", "u10"),
        ("t_analysis_and_fc_0.grib", "t"),
    ],
)
def test_grib_agrees_with_cfgrib(file, variable, tmp_path):
    expected = grib(file)
    store = real(tmp_path, f"grib_awkward/{file}", variables=variable).open()
    np.testing.assert_array_equal(store.fields.values.squeeze(), expected[variable])
    np.testing.assert_allclose(store.lat, expected.latitude)
    np.testing.assert_allclose(store.lon, expected.longitude)
    times = [np.datetime64(time.isoformat()) for time in store.time.values]
    np.testing.assert_array_equal(times, expected.valid_time.values.ravel())


def test_grib_variables_on_different_levels(tmp_path):
    file = "uv_on_different_levels.grib"
    store = real(tmp_path, f"grib_awkward/{file}", variables=["u", "v"], levels=500).open()
    for place, name in enumerate("uv"):
        expected = grib(file, shortName=name)[name].sel(isobaricInhPa=500)
        np.testing.assert_array_equal(store.fields[0, :, place], expected)


def test_monthly_grib_means_valid_on_different_days(tmp_path):
    file = "cams-egg4-monthly.grib"
    result = real(tmp_path, f"grib_awkward/{file}", variables=["t2m", "aco2rec"])
    assert [time.month for time in result.open().time.values] == [1, 2]
    assert "stamp the same month differently" in result.warnings
    np.testing.assert_array_equal(result.open().fields[0, :, 0], grib(file, shortName="2t").t2m)


@pytest.mark.parametrize(
    ("file", "settings", "cause"),
    [
        ("grib_awkward/forecast_monthly_ukmo.grib", {"variables": "t2m"}, "overlap: first"),
        ("grib_awkward/tp_on_diff*", {"variables": "tp"}, "different grids"),
        ("grib_awkward/uv_*", {"variables": ["u", "v"], "levels": 850}, "v on the levels"),
        ("grib_awkward/uv_*", {"variables": "u"}, "levels: .400, 500, 700, 850, 1000."),
        ("undecodable_time/sst*", {"variables": "sst"}, "time_units"),
        ("bccaq*/*+ANUSPLIN300_{member}_1*.nc", {"variables": "tg_mean"}, "different calendars"),
    ],
)
def test_refusal(file, settings, cause, tmp_path):
    with pytest.raises(FirnlineError, match=cause):
        real(tmp_path, file, **settings)


@pytest.mark.parametrize(
    "file",
    ["era5_cds_new/euroc_2022_all_windows.nc", "era5_cds_old/euroc_2023_all_windows.nc"],
)
def test_hours_picked_from_several_days_keep_their_gaps(file, tmp_path):
    store = real(tmp_path, file, variables="t", levels=500).open()
    expected = xr.load_dataset(CLIMATE / file).t
    expected = expected.sel({expected.dims[1]: 500})
    assert not store.present.all()
    np.testing.assert_allclose(store.fields[0, store.present[0], 0], expected, rtol=1e-6)


@pytest.mark.parametrize("folder", ["cera20c_10members", "era5_monthly_pr_t_invariant"])
def test_invariant_file(folder, tmp_path):
    store = real(tmp_path, f"{folder}/*.nc", variables="t2m", static=["lsm", "z"]).open()
    expected = xr.load_dataset(next((CLIMATE / folder).glob("*invariant.nc")))
    np.testing.assert_allclose(store.static, [expected.lsm[0], expected.z[0]], 1e-6, 1e-7)


@pytest.mark.parametrize("case", MORE, ids=lambda case: case["name"])
def test_reported_case(case, tmp_path):
    settings = {k: str(REPORTED / v) if "files" in k else v for k, v in case["dataset"].items()}
    result = ingest(tmp_path, **settings)
    store = result.open()
    assert list(store.fields.shape) == case["shape"]
    assert store.present.all()
    assert store.time.attrs["breaks"] == []
    early, late = case["date_offset_seconds"]
    for date, expected in zip(np.array(dates(store))[[0, -1]], ("first", "last"), strict=True):
        off = (np.datetime64(date, "s") - np.datetime64(case[expected], "s")).astype(int)
        assert early <= off <= late
    np.testing.assert_allclose(store.fields[0, :6, 0, 0, 0], case["first_cell"], 1e-5)
    np.testing.assert_allclose(store.fields.values.flat[-1], case["last_value"], 1e-5)
    assert "deaccumulate" not in result.warnings
    if settings.pop("deaccumulate", None):
        assert advice(refused(tmp_path, "running-totals", **settings)) == {"deaccumulate": ["tp"]}


@pytest.mark.skipif(not MORE, reason="../shared/reported is absent")
def test_reported_public_files(tmp_path):
    def read(name, variable, **settings):
        return ingest(tmp_path, files=str(REPORTED / "real" / name), variables=variable, **settings)

    month = read("single_via_cfgrib.nc", "t2m").open()
    assert (dates(month), month.fields.item()) == (["2018-01-01"], pytest.approx(274.6272))

    years = read("CESM-LE*", "SST").open()
    assert (years.fields.shape[:2], dates(years)[0]) == ((34, 61), "1955-01-01")
    assert years.fields.values.flat[0] == pytest.approx(17.77786)

    with pytest.raises(FirnlineError, match="45 leads") as refusal:
        read("GMAO*", "RMM1")
    chosen = read("GMAO*", "RMM1", **advice(refusal.value)).open()
    source = xr.load_dataset(next(REPORTED.glob("real/GMAO*")), decode_times=False).RMM1
    np.testing.assert_array_equal(chosen.fields[:, :5, 0, 0, 0], source[0, :, :5])

    masked = np.isnan(read("ds.waveh.5.grib", "shww").open().fields.values[0, 0, 0])
    assert (masked.shape, masked.sum()) == ((1793, 2517), 3_431_422)
    assert (masked[1:] != masked[:-1]).mean() < 0.01  # Coasts, and not stripes.


def test_river_with_an_undeclared_code(tmp_path):
    file, variables = "salmon_river_daily/*.nc", ["rain", "snow", "tmin", "tmax", "pet", "qobs"]
    told = refused(tmp_path, "missing-code", files=str(CLIMATE / file), variables=variables)
    assert told.count("`missing") == 1
    assert "qobs holds -1.2345" in told
    mended = real(tmp_path, file, variables=variables, **advice(told))
    assert np.isnan(mended.open().fields.values).sum() == 1697


def test_time_units_from_the_config(tmp_path):
    file, units = "undecodable_time/sstdata_netcdf.nc", "months since 1981-12-01"
    store = real(tmp_path, file, variables="sst", time_units=units).open()
    assert [time.month for time in store.time.values] == list(range(1, 13))
    with netCDF4.Dataset(CLIMATE / file) as source:
        np.testing.assert_array_equal(store.fields[0, :, 0], source["sst"][:].filled(np.nan))
