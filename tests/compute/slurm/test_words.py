"""What is asked of Slurm, and how its answers are read. The words are from its source."""

import pytest

from firnline.compute.batch.answers import Account, NoAnswer, Reply, Row
from firnline.compute.slurm import replies
from firnline.compute.slurm.site import SlurmSite
from firnline.compute.slurm.system import SYSTEM, expand_nodes
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request

FAILED = "sbatch: error: Batch job submission failed: "
POLICY = f"{FAILED}Job violates accounting/QOS policy (job submit limit, user's size and/or time)"


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ({}, "--mem=1000M --gres=gpu:2"),
        ({"mem_per": "cpu", "gpu_type": "a100"}, "--mem-per-cpu=334M --gres=gpu:a100:2"),
        ({"extra_args": ["--gres=tmp:9G"]}, "--mem=1000M --gres=gpu:2,tmp:9G"),
        ({"extra_args": ["--gres", "gpu:x:2,tmp:1", "-H"]}, "--mem=1000M -H --gres=gpu:x:2,tmp:1"),
        ({"mem_per": "none", "gpu_args": ["-G{gpus}"], "extra_args": ["-wn1"]}, "-G2 -wn1"),
        (
            {"partition": "a", "gpu_partition": "b", "qos": "c", "mem_per": "none"},
            "--partition=b --qos=c --gres=gpu:2",
        ),
    ],
)
def test_a_request_follows_the_site(site, expected):
    request = Request(nodes=2, cpus=3, gpus=2, mem_mb=1000)
    arguments = SYSTEM.arguments(request, SlurmSite(**site))
    assert " ".join(arguments) == f"--nodes=2 --cpus-per-task=3 {expected}"


@pytest.mark.parametrize("word", ["-J", "--job-name=x", "-a1-3", "--wait", "-M", "--output=x"])
def test_arguments_that_would_lose_the_job_are_refused(word):
    with pytest.raises(FirnlineError, match=f"Take {word} out of `extra_args`"):
        SYSTEM.arguments(Request(), SlurmSite(extra_args=["--wait-all-nodes=1", word]))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (Reply(0, "Budget left:\n700\nSubmitted batch job 8 on cluster b\n", ""), ("8", False)),
        (Reply(1, "", f"Slow? Try again later\n{FAILED}Invalid qos specification"), (None, True)),
        (Reply(1, "", f"sbatch: error: QOSMaxWallDurationPerJobLimit\n{POLICY}"), (None, True)),
        (Reply(255, "", "sbatch: unrecognized option '--x'\nTry sbatch --help"), (None, True)),
        (Reply(1, "", f"{FAILED}Socket timed out on send/recv operation"), (None, False)),
        (Reply(1, "", f"{FAILED}Unable to contact slurm controller"), (None, False)),
        (Reply(None, "", ""), (None, False)),
        (Reply(1, "", "The site's wrapper has new words"), (None, None)),
    ],
)
def test_a_refusal_is_told_from_an_outage(reply, expected):
    sent = replies.read_submission(reply)
    assert (sent.job_id, sent.is_refused, sent.is_too_many) == (*expected, False)


@pytest.mark.parametrize(
    "reply",
    [
        Reply(1, "", f"sbatch: error: QOSMaxSubmitJobPerUserLimit\n{POLICY}"),
        Reply(None, "", "sbatch: error: Slurm job queue full, sleeping and retrying"),
    ],
)
def test_a_full_queue_is_waited_for(reply):
    sent = replies.read_submission(reply)
    assert (sent.is_refused, sent.is_too_many) == (False, True)


def test_the_queue_is_read_amid_noise_but_only_if_whole():
    lines = "CLUSTER: b\nJOBID|STATE|NAME\n7_2|TIMEOUT|a\n8|COMPLETING|b|c\n9|STAGE_OUT|d\n"
    assert replies.read_queue(Reply(0, lines, "")).rows == {
        "a[2]": Row("7_2", "EXIT", Account(True, None, "TIMEOUT")),
        "b|c": Row("8", "RUN"),
        "d": Row("9", "STAGE_OUT"),
    }
    for reply in (Reply(None, lines, ""), Reply(0, "Down for maintenance", "")):
        with pytest.raises(NoAnswer):
            replies.read_queue(reply)


@pytest.mark.parametrize(
    ("job_id", "line", "expected"),
    [
        ("7", "7|CANCELLED by 1000|0:0|ours", Account(True, None, "CANCELLED")),
        ("7", "7|OUT_OF_MEMORY|0:125|ours", Account(True, None, "OUT_OF_MEMORY")),
        ("7", "7|FAILED|0:9|ours", Account(True, 137)),
        ("7_2", "7_1|FAILED|1:0|ours\n7_2|COMPLETED|0:0|ours", Account(True, 0)),
        ("7_4", "7_[3-9]|PENDING|0:0|ours", Account()),
        ("7", "7|TIMEOUT|0:0|an-older-job", None),
    ],
)
def test_the_history_is_read(job_id, line, expected):
    assert replies.read_history(Reply(0, line, ""), job_id, "ours") == expected


@pytest.mark.parametrize(
    ("line", "ending"),
    [
        ("*** JOB 7 ON n CANCELLED AT 2025-01-01T00:00:00 DUE TO TIME LIMIT ***", "walltime"),
        ("*** JOB 7 ON n CANCELLED AT 2025-01-01T00:00:00 DUE to SIGNAL Terminated ***", "killed"),
        ("Detected 1 oom-kill event(s) in StepId=7.batch. Some of your processes", "memory"),
        ("Detected 2 oom_kill events in StepId=7.batch. Some of the step tasks", "memory"),
    ],
)
def test_the_report_is_read_in_old_words_and_new(line, ending):
    assert SYSTEM.ending_of(SYSTEM.read_report(f"slurmstepd: error: {line}\n").reason) == ending


def test_lists_of_nodes_are_expanded():
    expected = ["g08", "g09", "g10", "g15", "plain", "r1n1-ib", "r1n3-ib", "r2n1-ib", "r2n3-ib"]
    assert expand_nodes("g[08-10,15],plain,r[1-2]n[1,3]-ib") == expected
