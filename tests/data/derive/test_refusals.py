"""Functions whose result would mislead, beside the like ones that are right."""

import re

import numpy as np
import pytest
import xarray as xr

from firnline import open_dataset
from tests.campaigns import Campaign
from tests.quick import finish

MONTHLY = "d.resample(time='MS')"


@pytest.fixture
def failed(tmp_path, capsys):
    """Gives the checks that a function fails on synthetic daily rain, temperature and height."""

    def run(body, days=range(90), change=None, calendar="standard", accept=()):
        shape, dims = (len(days), 2, 4), ("time", "lat", "lon")
        noise = np.random.default_rng(0).gamma(1, 2, shape)
        clock = {"units": "days since 2001-01-01", "calendar": calendar}
        source = xr.Dataset(
            {
                "rain": (dims, noise, {"units": "mm"}),
                "tas": (dims, 272 + noise, {"units": "K"}),
                "height": (dims[1:], 1 + noise[0], {"units": "m"}),
            },
            {"time": ("time", list(days), clock), "lat": [0, 60], "lon": [0, 10, 20, 30]},
        )
        if change:
            source["rain"] = change(source.rain)
        if not (tmp_path / "a.nc").exists():
            source.to_netcdf(tmp_path / "a.nc")
        campaign = Campaign(tmp_path)
        campaign.write("prep.py", f"def make(d):\n    return {body}")
        datasets = {
            "d": {"files": "a.nc", "variables": ["rain", "tas"], "static": "height"},
            "new": {"from": "d", "derive": "prep.py:make", "accept": list(accept)},
        }
        run.folder = finish(campaign, datasets=datasets, status=1)[-1]
        said = capsys.readouterr().err
        names = re.findall(r"`accept: \[(.*?)\]`", said)
        assert (run.folder / "manifest.json").exists() != bool(names), said
        return " ".join(names)

    return run


@pytest.mark.parametrize(
    ("body", "days"),
    [
        (f"{MONTHLY}.mean()", range(89)),
        (f"{MONTHLY}.mean().isel(time=slice(-1))", range(10, 100)),
        ("d.sel(time=slice(None, '2001-03-10')).resample(time='ME').sum()", range(90)),
        (f"{MONTHLY}.mean(skipna=False).resample(time='QS-DEC').mean()", range(90)),
        (f"{MONTHLY}.sum(skipna=False).resample(time='QS').mean()", range(85)),
        ("d.coarsen(time=7, boundary='pad').max()", range(90)),
        (
            "d.groupby('time.year').sum().rename(year='time').assign_coords(time=d.time[:1])",
            range(90),
        ),
        (
            "d.groupby(d.time.dt.year).sum().rename(year='time').assign_coords(time=d.time[:1])",
            range(90),
        ),
        (f"{MONTHLY}.sum()", [*range(40), *range(41, 90)]),
        (f"{MONTHLY}.mean()", [*range(35), *range(50, 90)]),
    ],
)
def test_part_of_a_period(failed, body, days):
    assert failed(body, days) == "partial-period"


@pytest.mark.parametrize(
    ("body", "days"),
    [
        (f"{MONTHLY}.sum().resample(time='QE').mean()", range(181)),
        ("d.resample(time='7D').sum()", range(70)),
        (f"{MONTHLY}.mean().isel(time=slice(1, -1))", range(10, 100)),
        ("d.rain.resample(time='MS').first()", range(100)),
        ("d.isel(time=slice(None, None, 7))", range(100)),
        ("d.sel(time=d.time.dt.month == 2).resample(time='YS').mean()", range(730)),
        (f"{MONTHLY}.mean()", [*range(40), *range(41, 90)]),
        (f"{MONTHLY}.sum(skipna=False)", [*range(40), *range(41, 90)]),
        ("d.rain.where(d.rain > 1).resample(time='MS').mean()", range(90)),
        ("d.tas - d.tas.mean('time')", range(90)),
        ("(d.tas * 10).round() / 10 + 2", range(90)),
    ],
)
def test_what_is_right_needs_no_accept(failed, body, days):
    assert not failed(body, days)


def test_accept_goes_on_in_a_models_calendar(failed):
    assert failed(f"{MONTHLY}.mean()", range(89), calendar="360_day") == "partial-period"
    stopped = failed.folder
    assert not failed(f"{MONTHLY}.mean()", accept=["partial-period"])
    assert failed.folder == stopped and open_dataset(stopped).sizes["time"] == 3


def test_a_sum_over_the_gap_of_one_cell(failed):
    def with_gap(rain):
        return rain.where((rain.time != 40) | (rain.lon > 0))

    assert failed(f"{MONTHLY}.sum(min_count=1)", change=with_gap) == "partial-period"


@pytest.mark.parametrize(
    ("body", "check"),
    [
        (f"{MONTHLY}.sum()", "masked-as-zero"),
        ("d.rain.where(d.rain > 1, 0)", "masked-as-zero"),
        ("d.rain.coarsen(lon=2).sum()", "masked-as-zero"),
        (f"{MONTHLY}.sum(min_count=1)", ""),
        ("(d.rain > 1).resample(time='MS').sum().rename('wet_days')", "masked-as-zero"),
        ("(d.tas < 273).resample(time='MS').sum().rename('frost_days')", ""),
        ("d.rain.fillna(0)", ""),
        ("d.rain.fillna(-9999)", "missing-code"),
    ],
)
def test_masked_cells(failed, body, check):
    assert failed(body, change=lambda rain: rain.where(rain.lon > 10)) == check


@pytest.mark.parametrize(
    ("body", "check"),
    [
        (f"{MONTHLY}.mean().tas - 273.15", "unclear-units"),
        ("d.assign(rain=d.rain / 1000)", "unclear-units"),
        ("d.tas.copy(data=d.tas.values - 273.15)", "unclear-units"),
        ("d.rain.copy(data=d.rain.values / 25.4)", "unclear-units"),
        ("d.tas.copy(data=d.tas.values - d.tas.values.mean())", ""),
        ("d.where(d.rain > 1, 0)", "changed-static"),
        ("d.drop_vars(['lat', 'lon'])", "lost-positions"),
    ],
)
def test_lost_meaning(failed, body, check):
    assert failed(body) == check


@pytest.mark.parametrize(
    ("body", "check"),
    [
        ("sum('station')", "masked-as-zero"),
        ("sum('station', skipna=False)", ""),
        ("mean('station')", ""),
    ],
)
def test_a_total_over_stations_with_their_own_periods(failed, body, check, tmp_path):
    rain = np.random.default_rng(0).gamma(1, 2, (90, 2))
    rain[:30, 1] = np.nan
    dims, days = ("time", "station"), xr.date_range("2001", periods=90)
    xr.Dataset(
        {"rain": (dims, rain), "tas": (dims, rain), "height": ("station", [1, 2])}, {"time": days}
    ).to_netcdf(tmp_path / "a.nc")
    assert failed(f"d.rain.{body}") == check


def test_renamed_axes_keep_their_positions(failed):
    assert not failed("d.rename(lat='y', lon='x')")
    assert open_dataset(failed.folder).lat.values.tolist() == [0, 60]
