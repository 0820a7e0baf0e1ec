"""A campaign whose trainer counts its calls, and makes its weights of all that it is shown."""

import copy
import json
import os
import textwrap

import numpy as np
import xarray as xr

from tests import chain
from tests.campaigns import Campaign
from tests.quick import SWEEP, finish

TRAINER = """
    import hashlib, os, pickle
    import numpy as np
    from helper import scale

    def note(kind):
        with open(os.environ["CALLS"], "a") as calls:
            print(kind, file=calls)

    def seen(trial):
        data = trial.data
        for split in (data.train, data.val):
            for batch in split.batches(16):
                yield from (part.tobytes() for part in batch)
            yield str(data.dates(split.pointers)), data.climatology(split.pointers).tobytes()
        yield data.mean, data.std, data.units, data.lat.tolist(), data.inputs, data.synthetic
        yield trial.params, trial.variant, trial.seed, scale(), open("table.txt").read()
        yield trial.source and (trial.source.checkpoint_dir / "weights").read_text()
        yield {more}

    def train(trial):
        note("train")
        weights = hashlib.sha256(repr(list(seen(trial))).encode()).hexdigest()
        (trial.checkpoint_dir / "weights").write_text(weights)
        return {{"loss": int(weights[:8], 16) / 2**32}}

    def bonus():
        return {bonus}

    def evaluate(trial):
        note("evaluate")
        data = trial.data
        return {{"test_loss": data.frames(data.test.pointers + 1).sum() + bonus() + {typo}}}
"""
SPLIT = {
    "train": ["2000-01-01", "2000-01-20"],
    "val": ["2000-01-21", "2000-01-30"],
    "test": ["2000-01-31", "2000-02-19"],
}
CONFIG = {
    "datasets": {"d": {"files": "data/{member}_*.nc", "variables": "t", "period": 2000}},
    "windows": {"w": {"dataset": "d", "length": [2, 3], "split": SPLIT}},
    "sweeps": {
        "s": SWEEP
        | {"windows": "w", "trainer": "spy.py:train", "evaluate": "spy.py:evaluate"}
        | {"inputs": "table.txt"}
    },
}
CALLS = SWEEP["population"] * SWEEP["generations"]


class Spied:
    def __init__(self, folder):
        self.campaign = Campaign(folder)
        self.config = copy.deepcopy(CONFIG)
        self.code = {"more": 0, "bonus": 0, "typo": 0}
        self.campaign.write("helper.py", "def scale(): return 1\ndef unused(): return 1")
        self.campaign.write("table.txt", "1")
        self.add_days("first", range(40))

    def entry(self, section):
        return list(self.config[section].values())[-1]

    def rename(self, section, name, *used_by):
        self.config[section] = {name: self.entry(section)}
        if used_by:
            self.entry(used_by[0])[used_by[1]] = name

    def add_days(self, name, days, members="ab", changed=()):
        """Synthetic noise, the same for a member's day whenever it is written."""
        for member in members:
            values = np.array(
                [np.random.default_rng([ord(member), d]).random((2, 2)) for d in days]
            )
            values[np.isin(days, changed)] += 1
            time = ("time", list(days), {"units": "days since 2000-01-01", "calendar": "noleap"})
            field = (("time", "lat", "lon"), values, {"units": "K"})
            axes = {"time": time, "lat": [0.0, 10.0], "lon": [0.0, 10.0]}
            (self.campaign.path / "data").mkdir(exist_ok=True)
            xr.Dataset({"t": field}, axes).to_netcdf(
                self.campaign.path / f"data/{member}_{name}.nc"
            )

    def prepare(self):
        self.campaign.write("spy.py", textwrap.dedent(TRAINER).format(**self.code))
        self.campaign.configure(self.config)
        calls = self.campaign.write("calls", "")
        os.environ["CALLS"] = str(calls)
        return calls

    def run(self, status=0):
        """The number of training calls and of evaluations that a launch makes."""
        calls = self.prepare()
        self.folder = finish(self.campaign, status=status)[-1]
        made = calls.read_text().split()
        return made.count("train"), made.count("evaluate")

    @property
    def lineage(self):
        return json.loads((self.folder / "lineage.json").read_text())

    @property
    def history(self):
        return chain.history(self.lineage)
