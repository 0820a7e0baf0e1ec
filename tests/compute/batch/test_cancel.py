"""`firnline cancel` ends what it names, and only a new launch brings that back."""

import json
import os
from dataclasses import replace

import pytest

from firnline.compute.batch.cancelling import cancel
from firnline.compute.batch.submission import last_known
from firnline.compute.batch.submitted import SubmittedFolder
from firnline.planning.claims import launched
from firnline.planning.launch import launch as store
from tests.campaigns import wait_for
from tests.compute.lsf.launches import AWAIT_GO, FINISH, order
from tests.quick import command

WAITS = """
    import os, pathlib, time

    def train(trial):
        print("began", flush=True)
        while not pathlib.Path(os.environ["GATE"]).exists():
            time.sleep(0.05)
        return {"loss": trial.params["n"]}
"""
GRID = {"trainer": "waits.py:train", "grid": {"params.n": [1, 2]}}


def elements(folder, count):
    script = f"touch began; {AWAIT_GO}; {FINISH}"
    return [replace(order(folder, script, f"r{n}"), title=f"sweeps/s/r{n}") for n in range(count)]


def states(campaign, capsys):
    keys = json.loads(command(campaign, capsys, "status", "--json")[1])["keys"]
    return [(key["state"], key["cause"]) for key in keys]


CANCELLED = ("stopped", "cancelled with `firnline cancel`")


def test_on_this_machine_a_running_and_a_waiting_run_are_cancelled(campaign, capsys, tmp_path):
    campaign.write("waits.py", WAITS)
    campaign.configure(sweeps={"s": GRID})
    campaign.env["GATE"] = str(tmp_path / "open")
    with launched(campaign.plan(), print) as stored:
        running, waiting = (each.batch_job().command for each in stored.planned)
        process = campaign.spawn(*running)
        try:
            wait_for(lambda: "began" in command(campaign, capsys, "logs", "s/n=1")[1])
            status, text = command(campaign, capsys, "cancel", "s")
            assert status == 0 and "Cancelled s/n=1.\nCancelled s/n=2." in text
            assert process.wait(120) == 143
        finally:
            process.kill()
        assert "was cancelled" in campaign.run(*waiting, check=False).stdout
        assert states(campaign, capsys) == [CANCELLED] * 2
        store(replace(stored, is_submitted=True), print)
        assert states(campaign, capsys) == [CANCELLED] * 2
    (tmp_path / "open").touch()
    campaign.launch()
    campaign.run(*waiting)
    assert [state for state, _ in states(campaign, capsys)] == ["stopped", "finished"]


def test_only_the_named_elements_end_and_no_controller_sends_them_again(cluster, launch, tmp_path):
    cluster.hold()
    running, pending, spared, unsent = jobs = elements(tmp_path, 4)
    first = launch(*jobs[:3])
    first.hear("is submitted", 3)
    ids = [job["id"] for job in cluster.jobs()]
    cluster.start(cluster.jobs()[0])
    wait_for((tmp_path / "r0/began").exists)
    assert cancel([running.folder, pending.folder, unsent.folder]) == {}
    assert cluster.calls("kill") == [ids[:2]]
    first.add(unsent)
    wait_for(lambda: len(first.outcomes) == 3)
    first.stop()
    assert all("was cancelled" in why for why in first.outcomes.values())

    (tmp_path / "r2/go").touch()
    cluster.release()
    assert launch(*jobs).failures().keys() == first.outcomes.keys()
    cluster.wait_until_idle()
    assert [job["id"] for job in cluster.jobs("DONE")] == ids[2:] and spared.is_proven()
    assert len(cluster.calls("submit")) == 1


@pytest.mark.parametrize("broken", ["list", "kill"])
def test_an_outage_is_reported_and_cancelling_can_be_repeated(cluster, launch, tmp_path, broken):
    [job] = elements(tmp_path, 1)
    first = launch(job)
    wait_for((tmp_path / "r0/began").exists)
    first.stop()
    cluster.fault(broken, "fail")
    assert "Cancel it again" in cancel([job.folder])[job.folder]
    assert last_known(job.folder).may_be_live
    assert cancel([job.folder]) == {} and not last_known(job.folder).may_be_live
    cluster.wait_for_jobs(1, "EXIT")


def test_a_run_that_is_cancelled_before_its_controller_starts_is_never_sent(
    campaign, cluster, capsys
):
    campaign.write("waits.py", WAITS)
    campaign.configure(sweeps={"s": GRID})
    campaign.env["GATE"] = os.curdir
    cluster.hold()
    words = ("--profile", cluster.system.profile, "--seconds-between-status-checks", "1")
    campaign.firnline("submit", *words, "--retries", "1")
    assert "Cancelled s/n=1." in command(campaign, capsys, "cancel", "s/n=1")[1]
    cluster.release()
    wait_for(SubmittedFolder.every(campaign.results)[-1].outcome)
    cluster.wait_until_idle()
    assert states(campaign, capsys) == [CANCELLED, ("finished", None)]
    assert sum(job["name"].startswith("fl-s") for job in cluster.jobs()) == 1
    assert "began" in command(campaign, capsys, "logs", "s/n=2")[1]
