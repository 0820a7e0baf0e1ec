"""Cross-validation: what each fold holds out, and that nothing of it reaches training."""

import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from firnline import FirnlineError, open_windows
from firnline.data.windows.settings import SplitConfig
from tests.data.ingest.jobs import ingest, make_windows

MONTHS = pd.date_range("2001-01-01", periods=96, freq="MS")
MEMBERS, STATIONS = "abcd", ["007", "aare", "inn", "po"]
VALUES = np.random.default_rng(0).normal(size=(4, 96, 4)).astype("f4")
"""Synthetic: (member, time, station)"""
GAPS = {"b": range(30, 33), "d": range(12)}


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("folds")
    places = {"lat": ("station", [46.0, 47, 48, 49]), "lon": ("station", [7.0, 8, 9, 10])}
    for member, values in zip(MEMBERS, VALUES, strict=True):
        flow = {"flow": (("time", "station"), values, {"units": "1"})}
        whole = xr.Dataset(flow, {"time": MONTHS, "station": STATIONS, **places})
        whole.drop_isel(time=np.array(GAPS.get(member, ()), int)).to_netcdf(folder / f"{member}.nc")
    return ingest(folder, files="{member}.nc", variables=["flow"])


def steps_of(data, pointers, offsets):
    """The (member, time, station) mask of the steps at these distances from the pointers."""
    mask = np.zeros(VALUES.shape, bool)
    series, times = np.divmod(np.asarray(pointers), data.n_times)
    stations, members = np.divmod(series, 4)
    for offset in offsets:
        mask[members, times + offset, stations if data.per_station else slice(None)] = True
    return mask


@settings(max_examples=20, derandomize=True, database=None, deadline=None)
@given(
    by=st.sampled_from(["year", "member", "station"]),
    folds=st.integers(2, 3),
    test=st.sampled_from([2001, 2004, 2008, "last"]),
    per_station=st.booleans(),
    length=st.integers(1, 4),
    lead=st.integers(1, 3),
    horizon=st.integers(1, 2),
)
def test_no_fold_trains_on_what_it_holds_out(
    dataset, by, folds, test, per_station, length, lead, horizon
):
    member, time, station = np.indices(VALUES.shape)
    present = np.ones(VALUES.shape, bool)
    for name, gap in GAPS.items():
        present[MEMBERS.index(name), list(gap)] = False
    unit = {"year": time // 12, "member": member, "station": station}[by]
    is_test = unit == unit.max() if test == "last" else 2001 + time // 12 == test
    split = {"folds": folds, "by": by} | ({} if test == "last" else {"test": test})
    per_station = per_station or by == "station"
    made = make_windows(
        dataset, length=length, lead=lead, horizon=horizon, per_station=per_station, split=split
    )
    parts = np.array_split(np.unique(unit[~is_test]), folds)
    whole_window, targets = range(1 - length, lead + horizon), range(lead, lead + horizon)
    for fold, part in enumerate(parts):
        data = open_windows(made.path, fold=fold)
        is_val = np.isin(unit, part) & ~is_test
        is_train = present & ~is_val & ~is_test
        assert not steps_of(data, data.train.pointers, whole_window)[~is_train].any()
        assert not steps_of(data, data.val.pointers, whole_window)[is_test].any()
        validated = steps_of(data, data.val.pointers, targets)
        assert set(unit[validated]) == set(part) and is_val[validated].all()
        assert is_test[steps_of(data, data.test.pointers, targets)].all()
        assert np.array_equal(data.test.pointers, open_windows(made.path, fold=0).test.pointers)
        assert np.allclose(data.mean["flow"], VALUES[is_train].mean(), atol=1e-6)
        assert np.allclose(data.std["flow"], VALUES[is_train].std())
        climatology = np.load(made.path / f"folds/{fold}/climatology.npy")
        for month, place in np.ndindex(12, 4):
            if (own := is_train & (time % 12 == month) & (station == place)).any():
                assert np.isclose(climatology[month].flat[place], VALUES[own].mean(), atol=1e-6)


def test_what_is_stored(dataset):
    made = make_windows(dataset, length=[2, 3], split={"folds": 2, "by": "member", "test": ["d"]})
    details = made.outcome.details
    members = {name: part["members"] for name, part in details["split"].items()}
    assert members == {"test": ["d"], "fold 0": ["a", "b"], "fold 1": ["c"]}
    assert len(details["variants"]) == 4 and "folds/1/index.json" in made.outcome.outputs
    assert json.loads((made.path / "folds/1/index.json").read_text())["fold"] == 1
    assert open_windows(made.path / "folds/1", length=3).variant["fold"] == 1
    with pytest.raises(FirnlineError, match="fold=0 to 1"):
        open_windows(made.path, length=3)


@pytest.mark.parametrize(
    ("split", "said"),
    [
        ({"folds": 1}, "greater than or equal to 2"),
        ({"folds": 2, "val": 0.1}, "Remove `train` and `val`"),
        ({"train": 0.9, "test": 0.1}, "`val` is missing"),
        ({"train": 0.8, "val": 0.1, "test": 0.1, "by": "year"}, "needs `folds`"),
    ],
)
def test_faulty_settings(split, said):
    with pytest.raises(ValidationError, match=said):
        SplitConfig.model_validate(split)


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"split": {"folds": 8, "by": "year"}}, "8 folds need as many years, and 7 have data"),
        ({"split": {"folds": 2, "by": "member", "test": [1001]}}, "test split has no steps"),
        ({"split": {"folds": 7, "by": "year"}, "length": 12}, "Fold 0: The val split has no"),
    ],
)
def test_folds_that_the_data_cannot_fill(dataset, more, said):
    with pytest.raises(FirnlineError, match=said):
        make_windows(dataset, **more)
