"""The demo and the shipped examples, as a user runs them."""

import json
import shutil

import numpy as np
import pytest

import firnline
from tests.campaigns import REPO


@pytest.fixture
def shipped(campaign):
    shutil.copytree(REPO / "config", campaign.path / "config")
    return campaign


def run_example(campaign, name):
    return campaign.snakemake("--cores", "2", "--configfile", f"config/examples/{name}.yaml").stdout


def test_the_demo(shipped):
    said = shipped.snakemake("--cores", "2").stdout
    assert "12 of 36 go on" in said and "linear" in said
    [search], [control] = shipped.lineages("search"), shipped.lineages("control")
    assert len(search["checkpoints"]) == len(control["checkpoints"]) == 96
    test = search["best"]["test"]
    table = said[said.index("ensemble of 4  winner") :].splitlines()
    ensemble, winner, persistence, _ = map(float, table[1].split()[-4:])
    assert [winner, persistence] == pytest.approx(
        [test["test_rmse"], test["test_rmse_persistence"]], abs=1e-3
    )
    assert ensemble < 0.95 * test["test_rmse_linear"]
    assert test.pop("test_rmse") < 0.95 * min(test.values())
    assert 0 < search["idle_share"] < 1
    shipped.firnline("verify")


def test_forecasts_from_netcdf_files(shipped):
    said = run_example(shipped, "forecast")
    assert "generation 6/6" in said and "persistence" in said
    for name in ("pbt", "pb2"):
        [lineage] = shipped.lineages(name)
        test = lineage["best"]["test"]
        assert lineage["exploits"] and test["test_rmse"] < test["test_rmse_persistence"]
        assert {c["variant"]["length"] for c in lineage["checkpoints"]} == {2, 4, 8, 16}
        assert not any(m.startswith("test") for c in lineage["checkpoints"] for m in c["metrics"])
    assert "Nothing to be done" in run_example(shipped, "forecast")
    shipped.firnline("verify")


def test_an_argparse_script_resumes_from_its_own_checkpoint(shipped):
    run_example(shipped, "command")
    run = firnline.load_run(shipped.results / "sweeps/spirals")
    [exploit] = run.lineage.exploits
    folder = run.checkpoint_dir(f"{exploit.trial_id}-g0002")
    assert [file.name for file in folder.iterdir()] == ["checkpoint.pth.tar"]
    assert folder.with_suffix(".log").read_text().startswith("epoch 61 ")
    assert run.lineage.best.test["test_loss"] < 0.2


def test_a_grid_over_a_plain_script(shipped):
    run_example(shipped, "grid")
    runs = [firnline.load_run(folder) for folder in shipped.folders("rates")]
    assert [run.best.params for run in runs] == [{"lr": 0.003}, {"lr": 0.03}]
    assert all((run.checkpoint_dir() / "checkpoint.pth.tar").exists() for run in runs)


def test_variants_prepared_with_ray_data(shipped):
    assert run_example(shipped, "prepare").count("] built {'length'") == 2
    [folder] = shipped.folders("per_user", "windows")
    table = np.loadtxt(REPO / "config/examples/synthetic_events.csv", delimiter=",", skiprows=1)
    minutes = table[table[:, 1] == 3, 2]
    for variant in json.loads((folder / "manifest.json").read_text())["variants"]:
        windows = np.load(folder / variant["path"] / "windows.npz")
        assert len(windows["next"]) == 4 * 44 and windows["next"][-1] == minutes[-1]
        assert list(windows["history"][-1]) == list(
            minutes[-1 - variant["settings"]["length"] : -1]
        )
    assert firnline.load_run(shipped.results / "sweeps/synthetic_minutes").best.variant == {
        "length": 16
    }
