"""A campaign goes on under another profile, while jobs are still with the first system."""

import pytest

from firnline.compute.batch import killing
from firnline.compute.batch.cancelling import cancel
from firnline.compute.batch.submission import SubmissionFiles
from firnline.core.locking import guard
from firnline.core.records.models import Attempt, now
from tests.campaigns import wait_for
from tests.compute.lsf.launches import AWAIT_GO, FINISH, order

SCRIPT = f"echo run >> runs; {AWAIT_GO}; {FINISH}"


@pytest.fixture
def other(cluster, start_cluster):
    return start_cluster({"lsf": "slurm", "slurm": "lsf"}[cluster.system.profile])


@pytest.fixture
def jobs(cluster, other, launch, tmp_path):
    """The first system runs a and b, and c pends there."""
    orders = [order(tmp_path, SCRIPT, name) for name in "abc"]
    cluster.hold()
    first = launch(*orders)
    first.hear("is submitted", 3)
    first.stop()
    for job in cluster.jobs()[:2]:
        cluster.start(job)
    wait_for(lambda: len(list(tmp_path.glob("*/runs"))) == 2)
    return orders


def finish(cluster, run, folder):
    """How often each job has run."""
    for name in "abc":
        (folder / name / "go").touch()
    cluster.release()
    assert run.failures() == {}
    cluster.wait_until_idle()
    return [(folder / name / "runs").read_text().count("run") for name in "abc"]


def test_live_jobs_are_adopted_and_a_lost_one_goes_to_the_new_system(
    cluster, other, launch, jobs, tmp_path
):
    run = launch(*jobs, system=other.system)
    run.hear(f"is adopted: it is {cluster.system.name} job", 3)
    assert other.jobs() == []
    cluster.end(cluster.jobs()[1], "crash")
    run.hear(f"b is submitted as {other.system.name} job")
    assert (finish(cluster, run, tmp_path), len(other.jobs())) == ([1, 2, 1], 1)


def test_without_its_commands_the_files_tell(cluster, other, launch, jobs, tmp_path, monkeypatch):
    absent = cluster.system.commands._replace(submit="not-on-this-machine")
    monkeypatch.setattr(cluster.system, "commands", absent)
    lost = jobs[1].folder
    name = SubmissionFiles.latest(lost).read().name
    attempt = Attempt(part="main", job_name=name, hosts=[], start=now(), log="")
    (lost.path / "attempt-0001.json").write_bytes(attempt.to_bytes())
    with guard.hold(lost.guard):
        run = launch(*jobs, system=other.system)
        run.hear("c is submitted")
        other.wait_for_polls(8)
        assert len(other.jobs()) == 1
        cluster.end(cluster.jobs()[1], "crash")
        cluster.wait_for_jobs(1, "EXIT")
    run.hear("b is submitted")
    assert (finish(cluster, run, tmp_path), len(other.jobs())) == ([1, 2, 1], 2)


def test_cancel_and_gc_ask_the_system_that_has_the_job(cluster, other, launch, jobs, tmp_path):
    other.hold()
    jobs.append(order(tmp_path, SCRIPT, "d"))
    launch(jobs[-1], system=other.system).hear("is submitted")
    sent = [SubmissionFiles.latest(job.folder).read() for job in jobs]
    assert killing.ended(sent) == set()
    assert cancel([job.folder for job in jobs]) == {}
    cluster.wait_for_jobs(3, "EXIT")
    other.wait_for_jobs(1, "EXIT")
    assert killing.ended(sent) == {each.name for each in sent}
