"""Horizons, forcings, months, a second dataset, borrowed statistics, and the ends of the data."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

from firnline import FirnlineError, open_windows
from firnline.data.windows.settings import SplitConfig
from firnline.data.windows.splits import Reach, assign_steps, find_targets
from tests.campaigns import REPO, Campaign
from tests.quick import finish

CLIMATE = REPO.parent / "shared/climate"
needs_real_files = pytest.mark.skipif(not CLIMATE.is_dir(), reason="the real files are not here")
# The members of `monthly` differ by a constant.
BY_MEMBER = {"split": {"train": ["a", "b"], "val": "c", "test": "d"}, "accept": "dependent-members"}


def monthly(campaign, name, start="2000-01-01", count=66, cells=2, members="a", scale=1.0, **more):
    """Synthetic: 100 times the member's number, plus the step, plus a season of 20."""
    options = {"freq": "MS", "calendar": "noleap"} | more
    time = xr.date_range(start, periods=count, use_cftime=True, **options)
    steps = np.arange(count) + 20 * np.cos(2 * np.pi * np.array([t.month for t in time]) / 12)
    axes = {"time": time, "lat": np.linspace(0, 10, cells), "lon": np.linspace(0, 10, cells)}
    (campaign.path / name).mkdir(parents=True, exist_ok=True)
    for number, member in enumerate(members):
        values = np.broadcast_to(
            scale * (100 * number + steps)[:, None, None], (count, cells, cells)
        )
        field = xr.Dataset({"t": (("time", "lat", "lon"), values, {"units": "K"})}, axes)
        field.to_netcdf(campaign.path / name / f"{member}.nc")
    return {"files": f"{name}/{{member}}.nc", "variables": "t"}, scale * steps


@pytest.fixture
def plain(tmp_path):
    return Campaign(tmp_path)


def made(campaign, datasets, status=0, **windows):
    entries = {"w": {"dataset": next(iter(datasets)), "length": 2} | windows}
    return open_windows(finish(campaign, datasets=datasets, windows=entries, status=status)[-1])


def months_of(dates):
    return [(date.year, date.month) for date in np.ravel(dates)]


def test_the_calendar_goes_on_past_each_members_last_step(plain):
    dataset, _ = monthly(plain, "d", members="ab")
    data = made(plain, {"d": dataset}, transform="anomaly")
    last = data.test.pointers[data.test.pointers % 66 == 64] + 1  # June 2005, in both members.
    july = data.climatology([6])[0]
    np.testing.assert_allclose(data.physical(np.zeros((2, 1, 2, 2)), last), [july] * 2)
    np.testing.assert_allclose(data.climatology(last + 1), [july] * 2)
    assert (
        months_of(data.dates(last + 1))
        == months_of(data.target_dates([65, 131]))
        == [(2005, 7)] * 2
    )
    assert months_of(data.dates([132 + 6])) == [(2006, 1)]
    with pytest.raises(FirnlineError, match="before its member's first step"):
        data.dates([-1])


def test_a_sum_cannot_run_into_the_next_member(plain):
    dataset, _ = monthly(plain, "d", members="abcd")
    data = made(plain, {"d": dataset}, length=1, **BY_MEMBER)
    first = next(data.train.pointer_batches(65, shuffle=False))
    for read, pointers in [
        (data.gather_targets, [65]),
        (data.gather, first + 2),
        (data.frames, (first[:, None] + np.arange(3)).reshape(-1)[-2:]),
        (data.frames, first + 1 + 1),
    ]:
        with pytest.raises(FirnlineError, match="past the steps of its member"):
            read(pointers)
    assert data.frames((first + 2)[:-1]).shape[0] == 64 and data.frames(first + 66).min() > 50
    assert type(pickle.loads(pickle.dumps(first))) is np.ndarray and repr(first[:1]) == "array([0])"


def test_sums_of_pointers_as_trainers_handle_them(plain):
    dataset, _ = monthly(plain, "d", members="abcd")
    data = made(plain, {"d": dataset}, **BY_MEMBER)
    pointers = data.train.pointers
    earlier = pointers[::-1] - 1
    earlier.sort()
    assert months_of(data.dates(earlier[-1:])) == [(2005, 4)]
    earlier = pointers - 1
    np.random.default_rng(0).shuffle(earlier)
    np.testing.assert_array_equal(data.frames(earlier), data.frames(earlier.tolist()))
    assert (torch.ones(len(pointers), dtype=int) + pointers).tolist() == (pointers + 1).tolist()
    assert data.frames(np.stack([pointers, pointers + 1], axis=1)).shape[:2] == (128, 2)
    for strayed in (np.stack([pointers + 1, pointers + 2], axis=1), (pointers + 2).copy()):
        with pytest.raises(FirnlineError, match="past the steps of its member"):
            data.frames(strayed)


def test_horizon_forcings_and_months(plain):
    dataset, steps = monthly(plain, "d")
    years = xr.date_range("1999-07-01", periods=7, freq="YS-JUL")
    xr.Dataset({"ppm": ("time", 370.0 + np.arange(7))}, {"time": years}).to_netcdf(
        plain.path / "co2.nc"
    )
    datasets = {"d": dataset, "co2": {"files": "co2.nc", "variables": "ppm"}}
    task = {"lead": 2, "horizon": 3, "forcings": ["season", "co2"], "transform": "none"}
    data = made(plain, datasets, **task, months=[12, 1, 2])
    pointers = data.train.pointers
    assert {month for _, month in months_of(data.dates(pointers + 2))} == {12, 1, 2}
    targets = data.gather_targets(pointers)
    np.testing.assert_allclose(
        targets[:, :, 0, 0, 0], steps[pointers[:, None] + [2, 3, 4]], rtol=1e-6
    )
    np.testing.assert_array_equal(next(data.train.batches(99, shuffle=False))[1], targets)
    assert data.forcing_names == ["season_sin", "season_cos", "co2"]
    forcings = data.forcings([9])  # September 2000 to February 2001.
    assert forcings.dtype == np.float32 and forcings[0, :, 2].tolist() == [371] * 4 + [372] * 2
    np.testing.assert_allclose(forcings[0, 4, :2], [0, 1], atol=1e-6)
    assert data.forcings([65])[0, -1, 2] == 376  # Past the data's end, the series goes on.

    scaled = made(plain, datasets, **task | {"transform": "anomaly+standardize"})
    pointers = scaled.val.pointers
    physical = scaled.physical(scaled.gather_targets(pointers), pointers)
    np.testing.assert_allclose(physical, scaled.truth(pointers), atol=1e-4)
    assert abs(scaled.forcings(scaled.train.pointers)[..., 2].mean()) < 0.3


def test_targets_from_another_dataset_are_matched_by_date(plain):
    coarse, _ = monthly(plain, "coarse", members="ab")
    fine, steps = monthly(
        plain, "fine", "2001-01-31", 40, 5, scale=2, freq="ME", calendar="standard"
    )
    data = made(plain, {"coarse": coarse, "fine": fine}, target_dataset="fine", length=1, lead=0)
    pointers = np.concatenate([split.pointers for split in (data.train, data.val, data.test)])
    assert sorted(pointers) == [member * 66 + 12 + n for member in (0, 1) for n in range(40)]
    targets = data.gather_targets(pointers)
    assert targets.shape == (80, 1, 5, 5) and data.gather(pointers).shape == (80, 1, 1, 2, 2)
    np.testing.assert_allclose(
        data.physical(targets, pointers)[:, 0, 0, 0], steps[pointers % 66 - 12], atol=1e-4
    )
    assert data.target.mean["t"] == pytest.approx(
        steps[:28].mean()
    ) and data.target.weights.shape == (5, 5)
    assert [len(stretch) for stretch in data.train.stretches()] == [28, 28]


@pytest.mark.parametrize("cells", [2, 3])
def test_statistics_from_gives_the_same_scale(plain, cells):
    datasets = {
        "a": monthly(plain, "a")[0],
        "b": monthly(plain, "b", "2000-04-01", cells=cells, scale=3)[0],
    }
    first = {"dataset": "a", "length": 2, "transform": "anomaly+standardize"}
    windows = {"second": first | {"dataset": "b", "statistics_from": "first"}, "first": first}
    lender, borrower = map(open_windows, finish(plain, datasets=datasets, windows=windows)[-2:])
    assert (borrower.mean, borrower.std) == (lender.mean, lender.std)
    april = borrower.climatology([0])[0, 0, 0, 0] == lender.climatology([3])[0, 0, 0, 0]
    assert april == (cells == 2)


@pytest.mark.parametrize(
    ("windows", "words"),
    [
        ({"lead": 0}, "would be shown its targets"),
        ({"lead": [0, 1], "inputs": "t", "targets": "t"}, "would be shown t"),
        ({"forcings": "seasons"}, "no 'seasons' under `datasets:`"),
        ({"months": [0]}, "greater than or equal to 1"),
        ({"statistics_from": "w"}, "circle"),
    ],
)
def test_refused_at_launch(plain, windows, words):
    with pytest.raises(FirnlineError, match=words):
        made(plain, {"d": monthly(plain, "d")[0]}, **windows)


@pytest.mark.parametrize(
    ("other", "windows", "words"),
    [
        ({}, {"lead": 0, "inputs": "t"}, "would be shown t"),
        ({}, {"forcings": "other"}, "must be a plain series"),
        ({"cells": 1, "count": 30}, {"forcings": "other"}, "no value for 36 step(s) from 2002-07"),
        ({"start": "2050-01-01"}, {"target_dataset": "other"}, "shares no date"),
        ({"freq": "D"}, {"target_dataset": "other"}, "has steps of 1 day"),
        ({"members": "xy"}, {"target_dataset": "other"}, "has the members x, y"),
        ({}, {"horizon": 11}, "all 11 targets must lie in the split"),
    ],
)
def test_refused_by_the_job(plain, capsys, other, windows, words):
    datasets = {"d": monthly(plain, "d")[0], "other": monthly(plain, "other", **other)[0]}
    finish(
        plain, datasets=datasets, windows={"w": {"dataset": "d", "length": 2} | windows}, status=1
    )
    assert words in capsys.readouterr().err


@settings(max_examples=150)
@given(
    gaps=st.sets(st.integers(0, 119), max_size=10),
    sizes=st.tuples(st.integers(1, 4), st.integers(0, 3), st.integers(1, 3)),
    by=st.sampled_from(["time", "member"]),
    breaks=st.lists(st.integers(1, 39), max_size=2, unique=True),
)
def test_no_window_leaks_or_crosses_a_member_and_none_is_missed(gaps, sizes, by, breaks):
    class Header:
        times, members, calendar = 86400 * np.arange(40), ["a", "b", "c"], "noleap"

    Header.breaks, (length, lead, horizon) = breaks, sizes
    present = ~np.isin(np.arange(120), list(gaps)).reshape(3, 40)
    split = SplitConfig.model_validate({"train": 0.4, "val": 0.3, "test": 0.3, "by": by})
    steps = assign_steps(split, Header, present)
    allowed = {"train": steps["train"], "val": present & ~steps["test"], "test": present}
    for name, own in steps.items():
        expected = [
            member * 40 + first
            for member in range(3)
            for first in range(length + lead - 1, 41 - horizon)
            if own[member, first : first + horizon].all()
            and allowed[name][member, (start := first - lead - length + 1) : first + horizon].all()
            and not any(start < each < first + horizon for each in breaks)
        ]
        reach = Reach(length + lead + horizon - 1, horizon, present)
        if expected:
            found = find_targets(name, steps, Header, present, reach)
            assert [first for run in found for first in range(*run)] == expected
            assert all(first // 40 == (stop - 1) // 40 for first, stop in found)


@needs_real_files
@pytest.mark.parametrize(
    ("files", "variable", "is_refused"),
    [
        ("cera20c_10members/*t2m*.nc", "t2m", True),
        ("bccaq_ensemble_uneven/*_CCSM4_historical+rcp45_{member}_19*.nc", "tg_mean", False),
    ],
)
def test_a_split_by_member_is_refused_on_a_reanalysis(plain, capsys, files, variable, is_refused):
    dataset = {"files": f"{CLIMATE}/{files}", "variables": variable}
    first, second = ("0", "1") if is_refused else ("r1i1p1", "r2i1p1")
    held_out = {"val": [1950, 1990], "test": [1991, 2010]}
    split = {name: {"members": [second], "period": years} for name, years in held_out.items()}
    made(plain, {"d": dataset}, int(is_refused), split=split | {"train": {"members": [first]}})
    assert ("correlate at" in capsys.readouterr().err) == is_refused


DAYS = pd.date_range("2003-01-01", "2009-12-31")


def series(campaign, name, dates):
    """Each value is its own date, such as 50315."""
    values = ("time", np.array(dates.strftime("%y%m%d"), float), {"units": "1"})
    xr.Dataset({"t": values}, {"time": dates}).to_netcdf(campaign.path / f"{name}.nc")
    return {"files": f"{name}.nc", "variables": "t"}


def every(step):
    return pd.date_range("2002", "2011", freq=step)


@pytest.mark.parametrize(
    ("dates", "expected", "is_guess"),
    [
        (every("YE"), [51231, 51231], False),
        (every("YS-OCT"), [41001, 51001], True),
        (every("YE-SEP"), [50930, 60930], True),
        (every("QS-DEC"), [50301, 50901], False),
        (every("QE"), [50331, 51231], False),
        (every("QS") + pd.Timedelta(days=14) + pd.DateOffset(months=1), [50215, 51115], False),
        (every("W"), [50227, 51127], True),
        (DAYS[DAYS.day.isin([5, 15, 25])], [50305, 51125], False),
    ],
)
def test_a_forcing_with_long_steps_holds_throughout_each(plain, dates, expected, is_guess):
    datasets = {"d": series(plain, "d", DAYS), "f": series(plain, "f", dates)}
    data = made(plain, datasets, length=1, forcings="f", transform="none", accept="forcing-stamps")
    pointers = DAYS.get_indexer(["2005-03-01", "2005-11-30"])
    assert data.forcings(pointers)[:, 0, 0].tolist() == expected
    assert bool(data._entry.folder.accepted()) == is_guess


@pytest.mark.parametrize(
    "dates",
    [
        DAYS[DAYS.day_of_year % 8 == 1],
        DAYS[(DAYS.day_of_year - (DAYS.is_leap_year & (DAYS.day_of_year > 59))) % 5 == 1],
        DAYS[::7],
    ],
    ids=["composites", "pentads", "weeks"],
)
def test_steps_that_count_from_new_year_do_so_past_the_end(plain, dates):
    known = dates.searchsorted("2007-12-01")
    data = made(plain, {"d": series(plain, "d", dates[:known])})
    found = data.dates(np.arange(known, len(dates)))
    assert [date.strftime("%F") for date in found] == list(dates[known:].strftime("%F"))


@pytest.mark.parametrize(("last", "is_refused"), [(10, True), (12, False)])
def test_a_borrowed_climatology_that_lacks_months_is_refused(plain, capsys, last, is_refused):
    months = every("MS")
    datasets = {
        "a": series(plain, "a", months[months.month <= last]),
        "b": series(plain, "b", months),
    }
    borrower = {"dataset": "b", "length": 1, "statistics_from": "v"}
    finish(
        plain,
        datasets=datasets,
        windows={"v": {"dataset": "a", "length": 1}, "w": borrower},
        status=int(is_refused),
    )
    assert ("no steps in the months [11, 12]" in capsys.readouterr().err) == is_refused
