"""Sites and coincidences less kind than the stand-in's defaults, taken one step at a time."""

import errno
import json
import subprocess
from dataclasses import replace

import pytest

from firnline.compute.batch.answers import NoAnswer, Reply, Row
from firnline.compute.batch.follower import Follower
from firnline.compute.batch.script import job_script
from firnline.compute.batch.sender import Sender
from firnline.compute.batch.submission import SubmissionFiles
from firnline.compute.lsf.client import LsfClient
from firnline.compute.lsf.replies import is_refusal, read_listing
from firnline.compute.lsf.request import resource_arguments
from firnline.compute.lsf.site import LsfSite as Site
from firnline.compute.lsf.system import SYSTEM
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request
from tests.compute.lsf.launches import order

NO_HISTORY = Reply(255, "", "No matching job found")


class Scripted(LsfClient):
    """A client whose answers a test decides. `refuse` gives bsub's words for a job's name."""

    def __init__(self, refuse=lambda name: None):
        self.system = SYSTEM
        self.names, self.refuse, self.past = [], refuse, NO_HISTORY

    def ask(self, name, arguments, text="", folder=None):
        if name == "bhist":
            return self.past
        self.names.append(arguments[arguments.index("-J") + 1])
        if words := self.refuse(self.names[-1]):
            return Reply(255, "", words)
        return Reply(0, f"Job <{len(self.names)}> is submitted to queue <normal>.", "")


def follower_of(job, sender, settle_time=0):
    return Follower(job, Site(settle_time=settle_time), sender, 0, lambda message: None)


def advance(follower):
    follower.advance()
    if follower.order:
        parcel = follower._sender.parcel([follower.order])
        follower.join(parcel)
        follower.hear(follower._sender.send(parcel))


def outlast(follower, rounds=60):
    """Go on while bjobs knows of no job."""
    for _ in range(rounds):
        if not follower.verdict:
            follower.observe(None, follower._sender.client) if follower.live else advance(follower)
    return follower.verdict


@pytest.mark.parametrize(("status", "each"), [(3, 1), (140, 3)])
def test_launches_that_ask_differently_do_not_revive_each_other_for_ever(tmp_path, status, each):
    client, job = Scripted(), order(tmp_path)
    sender = Sender(client, tmp_path)
    both = [follower_of(replace(job, request=Request(cpus=n)), sender) for n in (1, 2)]
    for _ in range(20):
        for follower in both:
            if not follower.verdict:
                advance(follower)
        files = SubmissionFiles.latest(job.folder)
        files.exit.write_text(str(status))
        for follower in both:
            if follower.live:
                follower.observe(Row(follower.live.job_id, "RUN"), client)
                follower.observe(Row(follower.live.job_id, "EXIT"), client)
        both.reverse()  # Whoever did not submit is the quicker to look.
    assert all(f"exit status {status}" in follower.verdict.failure for follower in both)
    assert len(client.names) == 2 * each


@pytest.mark.parametrize("said", ["Job <1>, User <u>\nSubmitted from host <h>;", "LSF is down."])
def test_a_job_that_bjobs_overlooks_is_not_given_up_before_bhist_does(tmp_path, monkeypatch, said):
    clock = [0]
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    client = Scripted()
    client.past = Reply(0, said, "")
    follower = follower_of(order(tmp_path), Sender(client, tmp_path), settle_time=15)
    outlast(follower)
    clock[0] = 120
    outlast(follower)
    assert len(client.names) == 1
    clock[0] = 3600
    outlast(follower)
    assert len(client.names) == 2


def test_a_requeued_job_that_is_too_new_for_bjobs_is_not_given_up(tmp_path):
    client, job = Scripted(), order(tmp_path)
    follower = follower_of(job, Sender(client, tmp_path), settle_time=600)
    advance(follower)
    files = SubmissionFiles.latest(job.folder)
    files.start.write_text("1")
    files.exit.write_text("130")
    files.report.write_text(
        "TERM_PREEMPT: job killed after preemption.\nExited with exit code 130."
    )
    assert (outlast(follower), len(client.names)) == (None, 1)


def test_a_refusal_that_names_the_job_is_not_retried_for_ever(tmp_path):
    client = Scripted(lambda name: f"The policy forbids {name}")
    verdict = outlast(follower_of(order(tmp_path), Sender(client, tmp_path)))
    assert len(client.names) == 4
    assert "The policy forbids" in verdict.failure


def test_strange_words_now_and_then_do_not_add_up_to_a_refusal(tmp_path):
    client = Scripted(lambda name: "The oracle is napping" * (len(client.names) % 2))
    sender = Sender(client, tmp_path)
    for name in "abcde":
        follower = follower_of(order(tmp_path, name=name), sender)
        assert outlast(follower, rounds=4) is None
        assert follower.live.job_id


@pytest.mark.parametrize(
    "said",
    [
        "temporary: User cannot use the queue.",
        "Project telecommunications has no hours left.",
        "connections: Queue has been closed.",
        "Give a project with -P and try again.",
    ],
)
def test_a_word_in_a_refusal_does_not_make_it_an_outage(said):
    assert is_refusal(Reply(255, "", f"{said} Job not submitted.")) is True


@pytest.mark.parametrize("body", [{"ERROR": "LSF is down"}, {"RECORDS": [{"ERROR": "Too busy"}]}])
def test_an_error_in_json_is_not_an_empty_list(body):
    assert read_listing(Reply(255, json.dumps({"COMMAND": "bjobs"} | body), ""), ["1"]) is None


def test_a_job_is_found_though_the_site_adds_to_its_name():
    record = {"JOBID": "1", "STAT": "PEND", "JOB_NAME": "lab.fl-job-0123456789.x"}
    listing = read_listing(Reply(0, json.dumps({"RECORDS": [record]}), ""), ["1"])
    assert listing.find("fl-job-0123456789") == Row("1", "PEND")
    assert listing.find("fl-job-9876543210") is None


@pytest.mark.parametrize("extra", [["-J", "mine"], ["-K"], ["-Is"]])
def test_arguments_that_would_lose_the_job_are_refused(extra):
    with pytest.raises(FirnlineError, match=f"Take {extra[0]} out of `extra_args`"):
        resource_arguments(Request(), Site(extra_args=extra))


def test_a_bjobs_that_cannot_start_is_an_outage(lsf, monkeypatch):
    def full(*arguments, **options):
        raise OSError(errno.EAGAIN, "No more processes")

    monkeypatch.setattr(subprocess, "Popen", full)
    with pytest.raises(NoAnswer, match="No more processes"):
        SYSTEM.client(1).list_jobs([])


def test_set_up_is_run_by_bash_whichever_shell_reads_the_script(tmp_path):
    job = order(tmp_path, 'echo "$SET"')
    job.folder.path.mkdir()
    files = SubmissionFiles(job.folder, 1)
    (tmp_path / "activate").write_text("[[ -n x ]] && export SET=yes")
    script = job_script(SYSTEM, job, Site(setup=["source ./activate"]), tmp_path, files, "name")
    subprocess.run(["/bin/sh"], input=script, text=True)
    assert (files.log.read_text(), files.exit_status()) == ("yes\n", 0)


def test_cancelling_in_an_outage_spares_the_id_of_a_job_that_has_ended(lsf, launch, tmp_path):
    lsf.hold()
    run = launch(order(tmp_path, "exit 3"))
    run.hear("is submitted")
    run.stop()
    lsf.release()
    lsf.wait_until_idle()
    lsf.change(lsf.jobs()[0], forgotten=True)
    lsf.set(next_id=101)
    lsf.add_stranger()
    lsf.fault("bjobs", "fail")
    run.cancel()
    assert lsf.jobs()[1]["state"] == "PSUSP"
