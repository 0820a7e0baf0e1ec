import numpy as np
import pytest
import xarray as xr

from firnline import FirnlineError
from firnline.train.predict import store
from tests.quick import DATASET, SWEEP, command, finish, write_member

PERSISTENCE = """
    import os

    def load(trial):
        assert (trial.source.checkpoint_dir / "weights").exists()

        def predict(pointers):
            with open(os.environ["BATCHES"], "a") as batches:
                print(len(pointers), file=batches)
            if os.path.exists(os.environ["BATCHES"] + ".fail") and pointers[0] > 40:
                raise OSError("planted")
            return {}

        return predict
"""
SPLIT = {
    "train": ["2000-01-01", "2000-01-20"],
    "val": ["2000-01-21", "2000-01-30"],
    "test": ["2000-01-31", "2001"],
}
CONFIG = {
    "datasets": {"d": DATASET},
    "windows": {"w": {"dataset": "d", "length": [2, 3], "targets": "tas", "split": SPLIT}},
    "sweeps": {"s": SWEEP | {"windows": "w"}},
}


@pytest.fixture
def predict(campaign, monkeypatch):
    monkeypatch.setenv("BATCHES", str(campaign.path / "batches"))
    write_member(campaign, "a")
    write_member(campaign, "b", range(38), shift=100)

    def run(returns="trial.data.gather(pointers)[:, -1, :1]", status=0, more=(), **settings):
        campaign.write("predict.py", PERSISTENCE.format(returns))
        entry = {"model": "s", "predictor": "predict.py:load"} | settings
        folder = finish(
            campaign, CONFIG | dict(more) | {"predictions": {"p": entry}}, status=status
        )[-1]
        return None if status else xr.open_zarr(folder / "predictions.zarr").load()

    return run


def days(made):
    return [date.dayofyr - 1 for date in made.time.values]


@pytest.mark.parametrize(
    ("split", "first", "last"), [("val", 20, 29), ("test", 30, 39), ("all", None, 39)]
)
def test_a_split_in_physical_units(predict, split, first, last):
    made = predict(split=split)
    assert days(made) == list(range(first or days(made)[0], last + 1)) and days(made)[0] <= (
        first or 3
    )
    assert made.tas.dims == ("member", "time", "lat", "lon") and made.tas.units == "K"
    expected = np.array(days(made)) - 1.0 + 20
    np.testing.assert_allclose(made.tas.sel(member="a", lat=20, lon=0), expected, rtol=1e-5)
    ends_early = np.where(np.array(days(made)) < 38, expected + 100, np.nan)
    np.testing.assert_allclose(made.tas.sel(member="b", lat=20, lon=0), ends_early, rtol=1e-5)


def test_new_data_gives_a_new_forecast_and_no_training(predict, campaign):
    made = predict(split="latest")
    assert days(made) == [38, 40]
    np.testing.assert_allclose(
        made.tas.sel(lat=10, lon=0), [[np.nan, 49], [147, np.nan]], rtol=1e-5
    )
    for member, shift in (("a", 0), ("b", 100)):
        write_member(campaign, member, range(70), shift)
    assert days(predict(split="latest")) == [70]
    assert campaign.lineages("s")[-1]["taken_over"]["calls"] == 4


def test_a_killed_job_keeps_its_blocks_and_verify_walks_to_the_files(
    predict, campaign, monkeypatch, capsys
):
    monkeypatch.setattr(store, "_MOST_IN_BLOCK", 4)
    fail = campaign.write("batches.fail", "")
    predict(status=1)
    fail.unlink()
    assert int(predict().tas.notnull().all(["lat", "lon"]).sum()) == 18
    assert (campaign.path / "batches").read_text().split() == ["4", "4", "2", "4", "4", "4"]
    write_member(campaign, "a", shift=1)
    status, said = command(campaign, capsys, "verify", "p")
    assert status == 1 and "ok      predictions/p" in said and "changed: data/a.nc" in said


def test_each_run_of_a_grid_gets_a_store(predict, campaign):
    predict(more={"sweeps": {"s": CONFIG["sweeps"]["s"] | {"grid": {"seed": [0, 1]}}}})
    planned = campaign.plan().entries["predictions", "p"]
    assert [each.plan.label for each in planned if each.finished] == [{"seed": 0}, {"seed": 1}]


def test_another_lead_or_month_than_the_winners_is_refused(predict, capsys):
    own = CONFIG["windows"]["w"]
    with pytest.raises(FirnlineError, match=r"lead 1, and these windows have 3.*\[other-task\]"):
        predict(windows="far", more={"windows": {"w": own, "far": own | {"lead": 3}}})
    split = {name: [f"2000-01-{n}1", f"2000-01-{n}9"] for n, name in enumerate(SPLIT)}
    january = {"windows": {"w": own | {"months": [1], "split": split}}}
    predict(split="latest", more=january, status=1)
    assert "2000-02-08 00:00:00 is to be forecast, and the model" in capsys.readouterr().err
    assert days(predict(split="latest", more=january, accept="other-task")) == [38, 40]


def test_test_steps_that_the_winner_was_trained_on_are_refused(predict, capsys):
    early = {"train": SPLIT["test"], "val": SPLIT["val"], "test": SPLIT["train"]}
    windows = CONFIG["windows"] | {"early": CONFIG["windows"]["w"] | {"split": early}}
    predict(windows="early", more={"windows": windows}, status=1)
    assert "was trained on 20 of the test steps" in capsys.readouterr().err
    assert days(predict(windows="early", more={"windows": windows}, split="all"))[-1] == 39


def test_mistakes_are_named(predict, capsys):
    predict("pointers", status=1)
    assert "Return that of `gather_targets`: (10, 1, 4, 6)" in capsys.readouterr().err
    other = CONFIG["windows"] | {"long": {"dataset": "d", "length": [4, 5]}}
    predict(windows="long", more={"windows": other}, status=1)
    assert "long has no such variant" in capsys.readouterr().err
    with pytest.raises(FirnlineError, match="Only `forecast` brings its own"):
        predict(predictor=None)
    with pytest.raises(FirnlineError, match="need windows over a dataset"):
        predict(more={"sweeps": {"s": SWEEP}})


def test_cells_that_a_transform_masks_get_no_forecast(predict, campaign):
    campaign.write("mask.py", "def north(x):\n    x[:, :, 0] = float('nan')\n    return x")
    windows = CONFIG["windows"]["w"] | {"length": 2, "transform": "mask.py:north"}
    more = {"windows": {"w": windows}, "sweeps": {"s": {"windows": "w", "trainer": "forecast"}}}
    made = predict(more=more, predictor=None, scores="rmse").tas.sel(member="a")
    assert made.isnull().any(["time", "lon"]).values.tolist() == [True, False, False, False]
    assert made[:, 0].isnull().all()
