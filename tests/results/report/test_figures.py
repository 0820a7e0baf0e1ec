"""What the figures draw, read back from their artists."""

import dataclasses
import itertools
import random
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from matplotlib.colors import to_hex

from firnline.data.store.reader import Store
from firnline.data.windows.index import Index
from firnline.results.report import data, evaluations, population
from firnline.results.report.drawing import SYNTHETIC, WINNER, new_figure, plain_style, png
from firnline.results.report.maps import draw_field
from firnline.results.report.runs import RunView
from firnline.train.lineage.models import Checkpoint
from tests.quick import DATASET, WINDOWS, finish, write_member

DAY = 86400


@pytest.fixture(autouse=True)
def style():
    with plain_style():
        yield


def generated(trials, generations, mode="min", folder=".", baseline=1.5):
    """A run with random parents, a few failures and one trial that diverged."""
    chance, checkpoints, parents = random.Random(0), [], [None]
    for generation in range(1, generations + 1):
        for trial in (f"t{index:02}" for index in range(trials)):
            own = f"{trial}-g{generation - 1:04}"
            stays = own in parents and chance.random() > 0.25
            failed = (trial, generation % 10) == ("t01", 3)
            loss = (
                1e9 if (trial, generation) == ("t02", 2) else 1 / generation + chance.random() / 9
            )
            fields = {"trial_id": trial, "generation": generation, "seed": 0, "variant": {}}
            checkpoints.append(
                Checkpoint(
                    id=f"{trial}-g{generation:04}",
                    parent_id=own if stays else chance.choice(parents),
                    params={"lr": chance.random()},
                    status="failed" if failed else "ok",
                    metrics={} if failed else {"loss": loss, "loss_naive": baseline},
                    **fields | {"path": None, "sha256": None},
                )
            )
        parents = [c.id for c in checkpoints[-trials:] if c.metrics.get("loss", 9) < 9]
    settings = {"metric": "loss", "mode": mode, "params": {"lr": {"loguniform": [1e-9, 1]}}}
    status = SimpleNamespace(name="s", label={}, key="k", synthetic=True, folder=folder)
    return RunView(status, SimpleNamespace(settings=settings), checkpoints, None)


def bold(axes):
    return next(line for line in axes.lines if to_hex(line.get_color()) == WINNER).get_xydata()


def place(checkpoint):
    return [checkpoint.generation, int(checkpoint.trial_id[1:])]


def test_a_large_family_tree_is_true_and_legible():
    run = generated(32, 100)
    figure, by_id = population.family_tree(run), run.by_id
    assert len(png(figure)) < 2**21 and figure.get_supxlabel() == SYNTHETIC
    axes = figure.axes[0]
    _, exploits, dots, _ = axes.collections
    pairs = [(by_id[c.parent_id], c) for c in run.checkpoints if c.parent_id]
    taken = [[place(a), place(b)] for a, b in pairs if a.trial_id != b.trial_id]
    assert len(taken) > 500 and [edge.tolist() for edge in exploits.get_segments()] == taken
    healthy = [c for c in run.checkpoints if c.status == "ok"]
    line = [min(healthy, key=lambda c: c.metrics["loss"])]
    while line[0].parent_id:
        line.insert(0, by_id[line[0].parent_id])
    assert bold(axes).tolist() == [place(checkpoint) for checkpoint in line]
    assert dots.get_offsets().tolist() == [place(checkpoint) for checkpoint in healthy]

    labels = axes.get_yticklabels()
    boxes = [label.get_window_extent() for label in labels]
    assert len(labels) == 32 and not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))
    cell = np.abs(np.diff(axes.transData.transform([(1, 1), (2, 2)]), axis=0)).min()
    assert 6 < np.sqrt(dots.get_sizes().max()) * figure.dpi / 72 < cell


@pytest.mark.parametrize("mode", ["min", "max"])
def test_the_better_score_is_the_lighter_colour(mode):
    run = generated(4, 5, mode)
    figure = population.family_tree(run)
    losses = [c.metrics["loss"] for c in run.checkpoints if c.status == "ok"]
    order = np.argsort(losses)[:: 1 if mode == "max" else -1]
    assert (np.diff(figure.axes[0].collections[2].get_facecolors()[order, 1]) > 0).all()
    ends = [float(label.get_text()) for label in figure.axes[1].get_yticklabels()][::4]
    assert ends == pytest.approx([losses[order[0]], losses[order[-1]]], rel=1e-3)


@pytest.mark.parametrize("baseline, panels", [(1.5, 1), (500, 2)])
def test_neither_a_diverged_trial_nor_a_far_baseline_flattens_the_scores(baseline, panels):
    run = generated(4, 5, baseline=baseline)
    figure = population.scores(run)
    near, whole = figure.axes[0], figure.axes[-1]
    assert len(figure.axes) == panels and near.get_ylim()[1] < 2 and whole.get_ylim()[1] > baseline
    assert [text.get_text() for text in near.texts] == ["1 off the scale"]
    assert bold(near).tolist() == [[c.generation, c.metrics["loss"]] for c in run.ancestry]
    assert whole.lines[-1].get_ydata().tolist() == [baseline] * 5
    assert whole.get_legend().texts[-1].get_text() == "naive"


def test_the_schedule_follows_the_weights_across_trials():
    run = generated(8, 12)
    figure = population.schedule(run)
    png(figure)
    [axes] = figure.axes
    assert len({checkpoint.trial_id for checkpoint in run.ancestry}) > 1
    assert bold(axes).tolist() == [[c.generation, c.params["lr"]] for c in run.ancestry]
    assert all(float(label.get_text()) for label in axes.get_yticklabels())


def test_one_trial_of_one_generation_can_be_drawn():
    for draw in (population.family_tree, population.scores, population.schedule):
        assert png(draw(generated(1, 1))).startswith(b"\x89PNG")


def bars(axes, colour):
    """(row, first day, last day) of each bar of a colour, counted from the first step."""
    origin = axes.get_xlim()[0]
    boxes = [
        path.get_extents()
        for each in axes.collections
        if to_hex(each.get_facecolor()[0]) == colour
        for path in each.get_paths()
    ]
    return [(round(b.y0), (b.x0 - origin) / DAY, (b.x1 - origin) / DAY - 1) for b in boxes]


def test_maps_coverage_and_split_show_the_data(campaign):
    write_member(campaign, "a", days=[day for day in range(40) if day != 20])
    write_member(campaign, "b", days=[day for day in range(5, 40) if day not in (9, 20)])
    split = {"train": ["2000-01-01", "2000-01-30"], "val": ["2000-01-31", "2000-02-04"]}
    windows = WINDOWS | {"split": split | {"test": ["2000-02-05", "2000-02-09"]}}
    dataset, entry = finish(campaign, datasets={"d": DATASET}, windows={"w": windows})
    store = Store(dataset / "data.zarr")

    axes = data.coverage(store, "d").axes[0]
    assert bars(axes, "#0072b2") == [(0, 0, 19), (0, 21, 39), (1, 5, 8), (1, 10, 19), (1, 21, 39)]
    assert bars(axes, WINNER) == [(0, 20, 20), (1, 9, 9), (1, 20, 20)]
    axes = data.split(store.header, Index.read(entry / "index.json"), "w").axes[0]
    assert bars(axes, "#0072b2")[:2] == [(0, 2, 19), (0, 23, 29)]
    assert bars(axes, "#009e73") == [(0, 35, 39), (1, 35, 39)]

    [(_, figure)] = data.channel_maps(store, "d")
    tas, pr = (axes for axes in figure.axes if axes.get_title("left"))
    mean_day = (780 - 20 + 770 - 29) / 72
    assert np.allclose(tas.collections[0].get_array()[:, 0], mean_day + np.arange(10, 50, 10))
    assert np.allclose(pr.collections[0].get_array()[0], np.arange(0, 60, 10))


def test_a_single_point_is_drawn_over_time(campaign):
    write_member(campaign, "a")
    [dataset] = finish(
        campaign, datasets={"d": DATASET | {"region": {"lat": [15, 25], "lon": [25, 35]}}}
    )
    [(_, figure)] = data.channel_series(Store(dataset / "data.zarr"), "d")
    tas, pr = (axes.lines[0].get_ydata().tolist() for axes in figure.axes)
    assert tas == list(range(20, 60)) and pr == [30] * 40


LON, LAT = np.meshgrid([350.0, 0, 10], [40.0, 30])


@pytest.mark.parametrize(
    "lat, lon, label, width",
    [
        (LAT, LON, "longitude", 30),
        (LAT + LON % 7, LON + LAT / 10, "longitude", 32),
        (np.hypot(LAT - 35, [-1, 0, 1]), LON, "x", 3),
        (LAT * np.nan, LON * np.nan, "x", 3),
        (LAT[:, :1], LAT[:, :1], "longitude", 11),
        (LAT[:, :1] * np.nan, LAT[:, :1], "point", 1.1),
    ],
)
@pytest.mark.parametrize("value", [1, np.nan])
def test_every_kind_of_grid_has_a_map(lat, lon, label, width, value):
    figure = new_figure(3, 2, "", False)
    axes = figure.subplots()
    draw_field(axes, np.full(lat.shape, value, float), lat, lon, "K")
    png(figure)
    assert axes.get_xlabel() == label
    assert np.isnan(value) or np.ptp(axes.get_xlim()) == pytest.approx(width, rel=0.01)


def evaluated(folder, **files):
    for name, arrays in files.items():
        np.savez(folder / name, **arrays)
    run = generated(1, 1, folder=str(folder))
    run = dataclasses.replace(run, lineage=SimpleNamespace(evaluation=Path(".")))
    return dict(evaluations.evaluation_figures(run))


def test_each_target_gets_its_forecast_and_error(tmp_path):
    truth = np.stack([LAT, LON])
    maps = {"format": 1, "lat": LAT, "lon": LON, "channels": ["a", "b"], "units": ["K", "m"]}
    maps |= {"date": "2000", "truth": truth, "forecast": truth * 1.5, "rmse": truth * 2}
    figures = evaluated(tmp_path, maps=maps)
    assert list(figures) == [f"Forecast and error maps {n} of 2" for n in (1, 2)]
    shown = [
        a.collections[0].get_array() for a in figures["Forecast and error maps 2 of 2"].axes[:4]
    ]
    assert np.allclose(shown, [LON * 1.5, LON, LON * 0.5, LON * 2])
    assert not evaluated(tmp_path, maps={"mine": [1]})


def test_the_reservoir_trace_shows_each_policy(tmp_path):
    flows = np.array([[1.0, 2, 3], [4, 5, 6]])
    trace = {"format": 1, "member": "m", "dates": [f"2000-01-0{d}T00:00:00" for d in "123"]}
    trace |= {"policies": ["agent", "standard"], "inflow": flows[0], "release": flows}
    trace |= {"spill": flows * 10, "storage": [[9, 8, 7, 6], [9, 1, 1, 1]]}
    trace |= {"demand": 1, "capacity": 9, "safe_release": 2}
    _, storage, outflow = evaluated(tmp_path, trace=trace)["Reservoir trace"].axes
    assert bold(storage)[:, 1].tolist() == [8, 7, 6] and bold(outflow)[:, 1].tolist() == [
        11,
        22,
        33,
    ]
    assert [text.get_text() for text in storage.get_legend().texts] == trace["policies"]
    assert outflow.get_xticklabels()[0].get_text() == "2000-01-01"
