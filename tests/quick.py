"""Real results in a second: every job's own code, in this process and without Ray."""

import runpy
import sys
from contextlib import chdir
from unittest import mock

import numpy as np
import xarray as xr

from firnline.cli import main
from firnline.compute.cluster.allocation import Allocation
from firnline.compute.jobs.job import Job
from firnline.compute.jobs.runner import attempt
from firnline.planning.launch import launch
from firnline.train.sharing.takeover import take_over
from tests import chain
from tests.train.runs import in_process

DATASET = {"files": "data/{member}.nc", "variables": ["tas", "pr"]}
WINDOWS = {"dataset": "d", "length": [2, 3]}
SWEEP = chain.SWEEP | {"scheduler": "random", "population": 2, "generations": 2}
CONFIG = {
    "datasets": {"d": DATASET},
    "windows": {"w": WINDOWS},
    "sweeps": {"s": SWEEP | {"windows": "w"}},
}


def write_member(campaign, member, days=range(40), shift=0.0):
    """Synthetic fields: tas is the latitude plus the day, and pr the longitude."""
    days, lat, lon = np.array(days), np.arange(10.0, 50, 10), np.arange(0.0, 60, 10)
    tas = days[:, None, None] + lat[:, None] + 0 * lon + shift
    dims = ("time", "lat", "lon")
    fields = {"tas": (dims, tas, {"units": "K"}), "pr": (dims, 0 * tas + lon, {"units": "mm"})}
    coordinates = {
        "time": ("time", days, {"units": "days since 2000-01-01", "calendar": "noleap"}),
        "lat": ("lat", lat, {"units": "degrees_north"}),
        "lon": ("lon", lon, {"units": "degrees_east"}),
    }
    (campaign.path / "data").mkdir(exist_ok=True)
    xr.Dataset(fields, coordinates).to_netcdf(campaign.path / f"data/{member}.nc")


def finish(campaign, config=None, /, *, status=0, planned=None, **sections):
    """Launch, and run every job that is due. Returns the key folders, upstream first."""
    if config or sections:
        campaign.configure(config, **sections)
    tasks = launch(planned or campaign.plan(), print).planned
    for task in tasks:
        script = task.stage.script
        work = in_process.work if script.stem == "train" else runpy.run_path(str(script))["run"]
        log = campaign.path / "unused.log"
        job = Job(
            task.folder, task.plan, task.request, "main", Allocation.local(1), campaign.path, log
        )
        with mock.patch.multiple(sys, path=list(sys.path), dont_write_bytecode=True):
            assert attempt(job, work, take_over if script.stem == "train" else None) in (0, status)
        for name, module in list(sys.modules.items()):
            if str(campaign.results) in (getattr(module, "__dict__", {}).get("__file__") or ""):
                del sys.modules[name]
    return [task.folder.path for task in tasks]


def command(campaign, capsys, *words):
    """The exit status and output of `firnline ...`, run in this process."""
    capsys.readouterr()
    with chdir(campaign.path):
        status = main([str(word) for word in words])
    return status, "".join(capsys.readouterr())


def contents(folder):
    """What must be the same after a command that writes nothing."""
    return {path: (s := path.lstat()).st_mtime_ns + s.st_size for path in folder.rglob("*")}
