"""Whole campaigns, with the code and the settings that docs/rl.md shows."""

import json
import re
import shutil
import sys

import numpy as np
import pytest
import yaml

from firnline.train.builtin import ppo, reservoir
from tests.campaigns import REPO
from tests.compute.lsf.launches import LSF
from tests.lsf.namespace import isolating_prefix
from tests.manual import example
from tests.train.rl.ensembles import SPLIT, sections
from tests.train.rl.systems import QUICK

DOCS = (REPO / "docs/rl.md").read_text()
CERA = REPO.parent / "shared/climate/cera20c_10members"


@pytest.fixture
def irrigation(campaign, ensemble):
    """Configures the documented system with one sweep."""
    shutil.copytree(ensemble.path / "data", campaign.path / "data")
    campaign.write("my_env.py", example("rl", "# my_env.py"))
    daily = {"daily": {"dataset": "d", "length": 2, "split": SPLIT}}
    return lambda sweeps: campaign.configure(sections() | {"windows": daily, "sweeps": sweeps})


def test_an_own_system_is_frozen_and_continues_on_two_lsf_hosts(campaign, irrigation, lsf):
    sweep = yaml.safe_load(example("rl", "irrigation:"))["sweeps"]["irrigation"]
    sweep["params"] |= QUICK
    sweep["rllib"] |= {"env_runners": 1, "envs_per_runner": 4}
    irrigation({"whole": sweep | {"population": 2, "generations": 3}})
    launched = campaign.launch()
    original = (campaign.path / "my_env.py").read_text()
    campaign.write("my_env.py", "raise SystemExit('the live file was imported')")
    for task in launched.planned:
        for spec in task.batch_jobs():
            campaign.run(*spec.command)
    [whole] = campaign.lineages("whole")
    assert [c["status"] for c in whole["checkpoints"]] == ["ok"] * 6
    assert any(e["params_before"]["lr"] != e["params_after"]["lr"] for e in whole["exploits"])
    assert whole["best"]["test"]["test_reward"] < 0

    campaign.write("my_env.py", original)
    irrigation({"parts": sweep | {"population": 2, "generations": 2}})
    campaign.run_here()
    # With one CPU on each host, the trial and its env runner must be on different ones.
    spread = {"generations": 3, "resources": {"nodes": 2, "cpus": 1}}
    irrigation({"parts": sweep | {"population": 2} | spread})
    campaign.run(*isolating_prefix() or [], "snakemake", *LSF)
    [parts] = campaign.lineages("parts")
    assert len(parts["jobs"][-1]["hosts"]) == 2
    for kept in ("sha256", "metrics", "params"):
        assert [c[kept] for c in parts["checkpoints"]] == [c[kept] for c in whole["checkpoints"]]


def test_a_remote_learner_with_an_encoder_whose_file_has_a_taken_name(campaign, irrigation):
    campaign.write("size.txt", "3")
    campaign.write(
        "nets/time.py",
        """
        from pathlib import Path
        from torch import nn

        class Mean(nn.Module):
            def __init__(self, shape):
                super().__init__()
                self.mix = nn.Linear(shape[1], int(Path("size.txt").read_text()))

            def forward(self, fields):
                return self.mix(fields.mean((1, 3, 4)))
        """,
    )
    rllib = {"encoder": "nets/time.py:Mean", "learners": 1, "envs_per_runner": 4}
    sweep = {"windows": "daily", "env": "my_env.py:Field", "params": QUICK, "rllib": rllib}
    irrigation({"once": sweep | {"inputs": ["size.txt"]}})
    campaign.run_here()
    [lineage], [folder] = campaign.lineages("once"), campaign.folders("once")
    weights = np.load(folder / lineage["checkpoints"][0]["path"] / "weights.npz")
    assert weights["encoder.mix.weight"].shape == (3, 2)
    assert lineage["best"]["test"]["test_return"] < 0


@pytest.mark.skipif(not CERA.is_dir(), reason="the real climate files are absent")
def test_the_reservoir_under_pb2_on_a_real_ensemble(campaign):
    campaign.configure(
        datasets={"cera": {"files": f"{CERA}/*_1901-2010.nc", "variables": ["tp", "t2m"]}},
        windows={
            "w": {
                "dataset": "cera",
                "length": [2, 3],
                "split": {"by": "member", "train": 0.6, "val": 0.2, "test": 0.2},
                "accept": "dependent-members",  # They are those of a reanalysis.
            }
        },
        sweeps={
            "dam": {
                "windows": "w",
                "trainer": "reservoir",
                "scheduler": "pb2",
                "variant": "mutate",
                "population": 2,
                "generations": 3,
                "metric": "val_cost",
                "mode": "min",
                "params": QUICK | {"lr": {"loguniform": [1e-4, 1e-2]}, "val_episodes": 4},
                "rllib": {"envs_per_runner": 4, "env_config": {"episode_steps": 60}},
            }
        },
    )
    campaign.snakemake("--cores", "1")
    [lineage] = campaign.lineages("dam")
    assert [c["status"] for c in lineage["checkpoints"]] == ["ok"] * 6 and lineage["exploits"]
    assert len({c["metrics"]["val_cost_standard"] for c in lineage["checkpoints"]}) == 1
    test = lineage["best"]["test"]
    assert 0 < test["test_cost_foresight"] < min(test["test_cost"], test["test_cost_hedging"])
    [trace] = campaign.results.glob("sweeps/dam/**/trace.npz")
    assert not np.load(trace)["synthetic"]


def test_the_plain_script(campaign, irrigation, tmp_path):
    irrigation({})
    campaign.run_here()
    campaign.write("script.py", example("rl", "# script.py"))
    [windows] = campaign.folders("daily", "windows")
    done = campaign.run(sys.executable, "script.py", windows, env={"HOME": str(tmp_path)})
    [mean_return] = re.findall(r"^-[\d.]+$", done.stdout, re.M)
    assert -30 < float(mean_return) < -1


def test_the_large_configuration_reserves_4_gpus_and_100_cpus(campaign, irrigation):
    irrigation(yaml.safe_load(example("rl", "large:"))["sweeps"])
    campaign.launch()
    request = json.loads((campaign.folders("large")[0] / "request.json").read_text())
    trial = [sum(bundle.get(kind, 0) for bundle in request["bundles"]) for kind in ("CPU", "GPU")]
    job = [request["nodes"] * request[kind] for kind in ("cpus", "gpus")]
    assert [4 * amount for amount in trial] == job == [100, 4]


def test_the_example_plans_from_the_files_in_the_repository(campaign):
    shutil.copytree(REPO / "config/examples", campaign.path / "config/examples")
    campaign.configure((REPO / "config/examples/reservoir.yaml").read_text())
    assert len(campaign.plan().planned) == 3


def test_the_documented_defaults_are_the_trainers():
    [table] = [part for part in DOCS.split("\n\n") if "| `reservoir` |" in part]
    rows = re.findall(r"^\| `(\w+)` \| ([\d.]+) \| ([\d.]+) \|", table, re.M)
    assert {name: float(value) for name, value, _ in rows} == ppo.DEFAULTS
    assert {name: float(value) for name, _, value in rows} == reservoir.DEFAULTS
