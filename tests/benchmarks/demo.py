"""The test RMSE of the demo's ensemble and of its winner, with the search's seeds 0 to 9.

It runs config/config.yaml without the control, in this process. The data is real.
"""

import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import yaml
from scipy import stats

from tests.campaigns import REPO, Campaign
from tests.quick import finish

SEEDS = 10


def scores(campaign, seed):
    config = yaml.safe_load((REPO / "config/config.yaml").read_text())
    config["sweeps"] = {"search": config["sweeps"]["search"] | {"seed": seed}}
    manifest = json.loads((finish(campaign, config)[-1] / "manifest.json").read_text())
    rmse = manifest["scores"]["airtemp_degC"]["overall"]["rmse"]
    return rmse["model"], rmse["winner"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(REPO / "config", Path(folder) / "config")
        found = [scores(Campaign(Path(folder)), seed) for seed in range(SEEDS)]
    ensemble, winner = np.array(found).T
    for name, values in ("ensemble", ensemble), ("winner", winner):
        print(f"{name}: {values.mean():.3f} ± {values.std(ddof=1):.3f} K, from {values.round(3)}")
    low, high = stats.ttest_rel(winner, ensemble).confidence_interval()
    print(f"The ensemble wins {(ensemble < winner).sum()} times, by {low:.3f} to {high:.3f} K.")
