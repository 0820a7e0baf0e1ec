"""What the controller does on any batch system. Jobs are small shell scripts."""

import re
from dataclasses import replace

import pytest

from firnline.compute.batch.submission import last_known
from tests.campaigns import wait_for
from tests.compute.lsf.launches import AWAIT_GO, FINISH, order

COUNTED = f"echo run >> runs; {FINISH}"
RUN_ON = "touch began; sleep 600"


def started(tmp_path, name="job"):
    wait_for((tmp_path / name / "began").exists, "the job to begin")
    (tmp_path / name / "began").unlink()


def test_a_hanging_list_is_cut_off_and_a_manifest_needs_no_answer(cluster, launch, tmp_path):
    cluster.hold()
    run = launch(order(tmp_path), command_timeout=2)
    cluster.wait_for_jobs(1)
    cluster.down("hang")
    run.hear("(timed out)")
    cluster.release()
    assert run.failures() == {}


def test_a_failure_gives_cause_log_and_last_lines_and_a_later_launch_tries_again(
    cluster, launch, tmp_path
):
    job = order(tmp_path, f"[ -e go ] || {{ seq 100; echo TERM_MEMLIMIT: no; exit 3; }}; {FINISH}")
    why = launch(job).failures()["job"]
    assert f"({cluster.system.name} job {cluster.jobs()[0]['id']}) failed (exit status 3)" in why
    assert f"Log: {last_known(job.folder).log}\n" in why
    assert "| 100\n" in why
    assert "| 50\n" not in why
    (tmp_path / "job/go").touch()
    assert launch(job).failures() == {}
    assert len(cluster.jobs()) == 2


def test_a_job_that_is_requeued_runs_again_under_its_id(cluster, launch, tmp_path):
    run = launch(order(tmp_path, f"[ -e go ] || {{ touch go; {RUN_ON}; exit 1; }}; {FINISH}"))
    started(tmp_path)
    cluster.end(cluster.jobs()[0], "requeue")
    assert run.failures() == {}
    assert len(cluster.jobs()) == 1


def test_a_job_killed_by_its_owner_stays_dead(cluster, launch, tmp_path):
    run = launch(order(tmp_path, RUN_ON))
    started(tmp_path)
    cluster.kill(cluster.jobs()[0])
    assert f"was killed ({cluster.killed}" in run.failures()["job"]
    assert len(cluster.jobs()) == 1


def test_racing_launches_submit_each_job_once(cluster, launch, tmp_path):
    cluster.hold()
    orders = [order(tmp_path, name=f"job{n}") for n in range(5)]
    runs = [launch(*orders) for _ in range(3)]
    for run in runs:
        run.hear(f"{cluster.system.name} job", 5)
    cluster.release()
    assert [run.failures() for run in runs] == [{}] * 3
    assert len(cluster.jobs()) == 5


def test_a_launch_that_wants_more_waits_for_the_live_job_and_then_submits(
    cluster, launch, tmp_path
):
    less = order(tmp_path, f"{AWAIT_GO}; {FINISH}")
    more = order(tmp_path, "echo {} > committed.more.json")
    more = replace(more, manifest=tmp_path / "job/more.json")
    first = launch(less)
    first.hear("is submitted")
    second = launch(more)
    second.hear("is adopted")
    cluster.wait_for_polls(4)
    assert len(cluster.jobs()) == 1
    (tmp_path / "job/go").touch()
    assert (first.failures(), second.failures()) == ({}, {})
    assert len(cluster.jobs()) == 2


def test_a_job_cancelled_during_an_outage_does_nothing_when_it_starts(cluster, launch, tmp_path):
    cluster.hold()
    job = order(tmp_path, COUNTED)
    run = launch(job)
    run.hear("is submitted")
    assert (last_known(job.folder).state, last_known(job.folder).may_be_live) == ("PEND", True)
    cluster.down()
    run.cancel()
    assert f"End the rest with: {cluster.command('kill')} {cluster.jobs()[0]['id']}" in run.said[-1]
    cluster.release()
    cluster.wait_until_idle()
    assert not (tmp_path / "job/runs").exists()
    assert not last_known(job.folder).may_be_live


def test_the_disk_alone_tells_how_a_job_stands(cluster, launch, tmp_path):
    cluster.hold()
    job = order(tmp_path, f"touch began; {AWAIT_GO}; exit 2")
    assert last_known(job.folder) is None
    run = launch(job)
    run.hear("is submitted")
    run.stop()
    cluster.release()
    started(tmp_path)
    known = last_known(job.folder)
    assert (known.job_id, known.name) == (cluster.jobs()[0]["id"], cluster.jobs()[0]["name"])
    assert (known.state, known.may_be_live) == ("RUN", True)
    (tmp_path / "job/go").touch()
    cluster.wait_until_idle()
    assert (last_known(job.folder).state, last_known(job.folder).may_be_live) == ("EXIT", False)


def test_a_failing_set_up_line_is_named(cluster, launch, tmp_path):
    why = launch(order(tmp_path), setup=["true", "no-such-module load x"]).failures()["job"]
    assert "This set-up line failed: no-such-module load x" in why


def test_a_folder_that_cannot_be_written_fails_that_job_alone(cluster, launch, tmp_path):
    broken = order(tmp_path, name="broken")
    broken.folder.path.touch()
    failures = launch(broken, order(tmp_path)).failures()
    assert list(failures) == ["broken"]
    assert "cannot be submitted or followed" in failures["broken"]


def test_passing_trouble_at_submission_is_outlasted(cluster, launch, tmp_path, monkeypatch):
    monkeypatch.setenv("BSUB_QUIET", "1")
    cluster.fault("submit", *["fail"] * 5, "say:The oracle is napping")
    run = launch(order(tmp_path), settle_time=0)
    assert run.failures() == {}
    assert len(cluster.jobs()) == 1
    assert f"is submitted as {cluster.system.name} job " in "\n".join(run.said)


def test_a_refusal_in_the_sites_own_words_is_not_retried_for_ever(cluster, launch, tmp_path):
    cluster.fault("submit", *["say:Your allocation is spent"] * 20)
    failures = launch(*(order(tmp_path, name=n) for n in "abc"), settle_time=0).failures()
    assert [why.endswith("Your allocation is spent") for why in failures.values()] == [True] * 3
    assert len(cluster.calls("submit")) == 6


def test_a_refusal_is_shown_and_not_retried(cluster, launch, tmp_path):
    bad = order(tmp_path, name="bad", lsf={"queue": "nowhere"}, slurm={"partition": "nowhere"})
    failures = launch(bad, order(tmp_path)).failures()
    assert list(failures) == ["bad"]
    assert re.search("nowhere: No such queue|invalid partition specified: nowhere", failures["bad"])
    assert len(cluster.calls("submit")) == 2
    assert not last_known(bad.folder).may_be_live


def test_each_poll_is_one_call_and_an_outage_means_wait(cluster, launch, tmp_path):
    cluster.hold()
    run = launch(*(order(tmp_path, COUNTED, name) for name in "abc"))
    run.hear("is submitted", 3)
    cluster.fault("list", "fail", "fail", "truncate", "say:The oracle is napping")
    run.hear("The oracle is napping")
    run.hear("answers again")
    asked = " ".join(cluster.calls("list")[-1]).replace(",", " ").replace("=", " ").split()
    assert {job["id"] for job in cluster.jobs()} <= set(asked)
    cluster.release()
    assert (run.failures(), len(cluster.jobs())) == ({}, 3)


@pytest.mark.parametrize("fault", ["accept-then-hang", "accept-then-fail"])
def test_a_submission_that_went_through_unheard_is_not_repeated(cluster, launch, tmp_path, fault):
    cluster.hold()
    cluster.fault("submit", fault)
    cluster.fault("list", "fail", "fail")
    run = launch(order(tmp_path), command_timeout=2, settle_time=60)
    run.hear("was submitted after all")
    cluster.release()
    assert (run.failures(), len(cluster.jobs())) == ({}, 1)


@pytest.mark.parametrize("how", ["preempt", "crash"])
def test_attempts_go_on_while_they_make_progress(cluster, launch, tmp_path, how):
    script = f"[ -e stuck ] || printf . >> jobs/progress; {RUN_ON}"
    run = launch(order(tmp_path, script, generations=9), max_attempts=1)
    for attempt in range(3):
        started(tmp_path)
        if attempt == 1:
            (tmp_path / "job/stuck").touch()
        cluster.end(cluster.jobs()[attempt], how)
    assert "was interrupted" in (why := run.failures()["job"])
    assert "1 in a row without progress" in why
    assert len(cluster.jobs()) == 3


def test_after_a_dead_controller_only_the_rest_is_submitted(cluster, launch, tmp_path):
    script = f"echo run >> runs; touch began; {AWAIT_GO}; {FINISH}"
    orders = [order(tmp_path, script, name) for name in "abcde"]
    cluster.hold()
    cluster.fault("submit", None, None, None, "accept-then-hang")
    first = launch(*orders)
    done, running, _pending, _unheard = cluster.wait_for_jobs(4)
    first.stop()
    (tmp_path / "a/go").touch()
    cluster.start(done)
    cluster.start(running)
    cluster.wait_for_jobs(1, "DONE")
    started(tmp_path, "b")

    second = launch(*orders, settle_time=60)
    second.hear("is adopted", 3)
    second.hear("is submitted")
    for name in "bcde":
        (tmp_path / name / "go").touch()
    cluster.release()
    assert second.failures() == {}
    assert [job["name"].split("-")[1] for job in cluster.jobs()] == list("abcde")
    assert [(tmp_path / name / "runs").read_text() for name in "abcde"] == ["run\n"] * 5
