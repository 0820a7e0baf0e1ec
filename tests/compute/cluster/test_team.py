"""The several jobs of a run on the LSF stand-in: real runners and a real controller, but no Ray."""

import os
import sys
from dataclasses import replace
from unittest import mock

import pytest

from firnline.compute.batch.submission import SubmissionFiles
from firnline.compute.batch.team import Invitation, TeamFolder
from firnline.compute.cluster import peers
from firnline.compute.jobs import team as taking_part
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import JobFolder, KeyFolder
from firnline.core.records.models import Request
from firnline.results.status.activity import activity_of
from tests import chain, quick
from tests.campaigns import wait_for
from tests.compute.lsf.launches import Launch

LEADER = """
import pathlib, time
from firnline.compute.jobs.job import Outcome
from firnline.compute.jobs.runner import run_job
from firnline.core.errors import FirnlineError

def work(job):
    while not pathlib.Path("finish").exists():
        if pathlib.Path("fail").exists():
            raise FirnlineError("the planted fault")
        time.sleep(0.05)
    return Outcome()

run_job(work)
"""


def planned(campaign, sweep=chain.SWEEP, **resources):
    campaign.configure(sweeps={"s": sweep | {"resources": resources}})
    [result] = campaign.launch().planned
    return result


class Run:
    """A sweep whose leader does nothing but wait for the file `finish` or `fail`."""

    def __init__(self, campaign, lsf):
        self.campaign, self.lsf, self.launches = campaign, lsf, []

    def launch(self, jobs=3):
        job = planned(self.campaign, jobs=jobs).batch_job()
        self.folder, self.team = KeyFolder(job.manifest.parent), TeamFolder(job.folder)
        job = replace(job, command=(sys.executable, "-c", LEADER, *job.command[3:]))
        self.launches.append(Launch(self.campaign.path, job))
        return self.launches[-1]

    def leader(self, attempt=1):
        wait_for(lambda: len(self.team.main.attempts()) >= attempt, "a leader")
        job_id = self.team.main.attempts()[attempt - 1].job_id
        return next(job for job in self.lsf.jobs() if job["id"] == job_id)

    def tell(self, what):
        (self.folder.path / what).touch()

    def activity(self):
        return activity_of(self.folder, finished=False)


@pytest.fixture
def run(campaign, lsf):
    lsf.set(hold=True, kill_interval=1)
    run = Run(campaign, lsf)
    yield run
    for launch in run.launches:
        launch.stop()


def test_one_job_is_enough_and_the_pending_ones_are_withdrawn(run, lsf):
    launch = run.launch()
    jobs = lsf.wait_for_jobs(3)
    assert (len(lsf.calls("bsub")), run.activity().state) == (1, "pending")
    lsf.start(jobs[2])
    run.leader()
    assert (run.activity().state, run.activity().job_id) == ("running", jobs[2]["id"])
    run.tell("finish")
    assert launch.failures() == {}
    lsf.wait_until_idle()
    assert [job["state"] for job in lsf.jobs()] == ["EXIT", "EXIT", "DONE"]


@pytest.mark.parametrize("is_followed", [True, False])
def test_an_error_in_the_leader_is_met_once(run, lsf, is_followed):
    launch = run.launch()
    jobs = lsf.wait_for_jobs(3)
    lsf.start(jobs[1])
    run.leader()
    lsf.start(jobs[0])
    if not is_followed:
        launch.stop()
    run.tell("fail")
    if is_followed:
        assert "the planted fault" in launch.failures()[launch.orders[0].title]
    else:
        wait_for(lambda: run.activity().state == "failed")
        lsf.release()
    lsf.wait_until_idle()
    assert [attempt.exit for attempt in run.team.main.attempts()] == [1]
    assert (run.activity().state, run.activity().cause) == ("failed", "the planted fault")
    assert len(lsf.jobs()) == 3

    lsf.hold()
    run.tell("finish")
    launch = run.launch()
    lsf.start(lsf.wait_for_jobs(3, "PEND")[0])
    assert launch.failures() == {}


def test_a_job_at_its_wall_time_is_replaced_and_a_killed_one_is_not(run, lsf):
    launch = run.launch(jobs=2)
    first, second = lsf.wait_for_jobs(2)
    lsf.start(first)
    lsf.end(run.leader(), "TERM_RUNLIMIT")
    third = lsf.wait_for_jobs(3)[2]
    lsf.end(second, "TERM_OWNER")
    launch.hear("goes on without one of its jobs")
    lsf.end(third, "TERM_OWNER")
    [failure] = launch.failures().values()
    assert ("was killed" in failure, len(lsf.jobs())) == (True, 3)


def test_the_queue_holds_as_many_jobs_as_the_leader_can_use(run, lsf):
    run.launch()
    lsf.wait_for_jobs(3)
    run.team.need(1)
    wait_for(lambda: len(lsf.jobs("PEND")) == 1)
    lsf.wait_for_polls(5)
    assert len(lsf.jobs()) == 3
    run.team.need(2)
    lsf.wait_for_jobs(2, "PEND")
    lsf.wait_for_polls(5)
    assert len(lsf.jobs()) == 4


def test_a_later_launch_adopts_them_all_and_may_ask_for_more_or_fewer(run, lsf):
    first = run.launch(jobs=2)
    first.hear("is submitted", 2)
    first.stop()
    more = run.launch(jobs=3)
    more.hear("is adopted", 2)
    more.hear("is submitted")
    more.stop()
    lsf.start(lsf.jobs()[2])
    run.leader()
    alone = run.launch(jobs=1)
    wait_for(lambda: not lsf.jobs("PEND"))
    run.tell("finish")
    assert (alone.failures(), len(lsf.jobs())) == ({}, 3)


def test_cancel_ends_them_all(run, lsf, campaign, capsys):
    launch = run.launch()
    jobs = lsf.wait_for_jobs(3)
    lsf.start(jobs[1])
    run.leader()
    lsf.start(jobs[2])
    assert quick.command(campaign, capsys, "cancel", "s")[0] == 0
    [failure] = launch.failures().values()
    lsf.wait_until_idle()
    assert ("cancel" in failure, run.activity().is_cancelled, len(lsf.jobs())) == (True, True, 3)


def test_jobs_are_no_part_of_a_key_and_no_more_than_can_be_used(campaign):
    one, many = planned(campaign), planned(campaign, jobs=6, cpus=2)
    assert (many.plan.key, many.request.jobs) == (one.plan.key, 2)


def test_a_run_that_an_earlier_release_began_gets_one_job(campaign, capsys):
    team = planned(campaign).code / "firnline/compute/jobs/team.py"
    with mock.patch("firnline.code.freezing.snapshot.Snapshot.write"):
        team.parent.chmod(0o755)
        team.unlink()
        assert planned(campaign, jobs=3).request.jobs == 1
    assert "gets one job" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("sweep", "more", "words"),
    [
        (chain.SWEEP, {"nodes": 2}, "cannot go with `nodes`"),
        ({"trainer": "chain.py:train"}, {}, "each run is one call"),
    ],
)
def test_senseless_requests_are_refused(campaign, sweep, more, words):
    with pytest.raises(FirnlineError, match=words):
        planned(campaign, sweep, jobs=2, **more)


def test_an_invitation_is_for_its_owner_alone(tmp_path):
    team, file = TeamFolder(JobFolder(tmp_path)), tmp_path / "invitation"
    invitation = Invitation(address="127.0.0.1:1", token="secret", store_bytes=1, environment="")
    team.invite(invitation)
    assert (file.stat().st_mode & 0o777, team.invitation()) == (0o600, invitation)
    with mock.patch("os.getuid", return_value=os.getuid() + 1):
        assert team.invitation() is None
        with pytest.raises(FirnlineError, match="cannot keep a file from other users"):
            team.invite(invitation)
    file.chmod(0o660)
    assert (team.invitation(), os.listdir(tmp_path)) == (None, ["invitation"])


def test_two_launches_do_not_fight_over_the_number_of_jobs(run, lsf):
    run.launch(jobs=2).hear("is submitted", 2)
    run.launch(jobs=1)
    lsf.wait_for_jobs(3)
    lsf.wait_for_polls(30)
    assert len(lsf.jobs()) <= 4


def test_a_job_that_was_requeued_without_a_trace_is_withdrawn_in_the_end(run, lsf):
    launch = run.launch(jobs=2)
    first, second = lsf.wait_for_jobs(2)
    lsf.start(first)
    run.leader()
    lsf.start(second)
    launch.hear("is RUN", 2)
    wait_for(SubmissionFiles(run.team.job(2), 1).started_as)
    lsf.change(second, requeue=True)
    lsf.end(second, "crash")
    lsf.wait_for_jobs(1, "PEND")
    lsf.wait_for_polls(2)
    run.tell("finish")
    assert (launch.failures(), lsf.jobs("PEND")) == ({}, [])


def test_a_peer_that_is_out_of_memory_ends(tmp_path, monkeypatch):
    """Slurm would leave it running, with calls that can only fail."""
    monkeypatch.setattr(sys, "argv", ["", '{"node_ip_address": "127.0.0.1"}', "its-name"])
    monkeypatch.setattr(peers.signals, "catch_termination", lambda: None)
    monkeypatch.setattr(peers, "joined_node", mock.MagicMock())
    monkeypatch.setattr(peers.select, "select", lambda *_: ([], [], []))
    monkeypatch.setattr(peers, "require_daemons", mock.Mock(side_effect=AssertionError))
    system = mock.Mock(is_out_of_memory=lambda: True)
    for module in (peers, taking_part):
        monkeypatch.setattr(module, "batch_system", lambda: system)
    peers.serve_leader()

    job = mock.Mock(folder=KeyFolder(tmp_path), request=Request())
    job.folder.job().path.mkdir(parents=True)
    TeamFolder(job.folder.job()).invite(
        Invitation(address="", token="", store_bytes=1, environment=taking_part.environment_of(job))
    )
    monkeypatch.setattr(taking_part._Participant, "_join", mock.Mock(side_effect=[None]))
    with pytest.raises(FirnlineError, match="needs more memory"):
        taking_part.take_part(job, hold=lambda give_way: give_way("the leader"), lead=None)
