"""The built-in trainers on a real GPU, with synthetic data."""

import numpy as np
import pytest
import xarray as xr
import yaml

from tests.campaigns import REPO
from tests.data.ingest.archives import save
from tests.gpu.sweeps import PBT, SHARED, calls_of
from tests.train.builtin.test_forecast import drifting


def test_forecasts_are_trained_replayed_and_loaded_without_a_gpu(campaign, launch):
    save(drifting(400, 32, 48), campaign.path / "a.nc")
    forecast = {"windows": "w", "trainer": "forecast"}
    sections = {
        "datasets": {"d": {"files": "a.nc", "variables": "tas", "synthetic": True}},
        "windows": {"w": {"dataset": "d", "length": 2}},
        "sweeps": {
            "s": PBT | forecast | {"metric": "val_rmse"},
            "tuned": forecast | {"init_from": "s", "resources": {"gpus": 1}},
        },
        "predictions": {"gpu": {"model": "tuned", "resources": {"gpus": 1}}},
    }
    launch(**sections)
    [tuned] = calls_of(campaign, "tuned")
    assert tuned["metrics"]["val_rmse"] < tuned["metrics"]["val_rmse_climatology"]
    campaign.firnline("verify")
    replayed = campaign.firnline("replay", "tuned", check=False).stdout

    campaign.env["CUDA_VISIBLE_DEVICES"] = ""
    sections["predictions"]["cpu"] = {"model": "tuned"}
    launch(**sections)
    stores = [campaign.folders(name, "predictions")[0] for name in ("gpu", "cpu")]
    on_gpu, on_cpu = (xr.open_zarr(each / "predictions.zarr").tas for each in stores)
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.05)
    assert replayed.count("The replay matches: the same scores") == 2, replayed


LAYOUTS = {
    "local learner": {},
    "remote learner": {"learners": 1, "env_runners": 1},
    "sampling too": {"env_runners": 1, "gpus_per_env_runner": 0.25, "gpus_per_learner": 0.25},
    "appo with memory": {"algorithm": "appo", "use_lstm": True},
    "sac": {"algorithm": "sac"},
}
ENCODER = """
from firnline.train.rl.encoder import PatchEncoder

class Encoder(PatchEncoder):
    def forward(self, fields):
        features = super().forward(fields)
        # Building the model tries it on two windows, and learning needs a gradient.
        assert fields.is_cuda or len(fields) == 2 or not features.requires_grad
        return features
"""


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_agent_learns_on_the_gpu(campaign, launch, layout):
    config = yaml.safe_load((REPO / "config/examples/reservoir.yaml").read_text())
    (campaign.path / "config").mkdir()
    (campaign.path / "config/examples").symlink_to(REPO / "config/examples")
    campaign.write("nets.py", ENCODER)
    sweep = config["sweeps"].pop("synthetic_reservoir")
    sweep |= {"population": 2, "generations": 2, "resources": SHARED}
    sweep["params"] = {"lr": sweep["params"]["lr"], "steps": 2048, "val_episodes": 4}
    sweep["rllib"] |= LAYOUTS[layout] | {"encoder": "nets.py:Encoder"}
    launch(**config | {"sweeps": {"s": sweep}})
    calls = calls_of(campaign)
    assert len({call["sha256"] for call in calls}) == 4
    assert campaign.lineages("s")[0]["best"]["test"]["test_cost"] > 0
    print(campaign.firnline("replay", "s", check=False).stdout)
