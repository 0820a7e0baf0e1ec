import json

import numpy as np
import pytest

from firnline import FirnlineError, load_run, open_windows
from firnline.cli.snakemake.ending import _scores
from firnline.results.report.predictions import last_forecast
from tests.quick import command, finish
from tests.train.predict.forecasts import (
    POPULATION,
    SWEEP,
    configure,
    forecasts_in,
    predict,
    scores_in,
    weather,
)

SEEDS = SWEEP | {"grid": {"params.gain": [0.1, 0.7], "seed": [0, 1, 2]}}


@pytest.fixture(autouse=True)
def source(campaign, loads):
    weather().to_netcdf(campaign.path / "weather.nc")


def members_of(folder):
    """Each one's run and checkpoint."""
    listed = json.loads((folder / "manifest.json").read_text())["realizations"]
    runs = [load_run(folder.parents[2] / each["model"]) for each in listed]
    return [(run, run.checkpoints[m["checkpoint"]]) for run, m in zip(runs, listed, strict=True)]


def assert_each_is_its_own(campaign, folder):
    """Made with its own weights, length and statistics."""
    made, [windows] = forecasts_in(folder), campaign.folders("w", "windows")
    for number, (run, checkpoint) in enumerate(members_of(folder)):
        gain, offset = json.loads((run.checkpoint_dir(checkpoint.id) / "weights").read_text())
        data = open_windows(windows, **checkpoint.variant)
        scaled = gain * np.nan_to_num(data.gather(data.test.pointers)).mean(axis=1)[:, 0] + offset
        wanted = scaled * data.std["tas"] + data.mean["tas"]
        np.testing.assert_allclose(made.isel(realization=number, member=0), wanted, rtol=1e-6)


def test_a_populations_best_trials_survive_keep_best_and_gc(campaign, capsys):
    sweep = POPULATION | {"keep": "best", "scheduler": "halving", "survivors": {1: 2}}
    folder = predict(campaign, sweep, ensemble=4, scores="rmse")
    [run] = {run.folder: run for run, _ in members_of(folder)}.values()
    best = run.dataframe().sort_values("metrics.loss").drop_duplicates("trial_id")
    assert [c.id for _, c in members_of(folder)] == list(best.id[:4])
    assert {c.variant["length"] for _, c in members_of(folder)} == {2, 3}
    assert forecasts_in(folder).dims == ("realization", "member", "time", "lat", "lon")
    assert "mean" in dict(last_forecast(folder, "p"))["Last forecast"].get_suptitle()
    heading, row = list(_scores(campaign.plan().planned))[-2:]
    assert "ensemble of 4  winner" in heading

    # Training on must not remove the members of the finished lineage.
    predict(campaign, sweep | {"generations": 5}, ensemble=4)
    assert_each_is_its_own(campaign, folder)
    alone = predict(campaign, sweep, scores="rmse")
    assert row.split()[3:5] == [f"{scores_in(f).value[0]:.4g}" for f in (folder, alone)]
    assert command(campaign, capsys, "gc", "--yes")[0] == 0
    assert_each_is_its_own(campaign, predict(campaign, sweep, ensemble=4))


def test_the_best_trials_of_any_round_of_tpe_are_kept(campaign):
    sweep = POPULATION | {"keep": "best", "scheduler": "tpe", "population": 2, "generations": 3}
    folder = predict(campaign, sweep, ensemble=4)
    members = members_of(folder)
    best = members[0][0].dataframe().sort_values("metrics.loss")
    assert [c.id for _, c in members] == list(best.id[:4])
    assert_each_is_its_own(campaign, folder)


def test_a_launch_of_the_sweep_alone_spares_them_too(campaign):
    configure(campaign, POPULATION | {"keep": "best", "scheduler": "halving"}, ensemble=4)
    finish(campaign, planned=campaign.plan(only=["s"]))
    assert len(members_of(finish(campaign)[-1])) == 4


def test_pruned_weights_are_refused_at_launch_and_the_mend_works(campaign):
    predict(campaign, POPULATION | {"keep": "best", "scheduler": "halving"})
    config = campaign.path / "config/config.yaml"
    config.write_text(config.read_text() + "    ensemble: 5\n")
    with pytest.raises(FirnlineError, match=r"ensemble: `keep: best` removed.*rename that sweep"):
        campaign.plan()
    config.write_text(config.read_text().replace("  s:", "  t:").replace("model: s", "model: t"))
    assert len(members_of(finish(campaign)[-1])) == 5


def test_clones_count_once(campaign):
    members = members_of(predict(campaign, POPULATION | {"scheduler": "pbt"}, ensemble=4))
    by_trial = members[0][0].dataframe().sort_values("metrics.loss").drop_duplicates("trial_id")
    assert by_trial.sha256[:4].nunique() < 4
    assert len({checkpoint.sha256 for _, checkpoint in members}) == 4


def test_too_many_are_refused_before_anything_trains(campaign):
    with pytest.raises(FirnlineError, match=r"'s' has 5\..*`ensemble: 5`"):
        predict(campaign, ensemble=6)
    with pytest.raises(FirnlineError, match="'s' has 3"):
        predict(campaign, SEEDS, ensemble=4)
    assert not campaign.results.exists()


def test_the_best_settings_seeds_for_each_task(campaign):
    predict(campaign, SEEDS, {"length": 2, "lead": [1, 3]}, ensemble=2)
    planned = campaign.plan().entries["predictions", "p"]
    assert len(planned) == 2
    for lead, each in zip([1, 3], planned, strict=True):
        members = [checkpoint for _, checkpoint in members_of(each.folder.path)]
        offsets = {seed: abs(np.random.default_rng(seed).normal()) for seed in range(3)}
        assert [c.seed for c in members] == sorted(offsets, key=offsets.get)[:2]
        assert {(c.params["gain"], c.variant["lead"]) for c in members} == {(0.7, lead)}
        assert_each_is_its_own(campaign, each.folder.path)
        best, _ = members_of(each.folder.path)[0]
        assert best.predictions().tas.equals(forecasts_in(each.folder.path))


def test_folds_take_turns_and_keep_their_statistics(campaign):
    weather(days=1500).to_netcdf(campaign.path / "weather.nc")
    windows = {"length": 2, "split": {"folds": 3, "by": "year", "test": [2004, 2005]}}
    sweep = SWEEP | {"params": {"gain": 0.7}, "grid": {"seed": [0, 1]}}
    folder = predict(campaign, sweep, windows, ensemble=3)
    assert sorted(c.variant["fold"] for _, c in members_of(folder)) == [0, 1, 2]
    assert_each_is_its_own(campaign, folder)
    others = {"other": {"dataset": "d", "length": 2, "split": {"train": [2001, 2002]}}}
    others["other"]["split"] |= {"val": [2003, 2003], "test": [2004, 2005]}
    adapted = predict(campaign, sweep, windows, others, ensemble=3, on="other")
    np.testing.assert_allclose(forecasts_in(adapted), forecasts_in(folder), rtol=1e-6)
    with pytest.raises(FirnlineError, match="trained on the others' validation steps"):
        predict(campaign, sweep, windows, ensemble=3, split="val")


def test_a_leak_of_any_member_is_refused(campaign, capsys):
    def split(*months):
        periods = ([f"2001-0{month}", f"2001-0{month}"] for month in months)
        return {"split": dict(zip(["train", "val", "test"], periods, strict=True))}

    windows = {"dataset": "d", "length": 2}
    others = {"b": windows | split(4, 2, 3), "april": windows | split(1, 2, 4)}
    sweep = SWEEP | {"params": {"gain": 0.7}, "grid": {"windows": ["w", "b"]}}
    sweep = {k: v for k, v in sweep.items() if k != "windows"} | {"average_over": ["windows"]}
    predict(campaign, sweep, windows | split(1, 2, 3), others, status=1, ensemble=2, on="april")
    assert "was trained on 30 of the test steps" in capsys.readouterr().err


@pytest.mark.parametrize("split", ["all", "latest"])
def test_windows_of_different_lengths_forecast_the_same_dates(campaign, split):
    made = forecasts_in(predict(campaign, ensemble=5, split=split))
    assert made.notnull().all() and made.sizes["time"] == {"all": 191, "latest": 1}[split]
