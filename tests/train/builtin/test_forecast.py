"""The forecast trainer, called as a worker calls it."""

import ast
import runpy
import tempfile
from pathlib import Path

import numpy as np
import pytest
import torch
import xarray as xr
from sklearn.linear_model import Ridge

from firnline import FirnlineError, Source, Trial, load_run, open_windows
from firnline.data.windows.reader import open_variant
from firnline.train.builtin import forecast
from firnline.train.lineage.curve_file import read_points
from tests.data.ingest.archives import field, save
from tests.data.ingest.jobs import ingest, make_windows
from tests.data.windows.test_tasks import CLIMATE, needs_real_files
from tests.quick import SWEEP, finish


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def call(made, function=forecast.train, *, source=None, seed=0, variant=None, **params):
    """The metrics, and the checkpoint as the source of a later call."""
    folder = Path(tempfile.mkdtemp(dir=made.folder.results))
    data = open_variant(made.path, variant or {}, test=function is forecast.evaluate, seed=seed)
    common = {"generation": 1, "params": params, "checkpoint_dir": folder}
    folder.with_suffix(".watch").touch()  # As while a call runs.
    places = {"work_dir": folder, "curve_file": folder.with_suffix(".curve")}
    metrics = function(Trial(id="a", seed=seed, source=source, data=data, **places, **common))
    return metrics, Source(trial_id="a", trial_dir=folder, checkpoint_id="a-1", **common)


def drifting(steps=200, rows=6, columns=8):
    """Noise that moves one column east in each step, which only a trained network can forecast."""
    noise = np.random.default_rng(0).normal(280, 3, (rows, columns + steps))
    source = field(steps, rows, columns)
    source.tas[:] = [noise[:, steps - step :][:, :columns] for step in range(steps)]
    return source


@pytest.fixture(scope="module")
def masked(tmp_path_factory):
    campaign, source = tmp_path_factory.mktemp("masked"), drifting()
    source.tas[:, 0, :2] = source.tas[::7, 3, 3] = np.nan
    save(source, campaign / "a.nc")
    return source.tas, make_windows(ingest(campaign), length=[2, 5])


def test_each_batchs_loss_is_logged(masked):
    _, saved = call(masked[1], variant={"length": 2}, epochs=8, batch_size=46, lr=0.03)
    losses = read_points(saved.checkpoint_dir.with_suffix(".curve"))["train_loss"]
    assert len(losses) == 8 * 3 and losses[-1].value < losses[0].value / 2


def test_scores_and_maps_match_a_direct_computation(masked):
    tas, made = masked
    values, short = tas.values.astype(float), {"length": 2}
    _, untrained = call(made, variant=short, lr=0)
    metrics, result = call(made, forecast.evaluate, source=untrained, variant=short, batch_size=7)
    truth, mean = values[170:], np.ma.masked_invalid(values[:140]).mean(0).filled(np.nan)
    past = np.ma.masked_invalid([values[168:-2], values[169:-1]])
    edges = np.radians(np.linspace(-39, 69, 7))
    weights = np.diff(np.sin(edges))[:, None] * np.isfinite(truth)

    def average(terms):
        return np.nansum(weights * terms) / weights.sum()

    window_mean = past.mean(0).filled(mean)
    guesses = {"": window_mean, "_window_mean": window_mean, "_climatology": mean}
    guesses["_persistence"] = past[1].filled(mean)
    expected = {
        f"test_rmse{k}": average((guess - truth) ** 2) ** 0.5 for k, guess in guesses.items()
    }
    f, o = window_mean - mean, truth - mean
    expected["test_acc"] = average(f * o) / np.sqrt(average(f * f) * average(o * o))
    assert metrics.pop("test_rmse_linear") > 0
    assert metrics == pytest.approx(expected, rel=1e-4, abs=1e-5)
    with np.load(result.checkpoint_dir / "maps.npz") as maps:
        assert (maps["channels"].tolist(), maps["units"].tolist()) == (["tas"], ["K"])
        np.testing.assert_array_equal(maps["truth"], tas[-1:])
        np.testing.assert_array_equal(maps["lat"][:, 0], tas.lat)
        np.testing.assert_allclose(maps["forecast"][0], window_mean[-1], rtol=1e-6)
        errors = np.ma.masked_invalid((window_mean - truth) ** 2).mean(0) ** 0.5
        np.testing.assert_allclose(maps["rmse"][0], errors.filled(np.nan), rtol=1e-4)


def test_learns_and_keeps_its_weights_at_another_length(masked):
    _, made = masked
    first, source = call(made, variant={"length": 2}, lr=0.02, epochs=12)
    assert first["val_rmse"] < 0.7 * min(first[f"val_rmse_{name}"] for name in forecast.BASELINES)
    # The new rate of 0 must replace the one that comes back with the optimizer.
    assert call(made, source=source, variant={"length": 2}, lr=0)[0] == first
    longer, _ = call(made, source=source, variant={"length": 5}, lr=0)
    assert longer["val_rmse"] < 0.8 * longer["val_rmse_climatology"]
    assert longer["val_rmse_persistence"] == first["val_rmse_persistence"]
    with pytest.raises(FirnlineError, match=r"width 16 and this trial 8.*mutate: false"):
        call(made, source=source, variant={"length": 2}, width=8)


def test_same_seed_same_bytes_also_in_a_copy(masked, tmp_path):
    (tmp_path / "train.py").write_text(Path(forecast.__file__).read_text())
    copied = runpy.run_path(str(tmp_path / "train.py"))["train"]
    runs = [(forecast.train, 1), (copied, 1), (forecast.train, 2)]
    results = [call(masked[1], f, seed=seed, variant={"length": 2}) for f, seed in runs]
    a, b, c = ((m, (s.checkpoint_dir / "model.pt").read_bytes()) for m, s in results)
    assert a == b
    assert a[0] != c[0]


def test_uses_only_the_public_api_and_planning_can_read_its_defaults():
    tree = ast.parse(Path(forecast.__file__).read_text())
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert {name for name in modules if name.startswith("firnline")} == {"firnline"}
    literal = next(node.value for node in tree.body if isinstance(node, ast.Assign))
    assert ast.literal_eval(literal) == forecast.DEFAULTS


@pytest.mark.parametrize(
    "params", [{"learning_rate": 1}, {"width": 2.5}, {"epochs": 0}, {"lr": "x"}]
)
def test_bad_param(params, masked):
    with pytest.raises(FirnlineError, match=next(iter(params))):
        call(masked[1], variant={"length": 2}, **params)


@pytest.mark.parametrize(("place", "stated"), [({"lon": 0}, True), ({"lat": 0, "lon": 0}, False)])
def test_stations_with_targets_in_different_units(place, stated, tmp_path):
    source = drifting().isel(place, drop=True)
    if "lat" in source.dims:
        source = source.assign_coords(lon=source.lat.copy().assign_attrs(units="degrees_east"))
    source["pr"] = (source.tas * 1e-6).assign_attrs(units="m")
    if not stated:
        source.tas.attrs = source.pr.attrs = {}
    save(source, tmp_path / "a.nc")
    made = make_windows(
        ingest(tmp_path, variables=["tas", "pr"]),
        length=1,
        transform="anomaly",
        accept=["unseen-seasons"],
    )
    metrics, _ = call(made)
    spread = float(source.tas[:140].std())
    tas, pr = (metrics[f"val_{name}_rmse_persistence"] for name in ("tas", "pr"))
    assert pr == pytest.approx(tas * 1e-6, rel=1e-4)
    assert metrics["val_rmse_persistence"] == pytest.approx(tas / spread, rel=1e-4)
    assert np.isfinite(list(metrics.values())).all()


def test_target_that_is_no_input_is_forecast_without_its_past(tmp_path):
    save(field(200, 6, 8, name="pr").merge(drifting()), tmp_path / "a.nc")
    made = make_windows(ingest(tmp_path, variables=["tas", "pr"]), inputs="tas", targets="pr")
    metrics, _ = call(made, lr=0)
    assert metrics["val_rmse"] == metrics["val_rmse_climatology"]
    assert not {"val_rmse_persistence", "val_rmse_window_mean"} & set(metrics)


def test_beats_the_baselines_on_the_demo_data(tmp_path):
    files = "package:iris_sample_data/sample_data/{member}_north_america.nc"
    made = make_windows(ingest(tmp_path, files=files, variables="air_temperature"), length=8)
    metrics, _ = call(made, forecast.evaluate, source=call(made, lr=3e-4)[1])
    # These three were also computed from the files with NumPy alone.
    baselines = [metrics[f"test_rmse_{name}"] for name in forecast.BASELINES[:3]]
    assert baselines == pytest.approx([0.824, 3.52, 0.687], rel=2e-3)
    assert metrics["test_rmse"] < min(baselines)


def series(tmp_path, **variables):
    time = xr.date_range("2000-01-01", periods=600)
    xr.Dataset({k: ("time", v) for k, v in variables.items()}, {"time": time}).to_netcdf(
        tmp_path / "a.nc"
    )
    return ingest(tmp_path, variables=list(variables))


def test_a_station_uses_its_whole_window_and_the_linear_baseline_is_ridge(tmp_path):
    rain = np.random.default_rng(0).normal(size=600)
    flow = np.roll(rain, 4) - np.roll(rain, 1) + np.random.default_rng(1).normal(0, 0.1, 600)
    task = {"inputs": "rain", "targets": "flow", "lead": 0, "length": [6, 8]}
    made = make_windows(series(tmp_path, rain=rain, flow=flow), **task)
    metrics, source = call(made, variant={"length": 6}, lr=0.02, epochs=15)
    lagged = np.stack([np.roll(rain, lag) for lag in range(6)], axis=1)
    guess = Ridge().fit(lagged[5:420], flow[5:420]).predict(lagged[420:510])
    assert metrics["val_rmse_linear"] == pytest.approx(np.std(guess - flow[420:510]), rel=0.05)
    assert metrics["val_rmse"] < 0.25
    assert call(made, source=source, variant={"length": 8}, lr=0.005)[0]["val_rmse"] < 0.35


@needs_real_files
def test_a_river_with_its_past_flow_is_forecast_about_as_well_as_by_ridge(tmp_path):
    files, names = f"{CLIMATE}/salmon_river_daily/*.nc", ["rain", "snow", "tmin", "tmax", "qobs"]
    basin = ingest(tmp_path, files=files, variables=names, missing={"qobs": -1.2345})
    metrics, _ = call(make_windows(basin, length=7, targets="qobs"))
    assert metrics["val_rmse"] < 1.1 * metrics["val_rmse_linear"] < metrics["val_rmse_persistence"]


def test_a_transform_of_the_target_counts(tmp_path):
    flow = np.exp(2 * np.sin(np.arange(600) / 5))
    made = make_windows(series(tmp_path, flow=flow), transform=["standardize", "log1p"])
    plain, logged = (
        call(made, variant={"transform": t}, lr=0)[0] for t in ("standardize", "log1p")
    )
    assert plain["val_rmse_persistence"] == logged["val_rmse_persistence"]
    truth, usual = flow[420:510], open_windows(made.path, transform="log1p").climatology
    usual = usual(np.arange(510)).ravel()
    for metrics, there, back in [(plain, np.asarray, np.asarray), (logged, np.log1p, np.expm1)]:
        anomalies = there(flow[:510]) - there(usual)
        guess = back(there(usual[420:]) + anomalies[419:509])
        assert metrics["val_rmse"] == pytest.approx(np.mean((guess - truth) ** 2) ** 0.5, rel=1e-4)


def test_cells_that_a_transform_masks_are_not_scored_and_inputs_never_mutate(campaign):
    source = drifting()
    source.tas[int(0.72 * source.sizes["time"]) :, 0] *= 1000  # In val and test.
    save(source.assign(other=source.tas + 1), campaign.path / "a.nc")
    campaign.write(
        "prep.py", "def mask(values):\n    values[:, :, 0] = float('nan')\n    return values"
    )
    windows = {"dataset": "d", "length": 2, "transform": "prep.py:mask", "targets": "tas"}
    sweep = SWEEP | {
        "windows": "w",
        "trainer": "forecast",
        "metric": "val_rmse",
        "scheduler": "pbt",
    }
    *_, folder = finish(
        campaign,
        datasets={"d": {"files": "a.nc", "variables": ["tas", "other"]}},
        windows={"w": windows | {"inputs": [["tas"], ["tas", "other"]]}},
        sweeps={"s": sweep | {"params": {"lr": 1e-6}, "generations": 4, "resample_probability": 1}},
    )
    assert all(
        c.status == "ok" and c.metrics["val_rmse"] < 50
        for c in load_run(folder).lineage.checkpoints
    )
    assert "cannot share weights between lists of `inputs`" in campaign.plan().warnings[0]
