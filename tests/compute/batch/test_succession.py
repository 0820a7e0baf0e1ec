"""`firnline submit` on any batch system: one controller follows another."""

import pytest

from firnline.compute.batch.submitted import SubmittedFolder
from tests import quick
from tests.campaigns import wait_for


@pytest.fixture
def submitted(campaign, cluster, capsys):
    """A launch whose first controller pends."""
    profile = cluster.system.profile
    campaign.write(f"profiles/{profile}/site.yaml", "settle_time: 0.5")
    campaign.configure(sweeps={"s": {"trainer": "chain.py:train"}})
    cluster.hold()
    status, said = quick.command(campaign, capsys, "submit", "--profile", profile)
    assert (status, f"is pending as {cluster.system.name} job" in said) == (0, True)
    return SubmittedFolder.every(campaign.results)[-1]


def controllers(cluster):
    return [job for job in cluster.jobs() if "controller" in job["name"]]


def test_a_crash_brings_a_successor_and_a_kill_ends_the_succession(cluster, submitted):
    for number, end in enumerate([lambda job: cluster.end(job, "crash"), cluster.kill]):
        cluster.start(controllers(cluster)[number])
        wait_for(lambda n=number: len(controllers(cluster)) == n + 2)
        wait_for(lambda: submitted.submissions()[-1].read().job_id)
        end(controllers(cluster)[number])
        wait_for(lambda n=number: controllers(cluster)[n]["state"] == "EXIT")
    cluster.start(controllers(cluster)[2])
    assert f"was killed ({cluster.killed}" in wait_for(submitted.outcome)
    assert [files.read().ending for files in submitted.started()] == ["interrupted", "killed", None]
    assert len(controllers(cluster)) == 3


def test_a_controller_that_is_gone_from_the_queue_claims_nothing(
    campaign, cluster, submitted, capsys
):
    cluster.kill(cluster.jobs()[0])
    assert "has stopped" in quick.command(campaign, capsys, "status")[1]
    campaign.configure(sweeps={})
    quick.command(campaign, capsys, "gc", "--yes")
    assert campaign.folders("s") == []
