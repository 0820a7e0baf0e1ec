"""Wordings that the stand-in does not produce."""

import pytest

from firnline.compute.batch.answers import Account, Listing, Reply
from firnline.compute.batch.endings import name_ending
from firnline.compute.lsf.replies import (
    is_refusal,
    read_history,
    read_listing,
    read_report,
)
from firnline.compute.lsf.system import SYSTEM


@pytest.mark.parametrize(
    ("said", "refused"),
    [
        ("RUNLIMIT: Cannot exceed queue's hard limit(s). Job not submitted.", True),
        ("Give a project, and try again.\nRequest aborted by esub. Job not submitted.", True),
        ("LSF is down. Please wait...\nconnections: No such queue. Job not submitted.", True),
        ("Request aborted by esub.\nJob not submitted.", True),
        ("batch system daemon not responding ... still trying", False),
        ("Failed in an LSF library call: Internal library error.\nJob not submitted.", False),
        ("Group <x>: Pending job threshold reached. Job not submitted.", False),
        ("Come back tomorrow", None),
    ],
)
def test_refusals_are_told_from_passing_trouble(said, refused):
    assert is_refusal(Reply(255, "", said)) is refused
    assert is_refusal(Reply(None, "", said)) is False


def test_silence_is_not_an_empty_list():
    assert read_listing(Reply(0, "", ""), []) is None
    assert read_listing(Reply(255, "", "Job <1> is not found"), ["1", "2"]) is None
    assert read_listing(Reply(255, "", "Job <1> is not found"), ["1"]) == Listing()
    assert read_listing(Reply(255, "", "No job found"), []) == Listing()
    denied = '{"JOBS": 1, "RECORDS": [{"JOBID": "1", "ERROR": "Query limit reached"}]}'
    assert read_listing(Reply(0, denied, ""), ["1"]).unanswered == {"1"}


def test_history_is_read_for_the_named_job_only():
    history = """
Job <7>, Job Name <older>, User <u>, Command <true>
Mon: Submitted from host <h>;
Mon: Done successfully.
Job <7>, Job Name <ou
                     rs>, User <u>, Command <echo Done successfully TERM_MEMLIMIT:>
Tue: Submitted from host <h>;
Tue: Signal <KILL> requested by user or administrator <u>;
Tue: Exited by sig
                     nal 2. The CPU time used is 0.0 seconds;
"""
    assert read_history(Reply(0, history, ""), "7", "ours") == Account(True, 130, "TERM_OWNER")
    assert read_history(Reply(0, history, ""), "7", "absent") is None


@pytest.mark.parametrize("rest", ["", ": job killed;", "\n-----", "\nSummary of time"])
def test_a_reason_in_the_history_needs_no_explanation(rest):
    history = f"Job <7>, User <u>\nExited with exit code 1. TERM_MEMLIMIT{rest}"
    assert read_history(Reply(0, history, ""), "7", "ours") == Account(True, 1, "TERM_MEMLIMIT")


def test_of_a_requeued_jobs_reports_the_last_counts():
    first = "TERM_PREEMPT: job killed after preemption.\nExited with exit code 130.\n"
    assert read_report(first) == Account(True, 130, "TERM_PREEMPT")
    assert read_report(f"{first}\nSender: LSF\nExited with exit code 3.\n") == Account(True, 3)
    assert read_report("Sender: LSF") is None


@pytest.mark.parametrize(
    ("status", "reason", "ending"),
    [
        (1, "TERM_MEMLIMIT", "memory"),
        (140, None, "walltime"),
        (130, "TERM_RUNLIMIT", "walltime"),
        (130, "TERM_PREEMPT", "interrupted"),
        (137, None, "interrupted"),
        (137, "TERM_FORCE_ADMIN", "killed"),
        (139, None, "failed"),
    ],
)
def test_the_reason_outranks_the_exit_status(status, reason, ending):
    assert name_ending(SYSTEM, status, reason)[0] == ending
