"""What users stored with any release opens whole in this one."""

import json

import numpy as np
import pytest
import xarray as xr

import firnline
from firnline.cli import main
from tests import chain
from tests.formats.make_fixture import ARCHIVES, VALUES, unpack
from tests.results.report.pages import Page, assemble
from tests.train.runs.in_process import finished


@pytest.fixture(params=ARCHIVES)
def stored(request, campaign, monkeypatch):
    monkeypatch.chdir(campaign.path)
    return unpack(campaign, ARCHIVES[request.param])


def test_the_store_and_its_windows_hold_their_values(stored):
    [dataset], [windows] = (
        stored.folders("synthetic", "datasets"),
        stored.folders("monthly", "windows"),
    )
    store = xr.open_zarr(dataset / "data.zarr")
    np.testing.assert_array_equal(store.fields.sel(channel="t"), VALUES)
    data = firnline.open_windows(windows, length=3)
    targets = data.physical(data.gather_targets(data.test.pointers), data.test.pointers)
    np.testing.assert_allclose(targets[-1, 0], VALUES[1, -1], rtol=1e-5)
    assert data.synthetic


def test_runs_open_with_their_lineage(stored):
    [folder], [lineage] = stored.folders("population"), stored.lineages("population")
    run = firnline.load_run(folder)
    weights = {
        id: (run.checkpoint_dir(id) / "weights").read_text() for id in chain.rebuilt(lineage)
    }
    assert weights == chain.rebuilt(lineage) and len(weights) == 11
    assert run.checkpoints["t01-g0002"].error == "ValueError: planted"
    assert [c.params for c in run.ancestry()] == lineage["best"]["schedule"]
    assert run.lineage.best.test["test_loss"] > 0
    assert firnline.load_run(stored.folders("single")[0]).best.variant == {"length": 5}


def test_it_verifies_and_every_key_is_known_as_finished(stored, capsys):
    assert main(["verify"]) == 0
    capsys.readouterr()
    assert main(["status", "--json"]) == 0
    states = [key["state"] for key in json.loads(capsys.readouterr().out)["keys"] if key["folder"]]
    assert states.count("finished") == len(list(stored.results.glob("*/*/*/plan.json")))


def test_a_stored_run_continues(stored):
    [before] = stored.lineages("pruned")
    finished_before = len(before["checkpoints"])
    stored.results.joinpath("sweeps/pruned").rename(stored.results / "sweeps/s")
    after = finished(stored, pin=before["key"], generations=4)
    assert after["checkpoints"][:finished_before] == before["checkpoints"]
    newest = after | {"checkpoints": after["checkpoints"][finished_before:]}
    weights = chain.stored(newest, stored.folders("s")[0])
    assert len(weights) == 4 and weights.items() <= chain.rebuilt(after).items()


def test_the_report_has_a_page_for_each_result(stored, monkeypatch):
    monkeypatch.setattr("firnline.results.report.contents.png", lambda figure: b"")
    made = assemble(stored)
    assert not [note for note in made.notes if "left out" in note or "drawn" in note]
    pages = [dict(section.files).get("Summary") for section in made.sections]
    pages = [Page(file.read_text()) for file in pages if file]
    assert len(pages) == len(list(stored.results.glob("*/*/*/plan.json")))
    assert all("Python" in dict(row for row in page.rows if len(row) == 2) for page in pages)


def test_it_is_ranked_and_exported(stored, capsys):
    assert main(["results"]) == 0
    assert "population" in capsys.readouterr().out
    assert main(["export", str(stored.folders("population")[0]), "crate"]) == 0
