"""docs/tutorial.md, followed from top to bottom in one shell.

A block of `sh` is typed. A block of `console` is what the block before it printed, where `...`
stands for any text. Any other block is a file, which its first line names.
"""

import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
import torch
import xarray as xr

import firnline
from tests.campaigns import BIN, REPO, Campaign
from tests.lsf.state import Store

INSTALL, *BLOCKS = re.findall(
    r"(?ms)^```(\w*)\n(.*?)^```$", (REPO / "docs/tutorial.md").read_text()
)
WRITE = {
    None: "printf %s {text} > {name}",
    "top": "printf %s {text} | cat - {name} > new && mv new {name}",
    "end": "printf %s {text} >> {name}",
}


def as_shell(language, text):
    if language == "sh":
        return text
    where, name = re.match(r"# (?:add to the (top|end) of )?(\S+)\n", text).groups()
    return WRITE[where].format(text=shlex.quote(text), name=name)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The reader's home folder afterwards. `N.log` there is the output of block N."""
    home = tmp_path_factory.mktemp("reader")
    script = "".join(
        f"exec > ~/{number}.log 2>&1\n{as_shell(*block)}\n"
        for number, block in enumerate(BLOCKS)
        if block[0] != "console"
    )
    env = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    env |= {"HOME": str(home), "PATH": f"{BIN}{os.pathsep}{env['PATH']}"}
    done = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script + 'ln -s "$LSF_STAND_IN" ~/lsf'],
        cwd=REPO,
        env=env,
        stdin=subprocess.DEVNULL,
        timeout=900,
    )
    assert done.returncode == 0, max(home.glob("*.log"), key=lambda f: int(f.stem)).read_text()
    stand_in = (home / "lsf").readlink()
    (home / "lsf").unlink()
    shutil.move(stand_in, home / "lsf")
    shutil.rmtree(stand_in.parents[1])
    return home


@pytest.fixture
def mine(home):
    return Campaign(home / "my-campaign")


def test_only_the_installation_is_left_out():
    """The tests run in the environment that it makes."""
    assert INSTALL == ("sh", "make install\nsource .venv/bin/activate\n")


@pytest.mark.parametrize("number", [n for n, block in enumerate(BLOCKS) if block[0] == "console"])
def test_the_output_is_as_printed(home, number):
    printed = " ".join((home / f"{number - 1}.log").read_text().split())
    parts = (" ".join(part.split()) for part in BLOCKS[number][1].split("..."))
    assert re.search(".*".join(map(re.escape, parts)), printed), printed


def test_the_script_ran_here_and_then_as_lsf_jobs(home, mine):
    jobs = Store(home / "lsf").jobs()
    assert [job["state"] for job in jobs] == ["DONE"] * 3
    ids = {
        name: sorted(job["lsf_id"] or "" for run in mine.lineages(name) for job in run["jobs"])
        for name in ("fit", "seeds")
    }
    assert ids == {"fit": ["", ""], "seeds": [job["id"] for job in jobs]}


def test_the_forecast_is_the_winners(mine):
    run = firnline.load_run(mine.results / "sweeps/search")
    [weights] = torch.load(run.checkpoint_dir() / "model.pt").values()
    with xr.open_dataset(mine.path / "data/E1_north_america.nc") as source:
        years = source.air_temperature.values.astype(float)
    normal = firnline.open_dataset(mine.results / "datasets/america").air_temperature
    normal = normal.sel(time=slice("1860", "2039")).mean(["member", "time"]).values
    [folder] = mine.folders("next_year", "predictions")
    forecast = xr.open_zarr(folder / "predictions.zarr").air_temperature.sel(member="E1")
    expected = normal + np.tensordot(weights.flatten().numpy(), years[-8:] - normal, 1)
    np.testing.assert_allclose(forecast.values[0], expected, atol=0.01)
    assert run.best.metrics["val_mse"] < 1


def test_watch_shows_the_logged_curve(home):
    [number] = [n for n, (_, text) in enumerate(BLOCKS) if "firnline watch" in text]
    assert re.search(r"\bloss\b", (home / f"{number}.log").read_text())
