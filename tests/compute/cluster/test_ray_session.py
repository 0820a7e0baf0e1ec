"""Real Ray, on one host and on several loopback addresses, inside jobs of the stand-in."""

import ipaddress
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest

from firnline.compute.cluster.allocation import Allocation, granted
from firnline.compute.cluster.hosts import addresses
from firnline.compute.cluster.ray_session import ray_session
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Request
from tests.campaigns import wait_for
from tests.lsf.namespace import FAR, NEAR, isolating_prefix, two_host_prefix


class RayJob:
    def __init__(self, lsf, folder, hosts, *, cpus=1, gpus=0, prefix=(), **variables):
        self.lsf, self.folder = lsf, folder
        folder.mkdir()
        command = [*prefix, sys.executable, Path(__file__).with_name("ray_job.py"), folder, gpus]
        request = ["-n", str(hosts * cpus), "-R", f"span[ptile={cpus}]"]
        subprocess.run(
            [lsf.folder / "bin/bsub", *request, *(["-gpu", f"num={gpus}"] * bool(gpus))],
            input=f"exec {shlex.join(map(str, command))} > {folder}/log 2>&1".encode(),
            env=os.environ | lsf.environment | {"FIRNLINE_LSF_NAME": "test", **variables},
            check=True,
        )
        self.serial = lsf.jobs()[-1]["serial"]

    @property
    def job(self):
        return self.lsf.jobs()[self.serial]

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def seen(self):
        file = self.folder / "seen.json"
        wait_for(lambda: file.exists() or self.job["state"] == "EXIT", "Ray to start")
        assert file.exists(), self.log
        return json.loads(file.read_text())

    def remains(self):
        seen = self.seen()
        pids = [*seen["started"], *self.lsf.processes(self.job)]
        pids += [worker["stray"] for worker in seen["workers"]]
        folders = [worker["scratch"] for worker in seen["workers"]]
        scripts = self.folder.rglob(".host-*")
        return [*filter(is_alive, pids), *filter(os.path.exists, folders), *scripts]

    def status(self):
        wait_for(lambda: self.job["exit"] is not None, "the job to end")
        return self.job["exit"]

    def finish(self):
        (self.folder / "end").touch()
        assert self.status() == 0, self.log


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("hosts", [1, 2])
def test_ray_contacts_nothing_outside_and_leaves_nothing_behind(lsf, tmp_path, hosts):
    network = isolating_prefix() if hosts == 1 else two_host_prefix()
    lsf.set(hosts=[NEAR, FAR])
    if not network or not shutil.which("strace"):
        pytest.skip("needs strace, and a network namespace so that even a fault sends nothing")
    trace = tmp_path / "trace"
    calls = "trace=connect,bind,sendto,sendmsg,sendmmsg"
    watch = ["strace", "-f", "--seccomp-bpf", "-qq", "-e", calls, "-s", "0", "-o", trace]
    job = RayJob(
        lsf,
        tmp_path / "job",
        hosts,
        prefix=[*network, *watch],
        RAY_ADDRESS="127.0.0.9:1",
        RAY_AUTH_TOKEN="inherited",
    )
    seen = job.seen()
    assert all(is_alive(worker["stray"]) for worker in seen["workers"])
    own = {"127.0.0.1"} if hosts == 1 else {NEAR, FAR}
    assert {worker["node"] for worker in seen["workers"]} == own
    job.finish()
    assert job.remains() == []

    pattern = (
        r'(bind|connect|send\w+)\(.*port=htons\((\d+)\).*?inet_(?:addr\(|pton\(AF_INET6, )"(.*?)"'
    )
    calls = set(re.findall(pattern, trace.read_text()))
    assert ("connect", seen["address"].split(":")[1]) in {call[:2] for call in calls}
    for call, port, text in calls:
        address = ipaddress.ip_address(text.removeprefix("::ffff:"))
        # Only a Ray of several hosts may listen beyond loopback.
        listens = call == "bind" and hosts > 1 and address.is_unspecified
        assert address.is_loopback or str(address) in own or listens, (call, text, port)


def test_two_jobs_share_two_hosts_and_each_ends_alone(lsf, tmp_path):
    first = RayJob(lsf, tmp_path / "first", 2, cpus=2, gpus=1)
    second = RayJob(lsf, tmp_path / "second", 2)
    one, two = first.seen(), second.seen()

    assert (one["resources"]["CPU"], one["resources"]["GPU"]) == (4, 2)
    assert (two["resources"]["CPU"], two["resources"].get("GPU")) == (2, None)
    assert [(w["node"], w["host"], w["gpus"]) for w in one["workers"]] == [
        ("127.0.0.1", None, "0"),
        ("127.0.0.2", "127.0.0.2", "4"),
    ]
    for worker in one["workers"]:
        assert worker["planted"] == str(first.folder / "it's a $place" / "planted.py")
        assert worker["home"] == os.path.expanduser("~")
    assert one["address"] != two["address"]
    assert one["token"] != two["token"]
    assert one["token_mode"] == 0o600
    assert one["token"] not in (lsf.folder / "calls").read_text()
    assert not any(one["token"] in str(p.info["cmdline"]) for p in psutil.process_iter(["cmdline"]))

    os.kill(one["driver"], signal.SIGKILL)
    wait_for(lambda: not first.remains(), "the killed job's Ray to end", 40)
    assert second.job["state"] == "RUN"
    assert all(is_alive(worker["stray"]) for worker in two["workers"])

    lsf.lose_host(second.job)
    assert second.status() == 128 + signal.SIGTERM
    assert "The host 127.0.0.2 is lost" in second.log
    wait_for(lambda: not lsf.processes(), "the rest to end", 40)


def test_a_host_that_never_joins_is_an_error(lsf, tmp_path):
    lsf.set(silent_hosts=["127.0.0.2"])
    job = RayJob(lsf, tmp_path / "job", 2, FIRNLINE_JOIN_SECONDS="1")
    assert job.status() == 1
    assert "127.0.0.2 did not join the job's Ray within 1 seconds" in job.log
    assert "waiting for the remote host" in job.log
    assert (lsf.processes(), list(job.folder.rglob(".host-*"))) == ([], [])


SLOW = "The current node timed out during startup. This could happen because"


@pytest.mark.parametrize(
    ("errors", "starts", "said"),
    [
        ([SLOW, "Timed out waiting for file gcs"], 3, None),
        ([SLOW] * 3, 3, "in 3 attempts"),
        (["no room"], 1, "no room"),
    ],
)
def test_only_a_slow_start_is_tried_again(monkeypatch, errors, starts, said):
    daemons, left = [], list(errors)

    def init(**options):
        assert not any(is_alive(daemon.pid) for daemon in daemons)
        assert Path.home().joinpath("ray_bootstrap_config.yaml").exists()
        daemons.append(subprocess.Popen(["sleep", "60"]))
        if left:
            raise Exception(left.pop(0))

    monkeypatch.setattr("ray.init", init)
    monkeypatch.setattr("ray.shutdown", lambda: None)
    monkeypatch.setattr(os, "environ", dict(os.environ))
    outcome = pytest.raises(Exception, match=said) if said else nullcontext()
    with outcome, ray_session(Allocation.local(1)):
        assert is_alive(daemons[-1].pid)
    assert len(daemons) == starts and not any(is_alive(daemon.pid) for daemon in daemons)


def test_lsfs_variables_count_only_in_a_job_of_ours(monkeypatch):
    monkeypatch.setenv("LSB_MCPU_HOSTS", "a 4 b 2 a 1 ")
    monkeypatch.delenv("FIRNLINE_LSF_NAME", raising=False)
    assert granted(Request(cpus=8, nodes=2), 3) == Allocation.local(3)
    monkeypatch.setenv("FIRNLINE_LSF_NAME", "ours")
    assert granted(Request(cpus=8, gpus=1), 3) == Allocation({"a": 5, "b": 2}, 1)


def test_one_host_stays_on_loopback_and_an_unknown_one_is_named(monkeypatch):
    def unknown(host):
        raise OSError("no such name")

    monkeypatch.setattr("socket.gethostbyname", unknown)
    assert addresses(["a"]) == {"a": "127.0.0.1"}
    with pytest.raises(FirnlineError, match="host a, whose address is unknown"):
        addresses(["a", "b"])
