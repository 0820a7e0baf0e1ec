"""Stores a small synthetic campaign of the current format: python -m tests.formats.make_fixture

Run it once for each new format. An existing fixture stands for users' results and never changes.
"""

import tarfile
import tempfile
from pathlib import Path

import numpy as np
import xarray as xr

from firnline.records.models import FORMAT
from tests import chain
from tests.campaigns import Campaign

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


def anonymous(entry):
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def main():
    with tempfile.TemporaryDirectory() as folder:
        campaign = Campaign.create(Path(folder))
        campaign.write("own.py", CODE)
        campaign.configure(CONFIG)
        (campaign.path / "data").mkdir()
        time = xr.date_range(
            "2000-01-01", periods=24, freq="MS", calendar="noleap", use_cftime=True
        )
        for member, values in zip("ab", VALUES, strict=True):
            field = (("time", "lat", "lon"), values, {"units": "K"})
            axes = {"time": time, "lat": [10.0, 20.0], "lon": [0.0, 10.0, 20.0]}
            xr.Dataset({"t": field}, axes).to_netcdf(campaign.path / f"data/{member}.nc")
        campaign.snakemake("--cores", "2")
        for log in campaign.results.rglob("*.log"):
            log.write_text(log.read_text().replace(f"{campaign.path}/", ""))
        with tarfile.open(Path(__file__).with_name(f"format-{FORMAT}.tar.xz"), "x:xz") as archive:
            for name in ("config", "data", "own.py", "chain.py", "results"):
                archive.add(campaign.path / name, name, filter=anonymous)


if __name__ == "__main__":
    main()
