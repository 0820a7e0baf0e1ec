"""Stores small synthetic campaigns as a release makes them.

In a checkout of that release, with its environment: python PATH/make_fixture.py RELEASE
An existing fixture stands for users' results and never changes.
"""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

if __name__ == "__main__":
    sys.path.insert(0, "")  # The helpers below must be those of that release.

from tests import chain
from tests.campaigns import Campaign

ARCHIVES = {"3130479": "format-1", "141421b": "141421b"}
VALUES = np.arange(2 * 24 * 2 * 3, dtype="float32").reshape(2, 24, 2, 3)

CODE = """
    import chain

    def build(settings, out_dir):
        (out_dir / "length").write_text(str(settings["length"]))

    def train(trial):
        if (trial.id, trial.generation) == ("t01", 2):
            raise ValueError("planted")
        return chain.train(trial)

    def test(trial):
        return {"test_loss": len(trial.data.test)}
"""
OVER_DATA = {"windows": "monthly", "trainer": "own.py:train", "evaluate": "own.py:test"}
CONFIG = {
    "datasets": {"synthetic": {"files": "data/{member}.nc", "variables": "t", "synthetic": True}},
    "windows": {
        "monthly": {"dataset": "synthetic", "length": [2, 3]},
        "prepared": {"prepare": "own.py:build", "length": 5},
    },
    "sweeps": {
        "population": chain.SWEEP | OVER_DATA | {"variant": "mutate"},
        "pruned": chain.SWEEP | {"scheduler": "pb2", "keep": "best"},
        "single": {"windows": "prepared", "trainer": "chain.py:train"},
    },
}

SMALL = {"scheduler": "random", "population": 2, "generations": 2}
FORECAST = {"windows": "monthly", "trainer": "forecast", "params": {"width": 4, "epochs": 1}}
SINCE_141421B = {
    "sweeps": CONFIG["sweeps"]
    | {
        "built_in": FORECAST | SMALL | {"metric": "val_rmse", "mode": "min"},
        "program": {"command": "echo loss 1", "metrics_from": {"loss": r"loss (\d)"}},
    },
    "predictions": {"held_out": {"model": "built_in"}},
}

STOPPING_CODE = """
    import errno, os
    import chain, firnline

    def train(trial):
        if "DISK_IS_FULL" in os.environ and (trial.id, trial.generation) == ("t02", 2):
            raise OSError(errno.ENOSPC, "planted")
        print("library:", firnline.__file__)
        return chain.train(trial) | {"mean": trial.data.gather(trial.data.val.pointers).mean()}

    def test(trial):
        return {"test_loss": len(trial.data.test)}
"""
STOPPING = {
    "datasets": CONFIG["datasets"],
    "windows": {"monthly": CONFIG["windows"]["monthly"]},
    "sweeps": {"population": CONFIG["sweeps"]["population"]},
}


def unpack(campaign, name):
    archive = Path(__file__).with_name(f"{name}.tar.xz")
    subprocess.run(["tar", "-xf", archive], cwd=campaign.path, check=True)
    return campaign


def anonymous(entry):
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def store(name, code, config, env=None):
    """With `env`, the launch is expected to stop."""
    with tempfile.TemporaryDirectory() as folder:
        campaign = Campaign.create(Path(folder))
        campaign.write("own.py", code)
        campaign.configure(config)
        (campaign.path / "data").mkdir()
        time = xr.date_range(
            "2000-01-01", periods=24, freq="MS", calendar="noleap", use_cftime=True
        )
        for member, values in zip("ab", VALUES, strict=True):
            field = (("time", "lat", "lon"), values, {"units": "K"})
            axes = {"time": time, "lat": [10.0, 20.0], "lon": [0.0, 10.0, 20.0]}
            xr.Dataset({"t": field}, axes).to_netcdf(campaign.path / f"data/{member}.nc")
        campaign.snakemake("--cores", "2", env=env, check=not env)
        patterns = ("*.log", "attempt-*.json", "g*-a*.json")
        for log in (file for pattern in patterns for file in campaign.results.rglob(pattern)):
            log.write_text(log.read_text().replace(f"{campaign.path}/", ""))
        with tarfile.open(Path(__file__).with_name(name), "x:xz") as archive:
            for member in ("config", "data", "own.py", "chain.py", "results"):
                archive.add(campaign.path / member, member, filter=anonymous)


def main(release):
    for name, *making in (
        (f"{release}.tar.xz", CODE, CONFIG | SINCE_141421B),
        (f"{release}-unfinished.tar.xz", STOPPING_CODE, STOPPING, {"DISK_IS_FULL": "1"}),
    ):
        if not Path(__file__).with_name(name).exists():
            store(name, *making)


if __name__ == "__main__":
    main(*sys.argv[1:])
