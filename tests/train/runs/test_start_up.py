"""A grid pays for a job's imports with every run."""

import re

NEEDLESS = {
    "numpy",
    "yaml",
    "ray",
    "snakemake",
    "google",
    "firnline.planning",
    "firnline.data.windows",
}


def test_a_job_that_calls_a_program_imports_only_what_it_needs(campaign):
    sweep = {"command": "echo loss 1", "metrics_from": {"loss": r"loss (\S+)"}}
    campaign.configure(sweeps={"s": sweep | {"metric": "loss", "mode": "min"}})
    campaign.env["PYTHONPROFILEIMPORTTIME"] = "1"
    imported = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", campaign.run_here()))
    assert "firnline.train.runs.job" in imported
    assert not imported & NEEDLESS
