"""Keys that must not move: if one does, users' finished results are made again."""

import os

from firnline.planning.stages.registry import all_stages
from tests import chain

OVER_DATA = chain.SWEEP | {"windows": "w", "accept": "unlike-tasks"}
BUILT_IN = OVER_DATA | {"params": {"lr": {"loguniform": [1e-4, 1e-1]}}}
CONFIG = {
    "datasets": {"d": {"files": "data/{member}.nc", "variables": ["t"], "period": [1990, 2000]}},
    "windows": {
        "w": {"dataset": "d", "length": [2, 4], "transform": ["anomaly", "own.py:scale"]},
        "p": {"prepare": "own.py:build", "inputs": "data/a.nc", "size": [1, 2]},
    },
    "sweeps": {
        "function": OVER_DATA | {"trainer": "own.py:train", "evaluate": "own.py:train"},
        "forecast": BUILT_IN | {"trainer": "forecast", "scheduler": "pb2", "quantile": 0.25},
        "reservoir": BUILT_IN | {"trainer": "reservoir", "scheduler": "random"},
        "ppo": BUILT_IN | {"trainer": None, "env": "own.py:System"},
        "program": {
            "windows": "p",
            "command": "python own.py {size} {seed}",
            "inputs": "data",
            "grid": {"seed": [0, 1]},
        },
    },
}
KEYS = [
    "datasets/d/a5e0f670adc3",
    "windows/w/62048fbf5795",
    "windows/p/818b1b1ddc55",
    "sweeps/function/6a918996f1fb",
    "sweeps/forecast/113d61c72a17",
    "sweeps/reservoir/9c7ad95cd69a",
    "sweeps/ppo/7efc52958cc0",
    "sweeps/program/9a9ce461a210",
    "sweeps/program/56c797cc919b",
    "sweeps/program/346c0859735d",
    "sweeps/program/0177cb58443e",
]


def test_the_keys_of_a_whole_chain_move_only_by_a_declared_change(campaign, monkeypatch):
    for stage in all_stages():
        monkeypatch.setattr(stage, "changes", ())
    for member in "ab":
        os.utime(campaign.write(f"data/{member}.nc", member), (1e9, 1e9))
    names = ("scale", "build", "train")
    campaign.write("own.py", "".join(f"def {n}(x): pass\n" for n in names) + "class System: pass")
    campaign.configure(CONFIG)
    assert [task.folder.relative for task in campaign.plan().planned] == KEYS
