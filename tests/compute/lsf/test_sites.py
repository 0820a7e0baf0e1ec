"""What real sites demand, and the ways in which they end jobs."""

import subprocess

import pytest

from firnline.compute.batch import waits
from firnline.compute.batch.endings import after
from firnline.compute.batch.killing import ended
from firnline.compute.batch.submission import Submission, SubmissionFiles
from firnline.compute.lsf.site import LsfSite as Site
from firnline.compute.lsf.system import SYSTEM
from firnline.core.records.models import Request, now
from tests.campaigns import wait_for
from tests.compute.lsf.launches import FINISH, order
from tests.lsf.stand_in import PERSONALITIES

ONCE = f"[ -e began ] || {{ touch began; sleep 600; exit 1; }}; {FINISH}"


def test_a_site_that_reserves_per_task_is_found_out_even_after_an_outage(lsf, launch, tmp_path):
    lsf.set(**PERSONALITIES["per task"])
    lsf.fault("bparams", "fail", "fail")
    assert launch(order(tmp_path, cpus=8, gpus=1, mem_mb=4000)).failures() == {}
    [job] = lsf.jobs()
    assert (job["reserved_kb"], job["limit_kb"], job["gpus"]) == (4000 << 10, 4000 << 10, 1)


def test_a_strict_site_takes_the_request_after_memory_doubles_too(lsf, launch, tmp_path):
    lsf.set(**PERSONALITIES["strict esub"])
    run = launch(order(tmp_path, ONCE, name := "long" * 20, mem_mb=100), project="ours")
    wait_for((tmp_path / name / "began").exists)
    lsf.end(lsf.jobs()[0], "TERM_MEMLIMIT")
    assert run.failures() == {}
    assert "select[mem>200] span[hosts=1] rusage[mem=200]" in lsf.calls("bsub")[1]


@pytest.mark.parametrize("state", ["running", "pending", "pending without history"])
def test_a_job_ended_by_bkill_b_stays_dead(lsf, launch, tmp_path, state):
    lsf.set(hold=state != "running")
    run = launch(order(tmp_path, ONCE))
    run.hear("is submitted")
    wait_for((tmp_path / "job/began").exists) if state == "running" else lsf.wait_for_polls(2)
    lsf.change(lsf.jobs()[0], no_history="without" in state)
    subprocess.run(["bkill", "-b", "101"], check=True)
    assert "was killed" in run.failures()["job"]
    assert len(lsf.jobs()) == 1


@pytest.mark.parametrize(
    ("reason", "progress", "advice"),
    [("TERM_SWAP", 1, "SWAPLIMIT"), ("TERM_CPULIMIT", 0, "CPULIMIT"), ("TERM_CPULIMIT", 1, None)],
)
def test_other_limits_get_no_futile_retry(lsf, launch, tmp_path, reason, progress, advice):
    run = launch(order(tmp_path, "printf . >> jobs/progress; " * progress + ONCE, mem_mb=100))
    wait_for((tmp_path / "job/began").exists)
    lsf.end(lsf.jobs()[0], reason)
    failures = run.failures()
    assert f" {advice} " in failures["job"] if advice else not failures
    assert len(lsf.jobs()) == (1 if advice else 2)


@pytest.mark.parametrize("cgroups", [False, True])
def test_a_kill_for_memory_mentions_the_store_where_it_counts(lsf, cgroups):
    lsf.set(cgroups=cgroups)
    last = Submission(number=1, name="n", submitted=now(), arguments=[], ending="memory")
    why = after(SYSTEM, last, 0, Request(mem_mb=100, generations=1), Site(max_mem="100MB"))
    assert ("mapped store" in why) != cgroups


def test_a_long_wait_is_explained_once(lsf, launch, tmp_path, monkeypatch):
    monkeypatch.setattr(waits, "LONG_SECONDS", 0.3)
    lsf.hold()
    run = launch(*(order(tmp_path, name=name) for name in "abc"))
    run.hear("minutes: Job slot limit reached: 3 hosts; Not enough memory: 1 host.")
    for job, state in zip(lsf.wait_for_jobs(3)[:2], ("UNKWN", "ZOMBI"), strict=True):
        lsf.change(job, shown=state)
        run.hear(f"run `bkill -r '{job['id']}'`")
    assert sum("has been" in line for line in run.said) == 3


def test_a_job_that_the_site_renamed_is_alive_to_gc(lsf, launch, tmp_path):
    lsf.set(hold=True, prefix="lab.")
    job = order(tmp_path)
    launch(job).hear("is submitted")
    old = SubmissionFiles.latest(job.folder).read()
    old = old.model_copy(update={"submitted": "2020-01-01T00:00:00+00:00"})
    assert ended([old]) == set()
    lsf.end(lsf.jobs()[0], "TERM_OWNER")
    assert ended([old]) == {old.name}
