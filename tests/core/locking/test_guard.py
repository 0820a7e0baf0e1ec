"""Guards on file systems whose locks stay on one node. Each process stands for a node."""

import os
import signal
import subprocess
import sys
import time

import pytest

from firnline.core.locking import guard, heartbeat, locks
from tests.campaigns import wait_for
from tests.compute.lsf.launches import finish
from tests.lsf.locks import local_locks

HOLD = """
import pathlib, socket, sys
from firnline.core.locking import guard
socket.gethostname = lambda: sys.argv[2]
with guard.hold(pathlib.Path(sys.argv[1]), lambda who: print("waits for", who, flush=True)):
    print("holds", flush=True)
    sys.stdin.read()
"""
TRAINER = """
    import os, pathlib, time

    def train(trial):
        folder = pathlib.Path(os.environ["GATES"])
        with open(folder / "calls", "a") as calls:
            calls.write("x")
        while not (folder / "go").exists():
            time.sleep(0.05)
        return {"loss": 1}
"""


@pytest.fixture
def node(tmp_path):
    started = []

    def start(host, *local):
        command = [sys.executable, "-c", HOLD, tmp_path / "guard", host]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | local_locks(*local), **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize("local", [(), ("flock",), ("flock", "fcntl"), ("refused",)])
def test_one_node_at_a_time(node, tmp_path, local):
    first = node("a", *local)
    assert first.stdout.readline() == "holds\n"
    assert locks.is_locked(tmp_path / "guard") == (local in [(), ("flock",)])
    assert guard.holder(tmp_path / "guard") == f"process {first.pid} on a"
    second = node("b", *local)
    assert second.stdout.readline() == f"waits for process {first.pid} on a\n"
    first.stdin.close()
    assert second.stdout.readline() == "holds\n"
    second.stdin.close()
    assert (first.wait(), second.wait()) == (0, 0)
    assert (guard.holder(tmp_path / "guard"), os.listdir(tmp_path)) == (None, ["guard"])


@pytest.mark.parametrize("local", [("flock",), ("flock", "fcntl")])
def test_a_suspended_holder_keeps_its_lock_and_without_one_ends_when_it_wakes(
    node, tmp_path, local
):
    first = node("a", *local)
    first.stdout.readline()
    first.send_signal(signal.SIGSTOP)
    os.waitpid(first.pid, os.WUNTRACED)
    [its] = heartbeat.heartbeats(tmp_path / "guard")
    os.utime(its, (time.time() - 3600,) * 2)
    is_kept = "fcntl" not in local
    assert node("b", *local).stdout.readline().startswith("waits" if is_kept else "holds")
    first.send_signal(signal.SIGCONT)
    if is_kept:
        first.stdin.close()
    assert first.wait() == (0 if is_kept else -signal.SIGKILL)


@pytest.mark.parametrize("local", [("flock", "fcntl"), ("refused",)])
def test_two_launches_train_once_and_gc_spares_the_job(campaign, tmp_path, local):
    campaign.env |= local_locks(*local) | {"GATES": str(tmp_path)}
    campaign.write("train.py", TRAINER)
    campaign.configure(sweeps={"s": {"trainer": "train.py:train"}})
    launches = [campaign.start("--cores", "1") for _ in range(2)]
    try:
        wait_for((tmp_path / "calls").exists)
        wait_for(lambda: any("is working on" in each.log.read_text() for each in launches))
        campaign.configure(sweeps={})
        assert "kept: a job is running" in campaign.firnline("gc", "--yes").stdout
    finally:
        (tmp_path / "go").touch()
    for each in launches:
        finish(each)
    assert ((tmp_path / "calls").read_text(), len(campaign.lineages("s"))) == ("x", 1)
