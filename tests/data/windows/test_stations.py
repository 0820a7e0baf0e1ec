"""`per_station`: each station's window is an example."""

import pickle

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from firnline import FirnlineError, open_windows
from firnline.core.checks.check import Refusal
from firnline.data.store import local_copy, shards
from firnline.data.windows import regrouping
from firnline.data.windows.reader import open_variant
from firnline.data.windows.settings import SplitConfig
from tests.campaigns import Campaign
from tests.data.ingest.jobs import ingest, make_windows
from tests.quick import SWEEP, finish

DAYS = pd.date_range("2001-01-01", periods=100)
IDS = ["007", "inn", "aare", "po"]
AREAS = np.array([1000.0, 2000, 3000, 4000])
SPLIT = {"train": ["2001-01", "2001-02"], "val": "2001-03", "test": "2001-04"}
TASK = {"per_station": True, "inputs": ["area", "rain"], "targets": "flow", "split": SPLIT}


def basins(shift=0):
    """Synthetic. Flow is the area plus the day, and rain is that negated."""
    flow = np.add.outer(np.arange(100.0), AREAS) + shift
    rain = -flow
    flow[:20, 1] = rain[:20, 1] = np.nan  # It begins later.
    flow[30, 2] = rain[40, 2] = rain[68, 2] = rain[98:, 2] = np.nan
    flow[:, 3] = np.nan  # It has no gauge.
    both = ("time", "station")
    values = {"rain": (both, rain), "flow": (both, flow), "area": ("station", AREAS)}
    places = {"lat": ("station", [46.0, 47, 48, 49]), "lon": ("station", [7.0, 8, 9, 10])}
    variables = {name: (*each, {"units": "1"}) for name, each in values.items()}
    return xr.Dataset(variables, {"time": DAYS, "station": IDS, **places})


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("basins")
    for member, shift in (("a", 0), ("b", 200)):
        basins(shift).to_netcdf(folder / f"{member}.nc")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "_USUAL_BYTES", 1000)  # Windows then span several shards.
        return ingest(folder, files="{member}.nc", variables=["rain", "flow"], static=["area"])


def test_every_whole_window_of_every_station_and_no_other(dataset, monkeypatch):
    monkeypatch.setattr(regrouping, "_CHUNK_BYTES", 1000)
    made = make_windows(dataset, **TASK, length=3, lead=2, horizon=2, transform="none")
    data = pickle.loads(pickle.dumps(open_windows(made.path)))
    inputs, targets = map(np.concatenate, zip(*data.train.batches(50), strict=True))
    assert (inputs.shape[1:], targets.shape[1:]) == ((3, 2, 1, 1), (2, 1, 1, 1))
    firsts = targets[:, 0].ravel()
    days = [range(4, 58), range(24, 58), set(range(4, 58)) - {29, 30, 42, 43, 44}]
    expected = [
        a + s + day for a, own in zip(AREAS, days, strict=False) for day in own for s in (0, 200)
    ]
    assert sorted(firsts) == sorted(expected)
    np.testing.assert_array_equal(inputs[:, :, 1, 0, 0], -(firsts[:, None] + [-4, -3, -2]))
    np.testing.assert_array_equal(inputs[:, 0, 0, 0, 0], firsts // 1000 * 1000)
    pointers = data.val.pointers
    areas = data.frames(pointers, ["area"]).ravel()
    assert set(zip(data.stations(pointers), areas, strict=True)) == set(
        zip(IDS, AREAS[:3], strict=False)
    )
    assert made.warnings == "1 station(s), first po, have no window in any split."


def test_variants_share_held_out_targets_whose_inputs_are_whole_in_each(dataset):
    made = make_windows(dataset, **TASK, length=[1, 2], lead=[1, 4])
    found = set()
    for variant in made.outcome.details["variants"]:
        data = open_windows(made.path, **variant["settings"])
        assert np.isfinite(data.gather(data.val.pointers)).all()
        found.add(data.truth(data.val.pointers).tobytes())
    assert len(found) == 1


@pytest.mark.parametrize(
    "split",
    [
        {"train": 0.34, "val": 0.33, "test": 0.33, "by": "station"},
        {"train": "007", "val": "inn", "test": ["aare"], "by": "station"},
        {"train": ["007"], "val": ["inn"], "test": {"stations": "aare", "period": 2001}},
    ],
)
def test_held_out_stations_stay_out_of_the_statistics(dataset, split):
    data = open_windows(make_windows(dataset, **TASK | {"split": split}).path)
    assert [set(data.stations(s.pointers)) for s in (data.train, data.val, data.test)] == [
        {name} for name in IDS[:3]
    ]
    assert data.mean == pytest.approx({"rain": -1149.5, "flow": 1149.5, "area": 1000})
    np.testing.assert_allclose(data.climatology([4 * 100 + 50]), data.climatology([50]))


def test_transforms_are_undone_with_each_stations_own_climatology(dataset):
    transform = {"flow": "anomaly+standardize", "area": "log1p"}
    split = {name: {"members": "a", "period": period} for name, period in SPLIT.items()}
    settings = TASK | {"split": split, "transform": transform, "forcings": "season"}
    data = open_windows(make_windows(dataset, accept=["unseen-seasons"], **settings).path)
    pointers = data.val.pointers
    targets, truth = data.gather_targets(pointers), data.truth(pointers)
    assert np.abs(targets).max() < 10
    np.testing.assert_allclose(data.physical(targets, pointers), truth, rtol=1e-6)
    areas = truth.ravel() // 1000 * 1000
    np.testing.assert_allclose(data.gather(pointers)[:, 0, 0, 0, 0], np.log1p(areas), rtol=1e-6)
    assert data.forcings(pointers).shape == (len(pointers), 3, 2)


def test_periods_and_stations_as_they_may_be_written(tmp_path):
    def train(written):
        return SplitConfig.model_validate({"train": written, "val": 1990, "test": 1991}).train

    assert train([[1980, 1989]]) == train([1980, 1989])
    assert train([[1995, 2004], 1980]).period == [["1980", "1980"], ["1995", "2004"]]
    with pytest.raises(ValueError, match="ends before it starts"):
        train([[1980, 1989], [2004, 1995]])
    basins().to_netcdf(tmp_path / "a.nc")
    split = {"train": 0.5, "val": 0.25, "test": 0.25, "by": "station"}
    windows = {"w": {"dataset": "d", "length": 1, "split": split}}
    with pytest.raises(FirnlineError, match="add `per_station: true`"):
        finish(
            Campaign(tmp_path),
            datasets={"d": {"files": "a.nc", "variables": "rain"}},
            windows=windows,
        )


def test_no_training_window_spans_the_gap_between_two_periods(dataset):
    split = {"train": [["2001-01-01", "2001-01-10"], ["2001-03-01", "2001-03-05"]]}
    split |= {"val": "2001-02", "test": "2001-04"}
    data = open_windows(make_windows(dataset, split=split, targets="flow").path)
    days = [*range(2, 10), *range(61, 64)]
    assert sorted(data.truth(data.train.pointers)[:, 0, 0, 0]) == [
        1000 + shift + day for shift in (0, 200) for day in days
    ]


def test_predictions_for_each_station_with_targets_from_another_dataset(campaign):
    basins()[["rain", "area"]].to_netcdf(campaign.path / "weather.nc")
    basins()[["flow"]].isel(station=[2, 0], time=slice(5, None)).to_netcdf(campaign.path / "q.nc")
    campaign.write("predict.py", "load = lambda t: lambda p: 1 - t.data.gather(p)[:, -1, 1:]")
    datasets = {
        "d": {"files": "weather.nc", "variables": "rain", "static": "area"},
        "q": {"files": "q.nc", "variables": "flow"},
    }
    windows = TASK | {"dataset": "d", "target_dataset": "q", "length": 2, "transform": "none"}
    entry = {"model": "s", "predictor": "predict.py:load"}
    *_, folder, _, test, every, latest = finish(
        campaign,
        datasets=datasets,
        windows={"w": windows},
        sweeps={"s": SWEEP | {"windows": "w"}},
        predictions={split: entry | {"split": split} for split in ("test", "all", "latest")},
    )
    data = open_windows(folder)
    inputs, targets = next(data.train.batches(999))
    np.testing.assert_array_equal(targets, 1 - inputs[:, -1, 1:])
    test, every, latest = (
        xr.open_zarr(each / "predictions.zarr").flow.isel(member=0).load()
        for each in (test, every, latest)
    )
    assert test.dims == ("time", "station") and test.lat.values.tolist() == [46, 48]
    truth = basins().flow.sel(time=test.time, station=["007", "aare"])
    np.testing.assert_array_equal(test[:-2], truth[:-2])
    assert every.sel(station="po", time="2001-01-11") == 4010  # It has no gauge.
    ungauged, gauged = [3 * 100 + 10], [10, 2 * 100 + 10]
    usual = data.target_climatology(gauged).mean()
    assert data.target_climatology(ungauged).item() == pytest.approx(usual)
    assert latest.max("time").values.tolist() == [1100, 2100, 3098, 4100]


@pytest.mark.parametrize(("scatter", "is_refused"), [(0, True), (0.05, False)])
def test_one_gauge_under_two_ids_is_refused_and_a_neighbour_is_not(tmp_path, scatter, is_refused):
    rng, gauges = np.random.default_rng(0), basins()
    flow = rng.lognormal(size=(100, 4))
    flow[:, 3] = np.round(flow[:, 1] * rng.normal(1.01, scatter, 100), 2)
    flow[:30, 3] = flow[90:, 1] = np.nan
    gauges.flow.values[:] = flow
    gauges.to_netcdf(tmp_path / "a.nc")
    dataset = ingest(tmp_path, variables=["rain", "flow"], static=["area"])
    task = TASK | {"split": {"train": 0.5, "val": 0.25, "test": 0.25, "by": "station"}}
    if is_refused:
        with pytest.raises(Refusal, match=r"po .test. has the values of station inn .train."):
            make_windows(dataset, **task)
    else:
        assert not make_windows(dataset, **task).folder.accepted()


def test_entries_share_one_copy_by_station_which_staging_takes_along(tmp_path, monkeypatch):
    monkeypatch.setenv("FIRNLINE_STAGE_DIR", str(tmp_path / "scratch"))
    basins().to_netcdf(tmp_path / "a.nc")
    one_basin = {name: {"stations": "inn", "period": period} for name, period in SPLIT.items()}
    entry = TASK | {"dataset": "d", "length": 2}
    _, regional, own = finish(
        Campaign(tmp_path),
        datasets={"d": {"files": "a.nc", "variables": ["rain", "flow"], "static": "area"}},
        windows={"regional": entry, "own": entry | {"split": one_basin}},
    )
    file = own / "by_station/dataset.npy"
    assert file.samefile(regional / "by_station/dataset.npy")
    assert "have no window" not in (own / "manifest.json").read_text()
    try:
        data = open_variant(own, {}, test=False, is_local=True)
        file.write_bytes(file.read_bytes()[:200])
        assert data.truth(data.train.pointers).ravel().tolist() == list(range(2022, 2059))
    finally:
        local_copy.release()
    with pytest.raises(FirnlineError, match="missing or cut short"):
        open_windows(regional)
