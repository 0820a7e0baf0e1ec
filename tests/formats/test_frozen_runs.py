"""A run that an earlier release froze and left half done goes on by its own frozen code."""

import json

import pytest

from tests import chain
from tests.compute.lsf.launches import LSF
from tests.formats.make_fixture import ARCHIVES, unpack


@pytest.mark.parametrize(
    ("release", "is_local"), [("3130479", True), ("141421b", False), ("141421b", True)]
)
def test_it_is_resumed_and_replayed_by_its_own_code(campaign, lsf, release, is_local):
    unpack(campaign, f"{ARCHIVES[release]}-unfinished")
    [folder] = campaign.folders("population")
    plan = (folder / "plan.json").read_bytes()
    before = {file: file.read_bytes() for file in folder.glob("ledger/*.json")}
    assert 4 < len(before) < 8

    campaign.firnline("resume", *(("--cores", "2") if is_local else LSF))
    [lineage] = campaign.lineages("population")
    assert chain.stored(lineage, folder) == chain.rebuilt(lineage)
    assert len(lineage["checkpoints"]) == 12 and lineage["best"]["test"]
    assert {file: file.read_bytes() for file in before} == before
    assert (folder / "plan.json").read_bytes() == plan
    logs = [log.read_text() for log in folder.glob("trials/*/*.log")]
    frozen = f"frozen/{json.loads(plan)['code']['frozen']}/firnline"
    assert sum("library:" in log for log in logs) == sum(frozen in log for log in logs) == 12
    campaign.firnline("verify")
    if is_local:
        assert "the same checkpoint bytes" in campaign.firnline("replay", "population").stdout
