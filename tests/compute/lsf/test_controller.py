"""Each of LSF's faults, met by the controller alone. Jobs are small shell scripts."""

import os
from dataclasses import replace

import pytest

from firnline.compute.batch.submission import last_known
from firnline.compute.lsf.system import SYSTEM
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from tests.campaigns import wait_for
from tests.compute.lsf.launches import AWAIT_GO, FINISH, order

COUNTED = f"echo run >> runs; {FINISH}"
RUN_ON = "touch began; sleep 600"


def started(tmp_path, name="job"):
    wait_for((tmp_path / name / "began").exists, "the job to begin")
    (tmp_path / name / "began").unlink()


def test_each_poll_is_one_call_for_all_jobs(lsf, launch, tmp_path):
    lsf.set(hold=True, noise=True)
    run = launch(*(order(tmp_path, name=f"job{n}") for n in range(6)))
    run.hear("is submitted", 6)
    lsf.wait_for_polls(1)
    before = len(lsf.calls("bjobs"))
    lsf.wait_for_polls(3)
    ids = [job["id"] for job in lsf.jobs()]
    assert all(sorted(call[4:]) == ids for call in lsf.calls("bjobs")[before:])
    lsf.release()
    assert run.failures() == {}
    assert (len(lsf.jobs()), lsf.calls("bhist")) == (6, [])
    assert (tmp_path / "job0/manifest.json").exists()


def test_odd_states_and_outages_mean_wait(lsf, launch, tmp_path):
    lsf.hold()
    run = launch(order(tmp_path))
    [job] = lsf.wait_for_jobs(1)
    for state in ("PSUSP", "USUSP", "SSUSP", "UNKWN", "ZOMBI", "WAIT", "PROV", "NEWS"):
        lsf.change(job, shown=state)
        run.hear(f"is {state}")
    lsf.fault("bjobs", *["fail"] * 8, "truncate", "say:The oracle is napping")
    run.hear("The oracle is napping")
    run.hear("bjobs answers again")
    assert run.outcomes == {}
    lsf.change(job, shown=None)
    lsf.release()
    assert run.failures() == {}
    assert len(lsf.jobs()) == 1


def test_a_hanging_bjobs_is_cut_off_and_a_manifest_needs_no_lsf(lsf, launch, tmp_path):
    lsf.hold()
    run = launch(order(tmp_path), command_timeout=2)
    lsf.wait_for_jobs(1)
    lsf.set(down="hang")
    run.hear("(timed out)")
    lsf.release()
    assert run.failures() == {}


@pytest.mark.parametrize("fault", ["accept-then-hang", "accept-then-fail"])
def test_a_bsub_that_went_through_unheard_is_not_repeated(lsf, launch, tmp_path, fault):
    lsf.set(hold=True, lag=2)
    lsf.fault("bsub", fault)
    lsf.fault("bjobs", "fail", "fail")
    run = launch(order(tmp_path), command_timeout=2, settle_time=60)
    run.hear("was submitted after all")
    lsf.release()
    assert run.failures() == {}
    assert len(lsf.jobs()) == 1


def test_a_job_that_surfaces_after_it_was_given_up_does_nothing(lsf, launch, tmp_path):
    lsf.set(hold=True, lag=10**6)
    lsf.fault("bsub", "accept-then-fail", "say:LSF is down. Please wait...")
    run = launch(order(tmp_path, COUNTED))
    run.hear("LSF is down")
    lsf.set(lag=0)
    lsf.wait_for_jobs(2)
    lsf.release()
    assert run.failures() == {}
    lsf.wait_until_idle()
    assert (tmp_path / "job/runs").read_text() == "run\n"


def test_passing_trouble_at_submission_is_outlasted(lsf, launch, tmp_path, monkeypatch):
    monkeypatch.setenv("BSUB_QUIET", "1")
    lsf.fault("bsub", *["fail"] * 5, "say:The oracle is napping")
    run = launch(order(tmp_path), settle_time=0)
    assert run.failures() == {}
    assert len(lsf.jobs()) == 1
    assert "is submitted as LSF job 101" in "\n".join(run.said)


def test_a_refusal_is_shown_and_not_retried(lsf, launch, tmp_path):
    lsf.set(noise=True)
    bad = order(tmp_path, name="bad", lsf={"queue": "nowhere"})
    failures = launch(bad, order(tmp_path)).failures()
    assert list(failures) == ["bad"]
    assert "nowhere: No such queue. Job not submitted." in failures["bad"]
    assert len(lsf.calls("bsub")) == 2
    assert not last_known(bad.folder).may_be_live


def test_a_refusal_in_the_sites_own_words_is_not_retried_for_ever(lsf, launch, tmp_path):
    lsf.fault("bsub", *["say:Your allocation is spent"] * 20)
    failures = launch(*(order(tmp_path, name=n) for n in "abc"), settle_time=0).failures()
    assert [why.endswith("Your allocation is spent") for why in failures.values()] == [True] * 3
    assert len(lsf.calls("bsub")) == 6


def test_a_pending_limit_is_waited_out(lsf, launch, tmp_path):
    lsf.set(hold=True, pending_limit=2)
    run = launch(*(order(tmp_path, COUNTED, name) for name in "abcd"), command_timeout=2)
    run.hear("Pending job threshold reached")
    lsf.release()
    assert run.failures() == {}
    assert [(tmp_path / name / "runs").read_text() for name in "abcd"] == ["run\n"] * 4


def test_done_without_a_manifest_is_a_failure(lsf, launch, tmp_path):
    lsf.fault("bsub", "skip")
    failures = launch(order(tmp_path, name="skipped"), order(tmp_path, "true")).failures()
    assert ["left no manifest" in why for why in failures.values()] == [True, True]


def test_a_failure_gives_cause_log_and_last_lines_and_a_later_launch_tries_again(
    lsf, launch, tmp_path
):
    job = order(tmp_path, f"[ -e go ] || {{ seq 100; echo TERM_MEMLIMIT: no; exit 3; }}; {FINISH}")
    why = launch(job).failures()["job"]
    assert "(LSF job 101) failed (exit status 3)" in why
    assert f"Log: {last_known(job.folder).log}\n" in why
    assert "| 100\n" in why
    assert "| 50\n" not in why
    (tmp_path / "job/go").touch()
    assert launch(job).failures() == {}
    assert len(lsf.jobs()) == 2


@pytest.mark.parametrize("witness", ["exit record", "bhist"])
def test_a_forgotten_job_is_settled_though_its_id_is_reused(lsf, launch, tmp_path, witness):
    lsf.set(reports=False, hold=True)
    run = launch(order(tmp_path, "exit 3"))
    run.hear("is submitted")
    [job] = lsf.jobs()
    lsf.set(down=True)
    run.hear("No usable answer")
    if witness == "bhist":
        lsf.end(job, "TERM_ADMIN")
    else:
        lsf.start(job)
    lsf.wait_until_idle()
    lsf.change(job, forgotten=True, no_history=witness != "bhist")
    lsf.set(next_id=int(job["id"]))
    lsf.add_stranger()
    lsf.fault("bhist", "fail")
    lsf.set(down=False)
    expected = "was killed (TERM_ADMIN)" if witness == "bhist" else "failed (exit status 3)"
    assert expected in run.failures()["job"]
    assert len(lsf.jobs()) == 2


def test_a_job_lost_without_trace_is_resubmitted_unless_it_holds_its_guard(lsf, launch, tmp_path):
    job = order(tmp_path, f"[ -e go ] || {{ {RUN_ON}; }}; {FINISH}")
    run = launch(job)
    started(tmp_path)
    with guard.hold(job.folder.guard):
        lsf.change(lsf.jobs()[0], forgotten=True, no_history=True)
        lsf.wait_for_polls(8)
        assert len(lsf.jobs()) == 1
        (tmp_path / "job/go").touch()
        lsf.end(lsf.jobs()[0], "crash")
    assert run.failures() == {}
    assert len(lsf.jobs()) == 2


@pytest.mark.parametrize("reason", ["TERM_RUNLIMIT", "TERM_PREEMPT", "crash"])
def test_attempts_go_on_while_they_make_progress(lsf, launch, tmp_path, reason):
    lsf.set(reports=reason != "TERM_PREEMPT")
    script = f"[ -e stuck ] || printf . >> jobs/progress; {RUN_ON}"
    run = launch(order(tmp_path, script, generations=9, minutes=30), max_attempts=2)
    for attempt in range(5):
        started(tmp_path)
        if attempt == 2:
            (tmp_path / "job/stuck").touch()
        lsf.end(lsf.jobs()[attempt], reason)
    why = run.failures()["job"]
    assert "2 in a row without progress" in why
    assert ("one generation does not fit in 30 minutes" in why) == (reason == "TERM_RUNLIMIT")
    assert len(lsf.jobs()) == 5


def test_a_job_that_lsf_requeues_runs_again_under_its_id(lsf, launch, tmp_path):
    run = launch(order(tmp_path, f"[ -e go ] || {{ touch go; {RUN_ON}; exit 1; }}; {FINISH}"))
    started(tmp_path)
    lsf.change(lsf.jobs()[0], requeue=True)
    lsf.end(lsf.jobs()[0], "TERM_PREEMPT")
    assert run.failures() == {}
    assert len(lsf.jobs()) == 1


def test_memory_doubles_up_to_the_cap(lsf, launch, tmp_path):
    run = launch(order(tmp_path, RUN_ON, mem_mb=100), max_mem="300MB")
    for attempt in range(3):
        started(tmp_path)
        lsf.end(lsf.jobs()[attempt], "TERM_MEMLIMIT")
    assert "ran out of memory with 300 MB" in run.failures()["job"]
    assert [job["limit_kb"] / 1024 for job in lsf.jobs()] == [100, 200, 300]
    assert [job["reserved_kb"] / 1024 for job in lsf.jobs()] == [100, 200, 300]


def test_a_job_killed_by_its_owner_stays_dead(lsf, launch, tmp_path):
    run = launch(order(tmp_path, RUN_ON))
    started(tmp_path)
    SYSTEM.client(60).kill([lsf.jobs()[0]["id"]])
    assert "was killed (TERM_OWNER" in run.failures()["job"]
    assert len(lsf.jobs()) == 1


def test_racing_launches_submit_each_job_once(lsf, launch, tmp_path):
    lsf.hold()
    orders = [order(tmp_path, name=f"job{n}") for n in range(5)]
    runs = [launch(*orders) for _ in range(3)]
    for run in runs:
        run.hear("LSF job", 5)
    lsf.release()
    assert [run.failures() for run in runs] == [{}] * 3
    assert len(lsf.jobs()) == 5


def test_a_launch_that_wants_more_waits_for_the_live_job_and_then_submits(lsf, launch, tmp_path):
    less = order(tmp_path, f"{AWAIT_GO}; {FINISH}")
    more = order(tmp_path, "echo {} > committed.more.json")
    more = replace(more, manifest=tmp_path / "job/more.json")
    first = launch(less)
    first.hear("is submitted")
    second = launch(more)
    second.hear("is adopted")
    lsf.wait_for_polls(4)
    assert len(lsf.jobs()) == 1
    (tmp_path / "job/go").touch()
    assert (first.failures(), second.failures()) == ({}, {})
    assert len(lsf.jobs()) == 2


def test_cancelling_spares_strangers_and_whoever_shares_a_job_submits_it_again(
    lsf, launch, tmp_path
):
    lsf.hold()
    shared, over = order(tmp_path, name="shared"), order(tmp_path, name="over")
    first = launch(over, shared)
    first.hear("is submitted", 2)
    second = launch(shared)
    second.hear("is adopted")
    first.stop()
    lsf.change(lsf.jobs()[0], forgotten=True, state="DONE")
    lsf.set(next_id=101)
    lsf.add_stranger()
    lsf.set(next_id=200)
    first.cancel()
    assert lsf.calls("bkill") == [["102"]]
    second.hear("is submitted as LSF job 200")
    lsf.release()
    assert second.failures() == {}


def test_a_job_cancelled_during_an_outage_does_nothing_when_it_starts(lsf, launch, tmp_path):
    lsf.hold()
    job = order(tmp_path, COUNTED)
    run = launch(job)
    run.hear("is submitted")
    assert (last_known(job.folder).state, last_known(job.folder).may_be_live) == ("PEND", True)
    lsf.set(down=True)
    run.cancel()
    assert "End the rest with: bkill 101" in run.said[-1]
    lsf.release()
    lsf.wait_until_idle()
    assert not (tmp_path / "job/runs").exists()
    assert not last_known(job.folder).may_be_live


def test_the_disk_alone_tells_how_a_job_stands(lsf, launch, tmp_path):
    lsf.hold()
    job = order(tmp_path, f"touch began; {AWAIT_GO}; exit 2")
    assert last_known(job.folder) is None
    run = launch(job)
    run.hear("is submitted")
    run.stop()
    lsf.release()
    started(tmp_path)
    known = last_known(job.folder)
    assert (known.job_id, known.name) == ("101", lsf.jobs()[0]["name"])
    assert (known.state, known.may_be_live) == ("RUN", True)
    (tmp_path / "job/go").touch()
    lsf.wait_until_idle()
    assert (last_known(job.folder).state, last_known(job.folder).may_be_live) == ("EXIT", False)


def test_odd_paths_and_values_stay_text(lsf, launch, tmp_path):
    odd = "a b (c) 'd' \"e\" $HOME `id` %J {x} é\\\n#BSUB -q nowhere\n$(touch boom)"
    folder = tmp_path / odd
    job = order(folder, f'printf %s "$1 $SET" > seen; {FINISH}', lsf={"project": odd})
    job = replace(job, command=(*job.command, odd))
    setup = ["cd /", "module() {\n export SET=$1\n}", "module 'a $b'"]
    assert launch(job, folder=folder, setup=setup).failures() == {}
    assert (folder / "job/seen").read_text() == f"{odd} a $b"
    lsf.wait_until_idle()
    assert (lsf.jobs()[0]["project"], lsf.jobs()[0]["queue"]) == (odd, "normal")
    assert "Successfully completed" in (folder / "job/jobs/submission-0001.lsf.log").read_text()
    assert not list(tmp_path.rglob("boom"))


def test_a_failing_set_up_line_is_named(lsf, launch, tmp_path):
    why = launch(order(tmp_path), setup=["true", "no-such-module load x"]).failures()["job"]
    assert "This set-up line failed: no-such-module load x" in why


def test_a_folder_that_cannot_be_written_fails_that_job_alone(lsf, launch, tmp_path):
    broken = order(tmp_path, name="broken")
    broken.folder.path.touch()
    failures = launch(broken, order(tmp_path)).failures()
    assert list(failures) == ["broken"]
    assert "cannot be submitted or followed" in failures["broken"]


def test_a_machine_without_lsf_is_told_so(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(FirnlineError, match="bsub is not on the PATH"):
        SYSTEM.client(1)
