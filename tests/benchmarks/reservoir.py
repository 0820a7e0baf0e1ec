"""The example over three seeds: the winner against the baselines, on held-out synthetic members."""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import yaml

from tests.campaigns import REPO, Campaign

COLUMNS = ["", "_standard", "_hedging", "_shuffled", "_foresight"]


def main():
    config = yaml.safe_load((REPO / "config/examples/reservoir.yaml").read_text())
    [(name, sweep)] = config["sweeps"].items()
    print("seed" + "".join(f"{column[1:] or 'winner':>11}" for column in COLUMNS) + "    seconds")
    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        campaign = Campaign.create(Path(scratch))
        shutil.copytree(REPO / "config/examples", campaign.path / "config/examples")
        for seed in range(3):
            sweep["seed"] = seed
            campaign.configure(config)
            start = time.monotonic()
            campaign.snakemake("--cores", "2", timeout=3600)
            seconds, test = time.monotonic() - start, campaign.lineages(name)[-1]["best"]["test"]
            winner, *rivals, bound = costs = [test[f"test_cost{column}"] for column in COLUMNS]
            print(
                f"{seed:4}" + "".join(f"{c:11.4f}" for c in costs) + f"{seconds:11.0f}", flush=True
            )
            missed |= not bound <= winner < min(rivals)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
