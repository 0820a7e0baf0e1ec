"""What weights bring to other windows, by `init_from` and in predictions; and fair searches."""

import json
import shutil

import numpy as np
import pytest
import xarray as xr

from firnline import FirnlineError, load_run, open_windows
from firnline.train.lineage.run import taken_over
from tests.data.windows.test_leaks import DAYS, MONTHS, SPLIT, noise, outcome, save, seasons
from tests.quick import command, finish

MODEL = """
import json

import numpy as np


def train(trial):
    data = trial.data
    if trial.source:
        for file in trial.source.checkpoint_dir.iterdir():
            file.read_text()
    seen = {"inputs": data.inputs, "channels": data.channels, "mean": data.mean}
    seen |= {"forcings": data.forcing_names}
    (trial.checkpoint_dir / "seen.json").write_text(json.dumps(seen))
    (trial.checkpoint_dir / "weights").write_text(str(trial.generation))
    squares = data.gather_targets(data.val.pointers) ** 2
    return {"val_loss": float(np.nanmean(squares)) / trial.generation}


def physical(trial):
    truth = trial.data.truth(trial.data.val.pointers)
    return train(trial) | {"val_loss": float(np.nanmean(truth)) / trial.generation}


def load(trial):
    return lambda pointers: 0.5 * trial.data.gather(pointers)[:, -1, :1]


def north(values):
    values[:, :, 0] = np.nan
    return values


def first_only(values):
    values[:, 1:] = 0
    return values
"""
ENTRY = {"length": 1, "targets": "tas", "split": SPLIT}
SWEEP = {"trainer": "model.py:train"}


@pytest.fixture
def two(campaign):
    """A config in which `fine` starts from `pre`. Its climate is 10 K warmer."""
    campaign.write("model.py", MODEL)

    def config(old=(), new=(), fine=(), **fields):
        fields = fields or {"t500": seasons() + noise(3), "tas": seasons() + 10 + noise(2)}
        a = save(campaign.path / "a.nc", tas=seasons() + noise(0), t500=seasons() - 30 + noise(1))
        return {
            "datasets": {"a": a, "b": save(campaign.path / "b.nc", **fields)},
            "windows": {
                "a": ENTRY | {"dataset": "a"} | dict(old),
                "b": ENTRY | {"dataset": "b"} | dict(new),
            },
            "sweeps": {
                "pre": SWEEP | {"windows": "a"},
                "fine": SWEEP | {"windows": "b", "init_from": "pre"} | dict(fine),
            },
        }

    return config


def seen_by(run):
    return json.loads((load_run(run).checkpoint_dir() / "seen.json").read_text())


def test_statistics_and_order_go_down_the_line_and_into_predictions(campaign, two, capsys):
    task = {"transform": "anomaly+standardize"}
    forcings = ["season", "time_of_day"]
    config = two(task | {"forcings": forcings}, task | {"forcings": forcings[::-1]})
    config["sweeps"]["again"] = SWEEP | {"windows": "b", "init_from": "fine"}
    entry = {"predictor": "model.py:load"}
    config["predictions"] = {
        "p": entry | {"model": "pre", "windows": "b"},
        "q": entry | {"model": "again"},
    }
    finish(campaign, config)
    [pre], [fine], [again] = map(campaign.folders, ("pre", "fine", "again"))
    assert seen_by(pre) == seen_by(fine) == seen_by(again)
    assert seen_by(fine)["inputs"] == ["tas", "t500"]
    data, old = load_run(fine).windows(), load_run(pre).windows()
    pointers = data.test.pointers
    np.testing.assert_array_equal(data.climatology(pointers), old.climatology(pointers))
    np.testing.assert_array_equal(data.forcings(pointers), old.forcings(pointers))
    anomalies = data.frames(pointers)[:, 0] - old.climatology(pointers)[:, 0]
    for name in "pq":
        made = xr.open_zarr(campaign.folders(name, "predictions")[0] / "predictions.zarr").tas[0]
        expected = old.target_climatology(pointers)[:, 0] + 0.5 * anomalies
        np.testing.assert_allclose(made, expected, rtol=1e-5)
    status, said = command(campaign, capsys, "verify", "q")
    assert status == 0, said
    assert command(campaign, capsys, "export", "fine", campaign.path / "crate")[0] == 0
    [index] = campaign.path.glob("crate/**/index.json")
    assert index.read_bytes() == (fine / "windows/index.json").read_bytes()


def test_a_transform_gets_the_models_order_and_new_cells_their_own_climatology(campaign, two):
    task = {"transform": "model.py:first_only"}
    fields = {"t500": seasons() + noise(3), "tas": seasons() + 10 + noise(2)}
    *_, pre, fine = finish(campaign, two(task, task, lon=10, **fields))
    data, old = load_run(fine).windows(), load_run(pre).windows()
    own = open_windows(campaign.folders("b", "windows")[0])
    np.testing.assert_array_equal(data.gather([5])[:, 0, 0], data.frames([5], ["tas"])[:, 0])
    usual = data.climatology([5], ["tas"])
    np.testing.assert_array_equal(usual[..., :2], old.climatology([5], ["tas"])[..., 1:])
    np.testing.assert_array_equal(usual[..., 2], own.climatology([5], ["tas"])[..., 2])


def test_own_statistics_stay_and_the_order_is_the_models(campaign, two):
    *_, pre, fine = finish(campaign, two(new={"own_statistics": True}))
    assert seen_by(fine)["mean"]["tas"] == pytest.approx(seen_by(pre)["mean"]["tas"] + 10, abs=0.2)
    assert seen_by(fine)["inputs"] == ["tas", "t500"]


def test_only_a_key_whose_result_may_differ_says_adapted(campaign, two):
    fields = {"tas": seasons() + noise(2), "t500": seasons() + noise(3)}
    for config, is_adapted in [
        (two(fine={"windows": "a"}), False),
        (two(new={"statistics_from": "a"}, **fields), False),
        (two(new={"statistics_from": "a"}), True),
        (two(**fields), True),
    ]:
        campaign.configure(config)
        [run] = campaign.plan().entries["sweeps", "fine"]
        assert run.plan.settings.get("adapted", False) == is_adapted


@pytest.mark.parametrize("is_same", [True, False])
def test_training_is_taken_over_if_the_model_brings_nothing_new(campaign, two, is_same):
    """A derived dataset hides its order from the launch, so only the job can tell."""
    fields = {"tas": seasons() + noise(2), "t500": seasons() + noise(3)}
    config = two(new={"statistics_from": "a"}, **fields)
    finish(campaign, config)
    campaign.write("prep.py", "def pick(d):\n    return d")
    config["datasets"]["c"] = {"from": "b", "derive": "prep.py:pick"}
    config["windows"]["b"] |= {"dataset": "c", "statistics_from": None}
    config["windows"]["b"]["own_statistics"] = not is_same
    fine = finish(campaign, config)[-1]
    assert load_run(fine).lineage.settings["adapted"]
    assert bool(taken_over(fine)) == is_same


@pytest.mark.parametrize(
    ("new", "words"),
    [
        ({"inputs": "tas"}, "the inputs ['t500', 'tas'], and these windows have ['tas']"),
        ({"transform": {"t500": "none"}}, "the transform of t500 standardize"),
        ({"split": {"train": 0.7, "val": 0.15, "test": 0.15}}, "the step 1 month"),
    ],
)
def test_another_task_is_refused_until_it_is_accepted(campaign, two, capsys, new, words):
    daily = {"times": DAYS, "tas": 280 + noise(2, DAYS), "t500": 280 + noise(3, DAYS)}
    config = two(new=new, **daily if "step" in words else {})
    said = outcome(campaign, capsys, **config)
    assert words in said and "accept: [other-task]" in said
    config["sweeps"]["fine"]["accept"] = "other-task"
    assert load_run(finish(campaign, config)[-1]).best.status == "ok"


@pytest.mark.parametrize(("units", "is_refused"), [("kelvin", False), ("degC", True)])
def test_other_units_are_refused_and_other_spellings_are_not(
    campaign, two, capsys, units, is_refused
):
    config = two()
    fields = xr.load_dataset(campaign.path / "b.nc")
    fields.tas.attrs["units"] = units
    fields.to_netcdf(campaign.path / "b.nc")
    said = outcome(campaign, capsys, **config)
    assert ("units of tas in the inputs 'K', and these windows have" in said) == is_refused
    if not is_refused:
        [pre], [fine] = campaign.folders("pre"), campaign.folders("fine")
        assert open_windows(fine / "windows").mean == seen_by(pre)["mean"]


def test_another_lead_is_refused_at_launch(campaign, two):
    campaign.configure(two(new={"lead": 2}))
    with pytest.raises(FirnlineError, match=r"lead 1, and these windows have 2.*\[other-task\]"):
        campaign.plan()


@pytest.mark.parametrize(
    ("split", "words"),
    [
        ({"train": [1980, 1997], "val": 1998, "test": 1999}, "was trained on 24 of the test steps"),
        ({"train": [1980, 1995], "val": 1996, "test": 1999}, "was validated on 12 of the test"),
        ({"train": [1980, 1994], "val": 1995, "test": [1996, 1999]}, None),
    ],
)
def test_test_steps_that_a_grandparent_saw(campaign, two, capsys, split, words):
    config = two(old={"split": split})
    config["windows"]["c"] = ENTRY | {"dataset": "a"}
    config["sweeps"]["last"] = SWEEP | {"windows": "c", "init_from": "fine"}
    said = outcome(campaign, capsys, **config)
    assert campaign.lineages("fine")  # Its weather is another.
    assert words in said if words else campaign.lineages("last")


def test_weights_whose_data_is_gone_keep_their_scale_once_that_is_accepted(campaign, two, capsys):
    config = two()
    dataset, _, pre = finish(
        campaign, {k: dict([next(iter(v.items()))]) for k, v in config.items()}
    )
    shutil.rmtree(dataset / "data.zarr")
    config = {section: dict([list(entries.items())[1]]) for section, entries in config.items()}
    config["sweeps"]["fine"]["init_from"] = f"pre/{pre.name}"
    assert "accept: [missing-parent-data]" in outcome(campaign, capsys, **config)
    config["sweeps"]["fine"]["accept"] = "missing-parent-data"
    assert seen_by(finish(campaign, config)[-1]) == seen_by(pre)


@pytest.mark.parametrize(
    ("transforms", "trainer", "words"),
    [
        (["none", "standardize"], "train", "not seen to ask for physical values"),
        (["none", "standardize"], "physical", None),
        (["standardize", {"t500": "none"}], "train", None),
        (["none", "model.py:north"], "physical", "masks other cells"),
    ],
)
def test_a_search_over_transforms(campaign, capsys, transforms, trainer, words):
    campaign.write("model.py", MODEL)
    sweep = {"windows": "w", "trainer": f"model.py:{trainer}", "metric": "val_loss", "mode": "min"}
    sweep |= {"scheduler": "random", "population": 2, "generations": 2}
    config = {
        "datasets": {
            "d": save(campaign.path / "a.nc", MONTHS, tas=280 + noise(0), t500=250 + noise(1))
        },
        "windows": {"w": ENTRY | {"dataset": "d", "transform": transforms}},
        "sweeps": {"s": sweep},
    }
    for _ in range(2 if words else 0):
        assert words in outcome(campaign, capsys, **config)
        assert not list(campaign.results.glob("sweeps/s/*/decisions/*2.json"))
    sweep["accept"] = ["unlike-tasks"] if words else []
    assert len(load_run(finish(campaign, config)[-1]).checkpoints) == 4


PROGRAM = """
import json

import firnline

trial = firnline.current_trial()
score = float(trial.data.truth(trial.data.val.pointers).mean())
(trial.checkpoint_dir / "weights").write_text(str(trial.variant))
(trial.checkpoint_dir / "metrics.json").write_text(json.dumps({"val_loss": score}))
"""


def test_a_program_that_scores_physical_values_may_search_transforms(campaign):
    campaign.write("fit.py", PROGRAM)
    sweep = {"windows": "w", "command": "python fit.py", "metric": "val_loss", "mode": "min"}
    *_, run = finish(
        campaign,
        datasets={"d": save(campaign.path / "a.nc", tas=280 + noise(0))},
        windows={"w": ENTRY | {"dataset": "d", "transform": ["none", "standardize"]}},
        sweeps={"s": sweep | {"scheduler": "random", "population": 2, "generations": 1}},
    )
    assert load_run(run).best.metrics["val_loss"] == pytest.approx(280, abs=0.5)
