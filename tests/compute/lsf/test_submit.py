"""`firnline submit`: the controller as a job of the stand-in."""

import errno
import json
import shutil
import subprocess
import time
from datetime import timedelta

import pytest

from firnline.compute.batch import relay, watchdog
from firnline.compute.batch.submitted import SubmittedFolder
from tests import quick
from tests.campaigns import wait_for
from tests.lsf.state import Store

POLL = ("--seconds-between-status-checks", "1")
GRID = {"trainer": "train.py:train", "grid": {"params.n": [1, 2]}}


@pytest.fixture
def firnline(campaign, lsf, capsys):
    campaign.write("train.py", "def train(trial): return {'loss': trial.params['n']}")
    campaign.write("profiles/lsf/site.yaml", "settle_time: 0.5\nproject: first")
    campaign.configure(sweeps={"grid": GRID})
    return lambda *words: quick.command(campaign, capsys, *words)


def controllers(lsf, *states):
    return [job for job in lsf.jobs(*states) if "controller" in job["name"]]


def runs(lsf):
    return [job for job in lsf.jobs() if "grid" in job["name"]]


def submitted(campaign):
    return SubmittedFolder.every(campaign.results)[-1]


def test_later_edits_do_not_reach_it_and_it_outlasts_its_job(campaign, lsf, firnline):
    campaign.configure(sweeps={"abandoned": GRID})
    campaign.launch()
    campaign.configure(sweeps={"grid": GRID})
    lsf.hold()
    assert "is pending as LSF job 101" in campaign.firnline("submit", *POLL).stdout
    for name in ("train.py", "Snakefile", "rules/train.smk", "profiles/lsf/site.yaml"):
        campaign.write(name, "raise SystemExit('live code ran')")
    shutil.rmtree(campaign.path / "workflow/firnline/compute/batch")
    campaign.configure(sweeps={})
    assert firnline("gc", "--yes")[1].count("its controller is pending as LSF job 101") == 2

    lsf.start(lsf.jobs()[0])
    wait_for(lambda: len(runs(lsf)) == 2)
    shown = firnline("status")[1]
    assert "is running as LSF job 101.\n    log: results/launches/submitted/" in shown
    lsf.end(runs(lsf)[0], "TERM_OWNER")
    wait_for(lambda: "was killed" in submitted(campaign).started()[-1].log.read_text())
    lsf.end(lsf.jobs()[0], "TERM_PREEMPT")
    lsf.wait_for_jobs(2, "EXIT")
    lsf.release()
    wait_for(submitted(campaign).outcome)
    lsf.wait_until_idle()
    # The successor has adopted one element, and left the other as its owner did.
    assert [(job["state"], job["project"]) for job in runs(lsf)] == [
        ("EXIT", "first"),
        ("DONE", "first"),
    ]
    assert (len(campaign.lineages("grid")), campaign.lineages("abandoned")) == (1, [])
    [last] = json.loads(firnline("status", "--json")[1])["controllers"]
    assert (last["is_live"], last["log"][-8:]) == (False, "0002.log")
    assert "ended with failures" in last["state"]
    assert lsf.processes() == []


@pytest.mark.parametrize("esub", [[], ["no dependencies"]])
def test_it_hands_over_before_its_wall_time(campaign, lsf, firnline, esub):
    lsf.set(hold=True, esub=esub)
    assert firnline("submit", "--walltime", "1h", *POLL)[0] == 0
    record = submitted(campaign).record
    as_given = record.read_text()
    record.write_text(as_given.replace('"minutes": 60', '"minutes": 1'))
    haste = submitted(campaign).code() / "workflow/firnline/compute/batch/relay.py"
    text = haste.read_text()
    haste.chmod(0o644)
    haste.write_text(text.replace("seconds = 60 *", "seconds = 3 *"))  # A minute of 3 seconds.
    lsf.start(lsf.jobs()[0])
    [first] = wait_for(lambda: controllers(lsf, "DONE", "EXIT"))
    record.write_text(as_given)
    assert (first["state"], first["reason"]) == ("DONE", None)
    assert "Handing over to LSF job" in submitted(campaign).started()[0].log.read_text()
    lsf.release()
    assert wait_for(submitted(campaign).outcome) == "has finished"
    lsf.wait_until_idle()
    assert len(campaign.lineages("grid")) == 2
    assert "nothing was submitted" in firnline("submit")[1]


def test_a_successor_that_starts_before_its_turn_is_dismissed(campaign, lsf, firnline):
    lsf.hold()
    firnline("submit")
    lsf.start(lsf.jobs()[0])
    wait_for(submitted(campaign).under_way.exists)
    lsf.start(controllers(lsf)[1])
    assert [job["id"] for job in lsf.wait_for_jobs(1, "EXIT")] == ["102"]
    assert "is running as LSF job 101" in firnline("status")[1]


def test_it_says_so_if_compute_nodes_may_not_submit(campaign, lsf, firnline):
    lsf.set(nodes_submit=False)
    campaign.write("profiles/lsf/site.yaml", "settle_time: 120")
    status, said = firnline("submit")
    assert status == 1
    for text in (said, firnline("status")[1]):
        assert "compute nodes may not call bsub (Request from non-LSF host rejected" in text


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--queue", "nowhere"], "No such queue"),
        (["--walltime", "soon"], "--walltime: "),
        (["--config", "only=grid"], "Use --only"),
        (["--only", "gird"], "Did you mean 'grid'"),
    ],
)
def test_mistakes_show_at_once(lsf, firnline, words, said):
    status, output = firnline("submit", *words)
    assert (status, said in output, lsf.jobs()) == (1, True, [])


@pytest.fixture
def successor(campaign, lsf, firnline, monkeypatch):
    """In this process. The first controller, job 101, has started."""
    lsf.hold()
    firnline("submit")
    submitted(campaign).submissions()[0].start.write_text("101")
    monkeypatch.setenv("LSB_JOBID", "102")
    monkeypatch.setattr(relay, "_RETRY_SECONDS", 0.02)
    return relay.Relay(submitted(campaign), time.monotonic())


@pytest.mark.parametrize(("reason", "stops"), [("TERM_PREEMPT", False), ("TERM_OWNER", True)])
def test_an_outage_does_not_make_preemption_a_bkill(campaign, lsf, successor, reason, stops):
    submitted(campaign).submissions()[0].exit.write_text("130")
    lsf.change(lsf.jobs()[0], state="EXIT", exit=130, reason=reason)
    lsf.fault("bhist", "fail", "fail")
    assert bool(successor._reason_to_stop()) == stops


def test_a_long_outage_does_not_end_the_succession(campaign, lsf, successor):
    submitted(campaign).submissions()[0].exit.write_text("130")
    lsf.set(down=True)
    assert successor._reason_to_stop() is None
    assert submitted(campaign).submissions()[0].read().ending == "interrupted"


def test_a_controller_on_a_lost_host_is_replaced(campaign, lsf, firnline, monkeypatch):
    lsf.hold()
    firnline("submit", *POLL)
    folder = submitted(campaign)
    lsf.start(lsf.jobs()[0])
    wait_for(folder.under_way.exists)
    first, waiting, dog = lsf.jobs()[:3]
    watchdog.look_after(folder)
    assert len(controllers(lsf)) == 2

    # Its processes are gone, and for LSF it never ends.
    lsf.change(first, requeue=True)
    lsf.end(first, "crash")
    wait_for(lambda: not controllers(lsf, "RUN"))
    lsf.change(first, state="PSUSP", shown="UNKWN")
    assert "is out of touch, as LSF job 101" in firnline("status")[1]
    lsf.fault("bsub", "fail")
    lsf.start(dog)
    lsf.wait_for_jobs(1, "DONE")
    assert [job["id"] for job in lsf.jobs("EXIT")] == [waiting["id"]]

    # The first try met an outage. Later rounds send one controller, and leave it its place.
    monkeypatch.setattr(watchdog, "_INTERVAL", timedelta(0))
    for _ in range(2):
        watchdog.main(folder)
    assert [job["after"] for job in controllers(lsf, "PEND")] == [None]
    assert sum(bool(job["begin"]) for job in lsf.jobs("PEND")) == 1
    lsf.release()
    assert wait_for(folder.outcome) == "has finished"
    wait_for(lambda: not lsf.jobs("PEND", "RUN"))


def test_a_disk_error_does_not_end_the_controller(successor, monkeypatch):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as snakemake:

        def stale(folder):
            snakemake.stdin.close()
            raise OSError(errno.ESTALE, "Stale file handle")

        monkeypatch.setattr(SubmittedFolder, "submissions", stale)
        assert successor._watch(snakemake) == 0


def test_the_stand_in_gives_no_id_twice_though_bsub_is_killed(lsf, monkeypatch):
    """A successor would wait for the other job that has its controller's id."""
    write = Store.write

    def write_and_die(store, name, value):
        write(store, name, value)
        if name == "jobs/0":
            raise KeyboardInterrupt

    monkeypatch.setattr(Store, "write", write_and_die)
    with pytest.raises(KeyboardInterrupt):
        lsf.add_stranger()
    lsf.add_stranger()
    assert [job["id"] for job in lsf.jobs()] == ["101", "102"]
