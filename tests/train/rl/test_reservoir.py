import runpy
from types import SimpleNamespace

import netCDF4
import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize

from firnline import FirnlineError, open_windows
from firnline.data.selection import Region
from firnline.train.rl import baselines
from firnline.train.rl.envs import tiles_of
from firnline.train.rl.reservoir import Dam, Reservoir, _inside, _rain_channels
from tests.campaigns import REPO

DAM = Dam(capacity=4, demand=0.8, safe_release=2, flood_cost=0.5)


def storms(seed, steps):
    return np.random.default_rng(seed).gamma(0.3, 3, steps)


def test_the_standard_policy_by_hand():
    run = baselines.operate(DAM, np.array([0, 0, 0, 8.8, 0]), baselines.standard(DAM))
    assert run.storage == pytest.approx([2, 1.2, 0.4, 0, 4, 3.2])
    assert run.release == pytest.approx([0.8, 0.8, 0.4, 0.8, 0.8])
    assert run.spill == pytest.approx([0, 0, 0, 4, 0])
    assert run.cost(DAM) == pytest.approx(0.5**2 + 0.5 * 2.8)


def test_no_water_is_made_or_lost(windows):
    env = Reservoir(windows, "val", capacity=2)
    [episode] = tiles_of(env)
    env.reset(seed=0, options={"episode": episode})
    first, rows = env.storage, []
    for action in np.random.default_rng(0).integers(env.action_space.n, size=len(episode) - 1):
        _, reward, *_ = env.step(action)
        rows.append((env.inflow, env.release, env.spill, env.storage))
        assert reward == -env.dam.cost(env.release + env.spill)
    inflow, release, spill, storage = np.array(rows).T
    assert np.abs(first + np.cumsum(inflow - release - spill) - storage).max() < 1e-12
    assert (storage.min(), storage.max()) == (0, 2)
    assert spill.min() == 0 and (storage[spill > 0] == 2).all()
    assert inflow == pytest.approx(env.catchment.inflows(episode), rel=1e-12)


def test_inflow_is_the_catchments_area_mean_without_masked_cells(windows):
    env = Reservoir(windows, catchment={"lat": [40, 41], "lon": [357, 358]})
    episodes = tiles_of(env)
    rain = windows.frames(np.array(episodes[0][1:]), ["pr"])[:, 0]
    south, north = np.cos(np.radians([40, 41]))
    expected = south * rain[:, 0, 1] + north * (rain[:, 1, 0] + rain[:, 1, 1])
    ratio = env.catchment.inflows(episodes[0]) / expected
    assert ratio == pytest.approx(ratio[0], rel=1e-5)
    inflows = np.concatenate([env.catchment.inflows(episode) for episode in episodes])
    assert inflows.mean() == pytest.approx(1, abs=0.1)


def test_a_catchment_keeps_its_edges_on_a_grid_stored_as_float32():
    lon, lat = np.meshgrid(*[np.float32([10.1, 10.2, 10.3, 10.4, 10.5]).astype(float)] * 2)
    inside = _inside(SimpleNamespace(lat=lat, lon=lon), Region(lat=[10.2, 10.3], lon=[10.2, 10.3]))
    assert np.argwhere(inside).tolist() == [[1, 1], [1, 2], [2, 1], [2, 2]]


@pytest.mark.parametrize(("moment", "message"), [("mean", "anomalies"), ("std", "Set capacity")])
def test_rain_that_gives_no_reservoir_is_named(windows, moment, message):
    getattr(windows, moment)["pr"] = 0.0
    with pytest.raises(FirnlineError, match=message):
        Reservoir(windows)


def test_every_variant_runs_the_same_reservoir(windows, windows_folder):
    one, other = Reservoir(windows), Reservoir(open_windows(windows_folder, length=3, lead=4))
    assert one.dam == other.dam
    assert (one.catchment.inflows(range(9, 30)) == other.catchment.inflows(range(9, 30))).all()


@pytest.mark.parametrize("seed", range(12))
def test_foresight_equals_a_general_solvers_optimum(seed):
    inflows, n = storms(seed, 16), 16
    # The unknowns are each step's outflow, then its flood.
    empty = DAM.capacity / 2 + np.cumsum(inflows)
    storage = LinearConstraint(np.c_[np.tri(n), np.zeros((n, n))], empty - DAM.capacity, empty)
    flood = LinearConstraint(np.c_[np.eye(n), -np.eye(n)], ub=DAM.safe_release)
    solved = minimize(
        lambda x: (np.maximum(1 - x[:n] / DAM.demand, 0) ** 2 + DAM.flood_cost * x[n:]).sum(),
        np.r_[inflows, inflows],
        method="SLSQP",
        bounds=[(0, None)] * 2 * n,
        constraints=[storage, flood],
        options={"ftol": 1e-10, "maxiter": 500},
    )
    assert solved.success
    run = baselines.operate(DAM, inflows, baselines.foresight(DAM, inflows))
    assert run.cost(DAM) == pytest.approx(solved.fun, abs=1e-5)


def test_tuned_hedging_lies_between_the_standard_policy_and_the_bound():
    episodes = [storms(seed, steps) for seed, steps in enumerate([200, 200, 35])]
    tuned = baselines.tuned_hedging(DAM, episodes)

    def cost(policy):
        return sum(
            baselines.operate(DAM, q, policy or baselines.foresight(DAM, q)).cost(DAM)
            for q in episodes
        )

    assert cost(None) < cost(tuned) < cost(baselines.standard(DAM))
    for rule in [(0.5, 0.5, 1), (1, 0.6, 0.8), (0.2, 0.9, 0.5)]:
        assert cost(tuned) <= cost(baselines.hedging(DAM, *rule))


@pytest.mark.parametrize(
    ("channels", "found"),
    [
        (["t2m", "tp"], ["tp"]),
        (["PRECT", "PS"], ["PRECT"]),
        (["PRECL", "PRECC"], ["PRECC", "PRECL"]),
    ],
)
def test_usual_names_of_precipitation_are_known(channels, found):
    assert _rain_channels(SimpleNamespace(channels=channels), None) == found


@pytest.mark.parametrize("channels", [["tas", "prw"], ["pr", "tp"], ["precipitable_water"]])
def test_precipitation_is_never_guessed(channels):
    with pytest.raises(FirnlineError, match="Which of the channels"):
        _rain_channels(SimpleNamespace(channels=channels), None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"capacty": 3}, "Did you mean 'capacity'"),
        ({"capacity": -3}, "env_config.capacity"),
        ({"rain": "prr"}, "Did you mean 'pr'"),
        ({"safe_release": 0.1}, "below demand"),
        ({"catchment": {"lat": [0, 1]}}, "No cell lies"),
        ({"catchment": {"lat": [40, 40], "lon": [-3, -3]}}, "No rain"),
    ],
)
def test_bad_settings_are_named(windows, settings, message):
    with pytest.raises(FirnlineError, match=message):
        Reservoir(windows, **settings)


def test_the_examples_files_are_what_its_generator_writes(tmp_path):
    runpy.run_path(str(REPO / "config/examples/storms.py"))["write"](tmp_path)
    kept = REPO / "config/examples/storms"
    assert sorted(p.name for p in kept.iterdir()) == sorted(p.name for p in tmp_path.iterdir())
    for path in kept.iterdir():
        with netCDF4.Dataset(path) as old, netCDF4.Dataset(tmp_path / path.name) as new:
            assert old.__dict__ == new.__dict__ and old.synthetic == "true"
            for name in new.variables:
                assert np.array_equal(old[name][:], new[name][:])
