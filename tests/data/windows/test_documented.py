"""The examples of docs/data.md and docs/windows.md, as they are printed."""

import json

import numpy as np
import pytest
import yaml

from firnline import open_dataset, open_windows
from tests.data.ingest.archives import at_times, save
from tests.data.ingest.jobs import ingest, make_windows
from tests.manual import example

DATASETS = example("data", "cesm:") + example("data", "derive:")
DERIVE = example("data", "# prep.py")
WINDOWS = example("windows", "monthly:")
SPLITS = example("windows", "split:")
TRANSFORM = example("windows", "def my_transform")
NOTEBOOK = example("windows", "open_windows") + example("windows", "data.truth")


def write_member(path, shift, step=30):
    source = at_times(
        np.arange(15, 360 * 90, step), "days since 1918-01-01", "360_day", name="TREFHT"
    )
    source["PRECT"] = source.TREFHT * 1e-12
    save((source + shift).assign_coords(lat=[20, 40, 45], lon=[0, 240, 250, 300]), path)


def test_config_transform_and_notebook(campaign, monkeypatch):
    write_member(campaign.path / "lens/001/a.nc", 0)
    campaign.write("prep.py", DERIVE + TRANSFORM)
    own = "  own: {dataset: cesm, length: 1, transform: 'prep.py:my_transform'}\n"
    campaign.configure(DATASETS.replace("/data/", "") + WINDOWS + own)
    campaign.run_here()
    [folder], seen = campaign.folders("monthly", "windows"), {}
    monkeypatch.chdir(campaign.path)
    exec(NOTEBOOK.replace("KEY", folder.name), seen)
    assert seen["inputs"].shape[1:] == (6, 2, 2, 2)
    assert seen["targets"].shape[1:] == seen["errors"].shape[1:] == (1, 2, 2)
    assert json.loads((folder / "manifest.json").read_text())["climatology"] == "month"
    assert open_dataset("results/datasets/yearly").sizes["time"] == 86
    inputs, _ = open_windows(campaign.folders("own", "windows")[0]).train[0]
    # January 1920 is step 24, and the region starts at row 1 and column 1.
    np.testing.assert_allclose(inputs[0, :, 0, 0], [2411, 2411e-12 * 86_400_000], rtol=1e-6)


@pytest.fixture(scope="module")
def ensemble(tmp_path_factory):
    campaign = tmp_path_factory.mktemp("ensemble")
    for n, member in enumerate([1001, 1011, 1021, 1031, *(f"r{n}" for n in range(1, 7))]):
        write_member(campaign / f"{member}.nc", n, step=360)
    return ingest(campaign, files="{member}.nc", variables="TREFHT")


def test_splits(ensemble):
    expected = [
        (630, 140, 130),
        (720, 90, 90),
        (710, 70, 80),
        (200, 50, 30),
        (270, 90, 90),
        (142, 90, 90),
    ]
    for line, steps in zip(SPLITS.splitlines(), expected, strict=True):
        found = make_windows(ensemble, **yaml.safe_load(line)).outcome.details["split"]
        assert tuple(split["steps"] for split in found.values()) == steps, line
