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


def test_only_the_named_elements_end_and_no_controller_sends_them_again(lsf, launch, tmp_path):
    lsf.hold()
    running, pending, spared, unsent = jobs = elements(tmp_path, 4)
    first = launch(*jobs[:3])
    first.hear("is submitted", 3)
    lsf.start(lsf.jobs()[0])
    wait_for((tmp_path / "r0/began").exists)
    assert cancel([running.folder, pending.folder, unsent.folder]) == {}
    assert lsf.calls("bkill") == [["101[1]", "101[2]"]]
    first.add(unsent)
    wait_for(lambda: len(first.outcomes) == 3)
    first.stop()
    assert all("was cancelled" in why for why in first.outcomes.values())

    (tmp_path / "r2/go").touch()
    lsf.release()
    assert launch(*jobs).failures().keys() == first.outcomes.keys()
    assert [job["state"] for job in lsf.jobs()] == ["EXIT", "EXIT", "DONE"] and spared.is_proven()


@pytest.mark.parametrize("broken", ["bjobs", "bkill"])
def test_an_outage_is_reported_and_cancelling_can_be_repeated(lsf, launch, tmp_path, broken):
    [job] = elements(tmp_path, 1)
    first = launch(job)
    wait_for((tmp_path / "r0/began").exists)
    first.stop()
    lsf.fault(broken, "fail")
    assert "Cancel it again" in cancel([job.folder])[job.folder]
    assert last_known(job.folder).may_be_live
    assert cancel([job.folder]) == {} and not last_known(job.folder).may_be_live
    lsf.wait_for_jobs(1, "EXIT")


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


def test_a_run_that_is_cancelled_before_its_controller_starts_is_never_sent(campaign, lsf, capsys):
    campaign.write("waits.py", WAITS)
    campaign.configure(sweeps={"s": GRID})
    campaign.env["GATE"] = os.curdir
    lsf.hold()
    campaign.firnline("submit", "--seconds-between-status-checks", "1", "--retries", "1")
    assert "Cancelled s/n=1." in command(campaign, capsys, "cancel", "s/n=1")[1]
    lsf.release()
    wait_for(SubmittedFolder.every(campaign.results)[-1].outcome)
    lsf.wait_until_idle()
    assert states(campaign, capsys) == [CANCELLED, ("finished", None)]
    assert sum(job["name"].startswith("fl-s") for job in lsf.jobs()) == 1
    assert "began" in command(campaign, capsys, "logs", "s/n=2")[1]
