"""Held-out steps that training has seen are refused, and ordinary data that looks so is not."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from firnline import open_windows
from firnline.core.checks.check import Refusal
from firnline.data.windows import measuring
from tests.campaigns import Campaign
from tests.data.ingest.jobs import ingest, make_windows
from tests.quick import finish

MONTHS = pd.date_range("1980-01-01", "1999-12-01", freq="MS")
DAYS = pd.date_range("2001-01-01", "2001-12-31")
SPLIT = {"train": [1980, 1991], "val": [1992, 1995], "test": [1996, 1999]}


def noise(seed, times=MONTHS):
    return np.random.default_rng(seed).normal(size=(len(times), 2, 3))


def seasons(times=MONTHS):
    """With a trend, which free runs share too."""
    cycle = 10 * np.cos(2 * np.pi * times.day_of_year.values / 365) + np.arange(len(times)) / 50
    return 280 + cycle[:, None, None] * np.ones((2, 3))


def save(file, times=MONTHS, lon=0.0, **channels):
    variables = {k: (("time", "lat", "lon"), v, {"units": "K"}) for k, v in channels.items()}
    axes = {"time": times, "lat": [40.0, 50], "lon": lon + np.array([0, 10, 20])}
    xr.Dataset(variables, axes).to_netcdf(file)
    return {"files": file.name, "variables": list(channels)}


def outcome(campaign, capsys, **sections):
    """What the jobs said."""
    capsys.readouterr()
    finish(campaign, status=1, **sections)
    return capsys.readouterr().err


def one_history(member):
    return np.concatenate([noise(0)[:100], noise(member)[100:]])


def storms(member):
    """Mostly dry, in few cells, and with one storm in common."""
    rain = np.round(np.maximum(noise(member, DAYS) - 1, 0) * 3) * [[1, 0, 0], [0, 0, 0]]
    rain[200] = 12 + member
    return rain


@pytest.mark.parametrize(
    ("times", "tas", "words"),
    [
        (MONTHS, lambda m: seasons() + noise(0) + noise(m) / 4, "correlate at"),
        (
            MONTHS,
            lambda m: seasons() + noise(1 if m == 4 else m),
            "4 .test. is a near copy of member 1",
        ),
        (MONTHS, lambda m: seasons() + one_history(m), "values are equal"),
        (MONTHS, lambda m: seasons() + noise(m) / 10, None),
        (DAYS, lambda m: seasons(DAYS) + noise(m, DAYS) / 100, None),
        (DAYS, storms, None),
    ],
    ids=["reanalysis", "last", "scenarios", "free", "smooth", "storms"],
)
def test_dependent_members(tmp_path, times, tas, words):
    for member in range(1, 5):
        save(tmp_path / f"{member}.nc", times, tas=tas(member), prescribed=280 + noise(9, times))
    dataset = ingest(tmp_path, files="{member}.nc", variables=["tas", "prescribed"])
    split = {"train": ["1"], "val": ["2"], "test": ["3", "4"]}
    if words:
        with pytest.raises(Refusal, match=rf"{words}.*accept: \[dependent-members\]"):
            make_windows(dataset, split=split, targets="tas" if "equal" in words else None)
    else:
        assert not make_windows(dataset, split=split).folder.accepted()


def test_accept_goes_on_without_measuring_again(tmp_path, capsys, monkeypatch):
    for member in range(3):
        save(tmp_path / f"{member}.nc", tas=280 + noise(0) + noise(member + 1) / 10)
    campaign, datasets = Campaign(tmp_path), {"d": {"files": "{member}.nc", "variables": "tas"}}
    entry = {"dataset": "d", "length": 1, "split": {"train": "0", "val": "1", "test": "2"}}
    for _ in range(2):
        said = outcome(campaign, capsys, datasets=datasets, windows={"w": entry})
        assert "accept: [dependent-members]" in said
        monkeypatch.setattr(measuring, "measured", None)
    windows = {"w": entry | {"accept": "dependent-members"}}
    assert len(open_windows(finish(campaign, datasets=datasets, windows=windows)[-1]).val) == 239


@pytest.mark.parametrize(
    ("lender", "words"),
    [
        ("d", "on 24 of the test steps, from 1996-01-01 to 1997-12-01"),
        ("yearly", "on 24 of the test steps"),
        ("renamed", "on a near copy of the test steps"),
        ("free", None),
        ("elsewhere", None),
    ],
)
def test_statistics_from_test_steps(tmp_path, capsys, lender, words):
    campaign, tas = Campaign(tmp_path), seasons() + noise(0)
    campaign.write("prep.py", "def yearly(d):\n    return d.resample(time='YS').mean()")
    others = {
        "yearly": {"from": "d", "derive": "prep.py:yearly"},
        "renamed": save(tmp_path / "copy.nc", tas=tas + 2 + noise(1) / 5),
        "free": save(tmp_path / "free.nc", tas=seasons() + noise(1)),
        "elsewhere": save(tmp_path / "east.nc", lon=30, tas=tas),
    }
    datasets = {"d": save(tmp_path / "d.nc", tas=tas)} | {
        k: v for k, v in others.items() if k == lender
    }
    long = {"train": [1980, 1997], "val": 1998, "test": 1999}
    windows = {
        "long": {"dataset": lender, "length": 1, "split": long},
        "w": {"dataset": "d", "length": 1, "split": SPLIT, "statistics_from": "long"},
    }
    said = outcome(campaign, capsys, datasets=datasets, windows=windows)
    assert words in said if words else "share 48 val and 48 test" in said
    assert ("accept: [seen-test-steps]" in said) == bool(words)


INDICES = """
def mean(d):
    return d[["tas"]].mean(["lat", "lon"])

def contrast(d):
    return (d.tas[:, :, 0, 0] - d.tas[:, :, 1, 2]).reset_coords(drop=True).to_dataset(name="i")

def earlier(d):
    index = mean(d)
    return (index - index.mean()).shift(time=1).fillna(0)

def other(d):
    return d[["t500"]].mean(["lat", "lon"])
"""


@pytest.mark.parametrize(
    ("function", "more", "is_refused"),
    [
        ("mean", {}, True),
        ("contrast", {}, True),
        ("earlier", {}, False),
        ("earlier", {"horizon": 2}, True),
        ("other", {}, False),
    ],
)
def test_a_forcing_that_is_derived_from_the_targets(tmp_path, capsys, function, more, is_refused):
    campaign, tas = Campaign(tmp_path), seasons() + noise(0)
    campaign.write("prep.py", INDICES)
    datasets = {
        "d": save(tmp_path / "d.nc", tas=tas, t500=tas - 30 + noise(1) / 2),
        "index": {"from": "d", "derive": f"prep.py:{function}"},
    }
    entry = {"dataset": "d", "length": 2, "targets": "tas", "forcings": "index"} | more
    said = outcome(campaign, capsys, datasets=datasets, windows={"w": entry})
    assert ("index is made from the targets" if is_refused else "variant(s) share") in said


@pytest.mark.parametrize(("scatter", "is_refused"), [(0, True), (0.3, False)])
def test_a_forcing_from_a_file_that_holds_the_targets_mean(tmp_path, capsys, scatter, is_refused):
    tas = seasons() + noise(0)
    index = tas.mean(axis=(1, 2)) - 273 + scatter * noise(1)[:, 0, 0]
    xr.Dataset({"i": ("time", index, {"units": "1"})}, {"time": MONTHS}).to_netcdf(
        tmp_path / "i.nc"
    )
    datasets = {"d": save(tmp_path / "d.nc", tas=tas), "i": {"files": "i.nc", "variables": "i"}}
    windows = {"w": {"dataset": "d", "length": 2, "forcings": "i"}}
    said = outcome(Campaign(tmp_path), capsys, datasets=datasets, windows=windows)
    assert ("accept: [forcing-from-targets]" if is_refused else "variant(s) share") in said


REGRID = """
def onto(reanalysis, model):
    return model.rename(TREFHT="tas").interp_like(reanalysis.drop_vars(["time", "member"]))
"""


@pytest.mark.parametrize(("seed", "is_refused"), [(1, False), (0, True)])
def test_a_model_on_the_grid_of_the_reanalysis(tmp_path, capsys, seed, is_refused):
    campaign = Campaign(tmp_path)
    campaign.write("prep.py", REGRID)
    datasets = {
        "d": save(tmp_path / "d.nc", tas=seasons() + noise(0)),
        "model": save(tmp_path / "model.nc", TREFHT=seasons() + noise(seed) + 1),
        "regridded": {"from": ["d", "model"], "derive": "prep.py:onto"},
    }
    long = {"train": [1980, 1997], "val": 1998, "test": 1999}
    windows = {
        "long": {"dataset": "regridded", "length": 1, "split": long},
        "w": {"dataset": "d", "length": 1, "split": SPLIT, "statistics_from": "long"},
    }
    said = outcome(campaign, capsys, datasets=datasets, windows=windows)
    assert ("a near copy" if is_refused else "share 48 val and 48 test") in said
    assert ("accept: [seen-test-steps]" in said) == is_refused


@pytest.mark.parametrize(("seed", "is_refused"), [(1, False), (0, True)])
def test_two_downloads_with_different_steps(tmp_path, capsys, seed, is_refused):
    days = pd.date_range("1980-01-01", "1999-12-31")
    daily = [seasons(days) + noise(each, days) for each in (0, seed)]
    monthly = xr.DataArray(daily[1], {"t": days}, ("t", "y", "x")).resample(t="MS").mean().values
    datasets = {
        "daily": save(tmp_path / "daily.nc", days, t2m=daily[0]),
        "monthly": save(tmp_path / "monthly.nc", t2m=monthly),
    }
    long = {"dataset": "daily", "split": {"train": [1984, 1999], "val": 1980, "test": 1981}}
    short = {"dataset": "monthly", "split": SPLIT, "statistics_from": "long"}
    windows = {"long": long | {"length": 1}, "w": short | {"length": 1}}
    said = outcome(Campaign(tmp_path), capsys, datasets=datasets, windows=windows)
    assert ("a near copy" if is_refused else "share 48 val and 48 test") in said
    assert ("accept: [seen-test-steps]" in said) == is_refused
