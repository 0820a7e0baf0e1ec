"""The manual's examples, run as they are printed. The RL and command pages have their own tests."""

import re
import shutil
import sys

import numpy as np
import pytest
import xarray as xr
import yaml

from firnline.core.config.resources import Resources
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.windows.settings import WindowsConfig
from firnline.train.predict.settings import PredictionsConfig
from firnline.train.settings.sweeps import SweepConfig
from tests.campaigns import REPO
from tests.manual import example
from tests.train.runs.in_process import finished

PAGES = [REPO / "README.md", *sorted((REPO / "docs").glob("*.md"))]
# What the example of predictions.md forecasts with.
DAMPED = """
datasets:
  mine: {files: "data/{member}.nc", variables: tas}
windows:
  recent: {dataset: mine, length: 2}
sweeps:
  search: {windows: recent, trainer: "damped.py:train"}
"""
DAMPED_TRAINER = """
import numpy as np

def train(trial):
    inputs, targets = next(iter(trial.data.train.batches(1000)))
    mean = inputs.mean(axis=1)
    np.save(trial.checkpoint_dir / "w.npy", (mean * targets).sum() / (mean**2).sum())
    return {}
"""


def run_sweep(campaign, text):
    # PyYAML reads 1e-3 as text.
    [sweep] = yaml.safe_load(text.replace("1e-", "1.0e-"))["sweeps"].values()
    campaign.configure(text)
    keys = [task.plan.key for task in campaign.plan().planned]
    finished(campaign, **sweep)
    assert sorted(lineage["key"] for lineage in campaign.lineages("s")) == sorted(keys)
    return campaign.lineages("s")


@pytest.fixture
def reader(campaign):
    shutil.copytree(REPO / "config", campaign.path / "config")
    campaign.write("train.py", example("trainers", "# train.py"))
    return campaign


def test_a_function_and_reading_its_run(reader):
    [lineage] = run_sweep(reader, example("trainers", "mine:"))
    weight = 1.0
    for params in lineage["best"]["schedule"]:
        weight *= 1 - 2 * params["lr"]
    assert lineage["best"]["test"] == {"test_loss": pytest.approx(weight**2)}
    (reader.results / "sweeps/s").rename(reader.results / "sweeps/mine")
    reader.write("look.py", example("lineage", "load_run"))
    assert lineage["best"]["checkpoint_id"] in reader.run(sys.executable, "look.py").stdout


def test_a_predictor(reader):
    reader.configure(DAMPED + example("predictions", "held_out:"))
    reader.write("predict.py", example("predictions", "# predict.py"))
    reader.write("damped.py", DAMPED_TRAINER)
    (reader.path / "data").mkdir()
    time = xr.date_range("2000-01-01", periods=200, use_cftime=True)
    for member, phase in (("r1", 0), ("r2", 1)):
        wave = ("time", np.sin(np.arange(200) / 9 + phase), {"units": "K"})
        xr.Dataset({"tas": wave}, {"time": time}).to_netcdf(reader.path / f"data/{member}.nc")
    reader.run_here()
    [folder] = reader.folders("next", "predictions")
    forecast = xr.open_zarr(folder / "predictions.zarr").tas.sel(member="r2")
    assert str(forecast.time.values[0])[:10] == "2000-07-19"
    assert forecast.values.item() == pytest.approx(np.sin(200 / 9 + 1), abs=0.4)


def test_a_program(reader):
    reader.write(
        "fit.py",
        """
        import pathlib, sys
        given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
        before = pathlib.Path(given["--resume"]).read_text() if "--resume" in given else ""
        pathlib.Path(given["--out"], "checkpoint.pth.tar").write_text(given["--epochs"])
        print("val_loss:", before + given["--epochs"])
        """,
    )
    [lineage] = run_sweep(reader, example("trainers", "script:"))
    assert [c["metrics"]["loss"] for c in lineage["checkpoints"]] == [5, 5, 510, 510]


def test_a_grid_of_sweeps(reader):
    lineages = run_sweep(reader, example("configuration", "first:"))
    assert sorted(len(lineage["exploits"]) for lineage in lineages) == [0, 0, 2, 2]


def test_the_other_configs_can_be_planned(reader):
    demo = (REPO / "config/config.yaml").read_text()
    for text, names in [
        (
            demo + example("install", "pbt:"),
            ["raw", "station", "hourly", "search", "control", "pbt", "ensemble"],
        ),
        (example("trainers", "per_user:"), ["per_user"]),
        (example("configuration", "results:"), []),
    ]:
        reader.configure(text)
        assert [task.plan.name for task in reader.plan().planned] == names


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    models = (DatasetConfig, WindowsConfig, SweepConfig, PredictionsConfig, Resources)
    names = {name for model in models for name in model.attributes()}
    assert {name for name in names if not re.search(rf"`{name}[`:]", manual)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", t).replace(" ", "-") for t in titles]


def test_the_requests_are_those_printed(reader, lsf):
    reader.configure("sweeps:\n  s:\n    command: ls\n" + example("clusters", "resources:"))
    page = (REPO / "docs/clusters.md").read_text()
    printed = re.search(r"`bsub (-.*?)`", page)[1]
    assert printed in reader.firnline("doctor").stdout
    printed = re.search(r"`(sbatch -.*?)`", page)[1]
    assert printed in reader.firnline("doctor", "--profile", "slurm").stdout
