"""Running totals."""

import numpy as np
import pytest
import xarray as xr

from firnline.core.errors import FirnlineError
from firnline.data.store import shards
from tests.data.ingest.archives import dates, grib_message, save
from tests.data.ingest.jobs import advice, ingest, refused
from tests.data.ingest.rainfall import HOURS, rain, showers, stored

equal = np.testing.assert_allclose


def summed(amounts, every):
    return np.concatenate(
        [p.cumsum(0) for p in np.split(amounts, range(every, len(amounts), every))]
    )


def mended(campaign, **settings):
    """What the refusal's own advice gives."""
    settings = {"variables": "tp"} | settings
    result = ingest(campaign, **settings, **advice(refused(campaign, "running-totals", **settings)))
    assert "deaccumulate" not in result.warnings
    return result


@pytest.mark.parametrize("cells", [(3, 4), (1, 1)])
@pytest.mark.parametrize("hours", [1, 6])
def test_daily_totals_from_midnight_in_packed_files(cells, hours, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "_USUAL_BYTES", 7 * 4 * np.prod(cells))
    day = 24 // hours
    amounts = showers(9 * day, cells)
    amounts[0] = 1
    amounts[day] += 99  # More in the first step than in all the day before: nothing falls.
    amounts[day, 0] += np.arange(cells[1])
    source = rain(hours * np.arange(1, 9 * day + 1), summed(amounts, day))
    for n, part in enumerate((slice(day - 1, 3 * day + 1), slice(3 * day + 1, None))):
        packing = {
            "dtype": "i2",
            "scale_factor": 0.004 + n / 999,
            "add_offset": 77.0,
            "_FillValue": -32767,
        }
        save(source.isel(time=part), tmp_path / f"{n}.nc", encoding={"tp": packing})
    result = mended(tmp_path)
    equal(stored(result)[1:], amounts[day:], atol=0.021)
    assert stored(result)[1:].min() >= 0
    assert not result.open().present[0, 0]  # The total before midnight's is in no file.


def test_period_and_gap(tmp_path):
    amounts = showers(96)
    source = rain(np.arange(1, 97), summed(amounts, 24))
    save(source.isel(time=slice(30)), tmp_path / "a.nc")
    save(source.isel(time=slice(30, None)).drop_isel(time=10), tmp_path / "b.nc")
    result = mended(tmp_path, period=["2020-06-02T07", "2021"])
    amounts[40:42] = np.nan
    equal(stored(result), amounts[30:], atol=1e-5)


def test_flux_that_changes_its_sign(tmp_path):
    hours = np.arange(1, 24 * 8 + 1)
    amounts = (0.3 - np.maximum(0, -3 * np.cos(hours / 24 * 2 * np.pi)))[:, None, None]
    amounts = amounts * (1 + showers(len(hours)) / 20)
    save(rain(hours, summed(amounts, 24), "sshf"), tmp_path / "a.nc")
    equal(stored(mended(tmp_path, variables="sshf")), amounts, atol=1e-5)


@pytest.mark.parametrize("kind", ["showers", "sun", "cycle"])
def test_hourly_amounts_get_no_warning(kind, tmp_path):
    hours = np.arange(1, 200)
    series = {"sun": np.maximum(0, -np.cos(hours / 24 * 2 * np.pi)), "cycle": hours % 3 + 1}
    values = series.get(kind, showers(199, (1, 1))).reshape(-1, 1, 1)
    save(rain(hours, values, GRIB_stepType="accum"), tmp_path / "a.nc")
    assert not ingest(tmp_path, variables="tp").warnings


@pytest.mark.parametrize("each_alone", [False, True])
@pytest.mark.parametrize("bucket", [2, 8])
def test_bounds_tell_buckets_and_totals_since_the_start(each_alone, bucket, tmp_path):
    amounts, hours = showers(8), np.arange(1, 9) * 3
    source = rain(hours, summed(amounts, bucket), cell_methods="time: sum")
    source["time_bnds"] = ("time", "two"), np.c_[np.arange(8) // bucket * bucket * 3, hours]
    for n, part in enumerate(np.split(np.arange(8), 8 if each_alone else 1)):
        save(source.isel(time=part), tmp_path / f"{n}.nc")
    plain, result = ingest(tmp_path, variables="tp", accept=["running-totals"]), mended(tmp_path)
    equal(stored(result), amounts, atol=1e-5)
    assert dates(plain.open()) == dates(result.open())
    assert dates(plain.open())[::7] == ["2020-06-01T03:00:00", "2020-06-02"]


def test_later_leads_take_the_total_before_from_their_own_forecast(tmp_path):
    amounts = showers(3 * 8).reshape(3, 8, 3, 4)
    source = (
        rain([0, 24, 48], amounts[:, 0]).expand_dims(step=np.arange(9) * 6, axis=1).copy(deep=True)
    )
    source.step.attrs["units"] = "hours"
    source.tp[:, 0], source.tp[:, 1:] = 0, amounts.cumsum(1)
    save(source, tmp_path / "a.nc")
    equal(
        stored(mended(tmp_path, leads=["18h", "36h"])), amounts[:, 2:6].reshape(12, 3, 4), atol=1e-5
    )
    with pytest.raises(FirnlineError, match="Forecasts overlap") as refusal:
        ingest(tmp_path, variables="tp", deaccumulate="tp")
    result = ingest(tmp_path, variables="tp", deaccumulate="tp", **advice(refusal.value))
    equal(stored(result), amounts[:, :4].reshape(12, 3, 4), atol=1e-5)


def test_wrf_rain_with_its_bucket_counter(tmp_path):
    amounts = showers(30)
    amounts[0] = 0
    emptied, rest = np.divmod(amounts.cumsum(0), 5)
    source = rain(np.arange(30), rest, "RAINNC").assign_attrs(BUCKET_MM=5.0)
    source["I_RAINNC"] = source.RAINNC.dims, emptied.astype("i4")
    save(source, tmp_path / "a.nc")
    equal(stored(ingest(tmp_path, variables="RAINNC", deaccumulate="RAINNC")), amounts, atol=1e-5)


def test_runs_joined_without_a_word(tmp_path):
    amounts = showers(60)
    save(rain(np.arange(1, 61) * 6, summed(amounts, 20), "RAINNC"), tmp_path / "a.nc")
    equal(stored(mended(tmp_path, variables="RAINNC")), amounts, atol=1e-5)


def test_grib_buckets_beside_totals_since_the_start(tmp_path):
    pytest.importorskip("eccodes")
    amounts = showers(4)

    def message(first, last, **keys):
        keys = {"typeOfLevel": "surface", "stepType": "accum", "shortName": "tp"} | keys
        return grib_message(amounts[first:last].sum(0), **keys, stepRange=f"{3 * first}-{3 * last}")

    for last in range(1, 5):
        (tmp_path / f"{last}.nc").write_bytes(message((last - 1) // 2 * 2, last))
    equal(stored(mended(tmp_path)), amounts, atol=1e-3)
    for last in (3, 4):
        (tmp_path / f"{last}.nc").write_bytes(message(2, last) + message(0, last))
    equal(stored(ingest(tmp_path, variables="tp", deaccumulate="tp")), amounts, atol=1e-3)
    for last in range(1, 5):
        (tmp_path / f"{last}.nc").write_bytes(message(last - 1, last))
    assert not ingest(tmp_path, variables="tp").warnings


@pytest.mark.parametrize("setting", [{"deaccumulate": "pt"}, {"missing": {"pt": 1}}])
def test_setting_for_a_variable_that_is_not_read(setting, tmp_path):
    with pytest.raises(ValueError, match="'pt' is not among `variables`"):
        ingest(tmp_path, variables="tp", **setting)


def test_totals_under_a_name_of_the_users_own(tmp_path):
    amounts = showers(96)
    save(rain(np.arange(1, 97), summed(amounts, 24), "precip"), tmp_path / "a.nc")
    equal(stored(mended(tmp_path, variables="precip")), amounts, atol=1e-4)
    save(rain(np.arange(1, 97), amounts, "precip"), tmp_path / "a.nc")
    assert "deaccumulate" not in ingest(tmp_path, variables="precip").warnings


def test_buckets_of_two_steps(tmp_path):
    amounts = showers(40)
    save(rain(np.arange(1, 41) * 3, summed(amounts, 2)), tmp_path / "a.nc")
    equal(stored(mended(tmp_path)), amounts, atol=1e-5)


@pytest.mark.parametrize("hours", [1, 24])
def test_amounts_that_are_taken_for_totals_stay_as_they_are(tmp_path, hours):
    amounts = np.random.default_rng(0).gamma(0.5, 2, (200, 1, 1))
    amounts[:20, 0, 0] = np.arange(1, 21)
    save(rain(np.arange(1, 201) * hours, amounts), tmp_path / "a.nc")
    result = ingest(tmp_path, variables="tp", deaccumulate=["tp"])
    equal(stored(result), amounts, rtol=1e-6)
    assert ("Take it out of `deaccumulate`" in result.warnings) == (hours == 1)


@pytest.mark.parametrize("are_totals", [False, True])
def test_a_forecast_that_cfgrib_padded_in_two_files_is_joined(tmp_path, are_totals):
    amounts = showers(96)
    values = summed(amounts, 24) if are_totals else amounts
    for name, starts, own in (("a", [0, 24], range(47)), ("b", [24, 48, 72], range(47, 96))):
        padded = np.full_like(values, np.nan)
        padded[own] = values[own]
        by_start = padded[starts[0] : starts[-1] + 24].reshape(-1, 24, 3, 4)
        start = {"units": HOURS, "standard_name": "forecast_reference_time", "calendar": "standard"}
        axes = {
            "time": ("time", starts, start),
            "step": ("step", np.arange(1, 25), {"units": "hours"}),
            "lat": [0, 1, 2],
            "lon": [0, 1, 2, 3],
        }
        save(
            xr.Dataset({"tp": (tuple(axes), by_start, {"units": "mm"})}, axes),
            tmp_path / f"{name}.nc",
        )
    result = ingest(tmp_path, variables="tp", **{"deaccumulate": ["tp"]} if are_totals else {})
    equal(stored(result), amounts, atol=1e-5)
    assert not result.warnings


@pytest.mark.parametrize("cells", [(3, 4), (1, 1)])
def test_totals_at_noon_and_midnight_are_refused_and_sunshine_is_not(tmp_path, cells):
    hours, amounts = np.arange(1, 121) * 12, showers(120, cells)
    save(rain(hours, summed(amounts, 2)), tmp_path / "rain/a.nc")
    assert "`deaccumulate: [tp]`" in refused(tmp_path / "rain", "running-totals", variables="tp")
    sun = (1 + 9 * (hours % 24 == 0))[:, None, None] * (1 + amounts / 99)
    save(rain(hours, sun, GRIB_stepType="accum"), tmp_path / "sun/a.nc")
    assert not ingest(tmp_path / "sun", variables="tp").warnings


TOTALS = {"variables": "tp", "deaccumulate": "tp"}


def test_restarts_that_one_cell_can_hide(tmp_path):
    amounts, hours = showers(1200, (1, 1)), np.arange(1, 1201) * 24
    save(rain(hours, summed(amounts, 200)), tmp_path / "a.nc")
    equal(stored(ingest(tmp_path, **TOTALS)), amounts, atol=1e-4)
    late = np.r_[summed(amounts[:1000], 200), summed(amounts[1000:], 7)]
    save(rain(hours, late), tmp_path / "a.nc")
    assert "can hide a restart" in refused(tmp_path, "unclear-restarts", **TOTALS)


def sunshine(hours):
    return np.maximum(0, -np.cos(hours / 24 * 2 * np.pi))[:, None, None]


@pytest.mark.parametrize("cells", [(3, 4), (1, 1)])
@pytest.mark.parametrize(("night", "day"), [(0.3, -3), (-1, -0.5), (5, 1)])
def test_amounts_of_a_flux_are_not_differenced(tmp_path, cells, night, day):
    hours = np.arange(1, 24 * 8 + 1)
    amounts = (night + day * sunshine(hours)) * (1 + showers(len(hours), cells) / 200)
    save(rain(hours, amounts, GRIB_stepType="accum"), tmp_path / "a.nc")
    assert "take it out of `deaccumulate`" in refused(tmp_path, "unclear-restarts", **TOTALS)
    equal(stored(ingest(tmp_path, variables="tp")), amounts, 1e-6)


def test_totals_above_zero_whose_amounts_are_negative_at_night(tmp_path):
    hours = np.arange(1, 24 * 8 + 1)
    amounts = (3 * sunshine(hours + 8) - 0.4) * (1 + showers(len(hours)) / 20)
    assert summed(amounts, 24).min() > 0
    save(rain(hours, summed(amounts, 24)), tmp_path / "a.nc")
    equal(stored(mended(tmp_path)), amounts, atol=1e-5)


def test_signed_total_of_a_run_passes_through_zero(tmp_path):
    hours = np.arange(1, 24 * 6 + 1)
    amounts = 3 * sunshine(hours) - 0.4
    source = rain(hours, amounts.cumsum(0))
    save(source.assign_attrs(SIMULATION_START_DATE="2020-06-01_00:00:00"), tmp_path / "a.nc")
    equal(stored(ingest(tmp_path, **TOTALS)), amounts, atol=1e-4)
    save(source, tmp_path / "a.nc")
    assert "restarts or negative amounts" in refused(tmp_path, "unclear-restarts", **TOTALS)


def test_gauges_that_are_emptied_at_different_hours(tmp_path):
    amounts, hours = showers(240, (2, 1)), np.arange(1, 241)
    totals = summed(amounts, 24)
    totals[:, 1] = np.r_[amounts[:7, 1].cumsum(0), summed(amounts[7:, 1], 24)]
    source = rain(hours, totals)
    for number in (0, 1):
        save(source.isel(lat=[number]), tmp_path / f"{number}.nc")
    equal(stored(mended(tmp_path, files="{station}.nc"))[1:], amounts[1:], atol=1e-5)
    joined = source.isel(lon=0, drop=True).rename_dims(lat="station")
    save(joined.assign_coords(lon=("station", [7.0, 8.0])), tmp_path / "all/a.nc")
    assert "different stations" in refused(tmp_path / "all", "unclear-restarts", **TOTALS)


def test_a_code_among_totals_is_found_before_they_are_differenced(tmp_path):
    totals = summed(showers(96), 24)
    totals[30, 1, 1] = -9999
    save(rain(np.arange(1, 97), totals), tmp_path / "a.nc")
    setting = advice(refused(tmp_path, "missing-code", **TOTALS))
    assert np.isnan(stored(ingest(tmp_path, **TOTALS, **setting))).sum() == 2


@pytest.mark.parametrize("step", [1, 3])
def test_sunshine_of_a_short_day_is_no_total(tmp_path, step):
    hours = np.arange(1, 24 * 8 // step) * step
    values = np.maximum(0, sunshine(hours - 0.7) - 0.75)
    save(rain(hours, values, GRIB_stepType="accum"), tmp_path / "a.nc")
    equal(stored(ingest(tmp_path, variables="tp")), values, 1e-6)


def test_daily_sunshine_that_grows_for_months_is_no_total(tmp_path):
    days = np.arange(365)
    values = (2 - np.cos(days / 365 * 2 * np.pi))[:, None, None]
    save(rain(days * 24, values, GRIB_stepType="accum"), tmp_path / "a.nc")
    equal(stored(ingest(tmp_path, variables="tp")), values, 1e-6)


def test_means_since_the_start_of_a_forecast(tmp_path):
    source = rain([3, 6, 9], showers(3), "flux", cell_methods="time: mean", units="W m-2")
    source["time_bnds"] = ("time", "two"), [[0, 3], [0, 6], [0, 9]]
    save(source, tmp_path / "a.nc")
    assert "deaccumulate" not in refused(tmp_path, "running-totals", variables="flux")
    with pytest.raises(FirnlineError, match="flux is no sum over time"):
        ingest(tmp_path, variables="flux", deaccumulate="flux")
