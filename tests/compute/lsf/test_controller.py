"""The faults that only the stand-in can make, met by the controller alone."""

import os
from dataclasses import replace

import pytest

from firnline.compute.lsf.system import SYSTEM
from firnline.core.errors import FirnlineError
from firnline.core.locking import guard
from tests.campaigns import wait_for
from tests.compute.lsf.launches import FINISH, order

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
    calls = lsf.calls("bjobs")[before:]
    assert all(sorted(call[4:]) == ids for call in calls if call[0] != "-p")
    assert sum(call[0] == "-p" for call in calls) <= 1  # Why they pend, for `firnline watch`.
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


def test_an_unheard_job_that_is_slow_to_show_is_not_repeated(lsf, launch, tmp_path):
    lsf.set(hold=True, lag=2)
    lsf.fault("bsub", "accept-then-fail")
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


@pytest.mark.parametrize("reason", ["TERM_RUNLIMIT", "TERM_PREEMPT"])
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


def test_memory_doubles_up_to_the_cap(lsf, launch, tmp_path):
    run = launch(order(tmp_path, RUN_ON, mem_mb=100), max_mem="300MB")
    for attempt in range(3):
        started(tmp_path)
        lsf.end(lsf.jobs()[attempt], "TERM_MEMLIMIT")
    assert "ran out of memory with 300 MB" in run.failures()["job"]
    assert [job["limit_kb"] / 1024 for job in lsf.jobs()] == [100, 200, 300]
    assert [job["reserved_kb"] / 1024 for job in lsf.jobs()] == [100, 200, 300]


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


def test_a_machine_without_lsf_is_told_so(monkeypatch):
    monkeypatch.setenv("PATH", os.devnull)
    with pytest.raises(FirnlineError, match="bsub is not on the PATH"):
        SYSTEM.client(1)
