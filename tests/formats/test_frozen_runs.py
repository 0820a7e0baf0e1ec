"""A run that an earlier release froze and left half done goes on by its own frozen code."""

import json
import subprocess
from pathlib import Path

import pytest

from firnline.core.records.models import FORMAT
from tests import chain
from tests.compute.lsf.launches import LSF

LAUNCHES = {
    "the same command": lambda campaign: campaign.snakemake("--cores", "2"),
    "resume through LSF": lambda campaign: campaign.firnline("resume", *LSF),
}


@pytest.mark.parametrize("launch", LAUNCHES)
@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_it_is_resumed_and_replayed_by_its_own_code(campaign, lsf, number, launch):
    archive = Path(__file__).with_name(f"format-{number}-unfinished.tar.xz")
    subprocess.run(["tar", "-xf", archive], cwd=campaign.path, check=True)
    [folder] = campaign.folders("population")
    plan = (folder / "plan.json").read_bytes()
    before = {file: file.read_bytes() for file in folder.glob("ledger/*.json")}
    assert len(before) == 6

    LAUNCHES[launch](campaign)
    [lineage] = campaign.lineages("population")
    assert chain.stored(lineage, folder) == chain.rebuilt(lineage)
    assert len(lineage["checkpoints"]) == 12 and lineage["best"]["test"]
    assert {file: file.read_bytes() for file in before} == before
    assert (folder / "plan.json").read_bytes() == plan
    logs = [log.read_text() for log in folder.glob("trials/*/*.log")]
    frozen = f"frozen/{json.loads(plan)['code']['frozen']}/firnline"
    assert sum("library:" in log for log in logs) == sum(frozen in log for log in logs) == 12
    campaign.firnline("verify")
    if launch == "the same command":
        assert "the same checkpoint bytes" in campaign.firnline("replay", "population").stdout
