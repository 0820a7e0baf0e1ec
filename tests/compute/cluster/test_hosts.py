"""Other hosts of a job of the stand-in, without Ray."""

import shlex
import signal
import subprocess
import sys

import pytest

JOB = """
import os, pathlib, sys
from firnline.compute.cluster.hosts import running_on
from firnline.core.errors import FirnlineError
from firnline.core.processes import signals

signals.catch_termination()
stay = "from firnline.compute.cluster.hosts import tether; t = tether(); open('up', 'w'); t.recv(1)"
command = ["sh", "-c", 'echo $CUDA_VISIBLE_DEVICES > gpus; exec "$@"', "sh", sys.executable]
joined = lambda: {"127.0.0.2"} if os.path.exists("up") else set()
try:
    with running_on({"127.0.0.2": [*command, "-c", stay]}, {}, joined, "127.0.0.1", pathlib.Path()):
        if sys.argv[1] == "lost":
            os.remove("up")
        if sys.argv[1] != "well":
            raise FirnlineError("Ray gives up")
except signals.Terminated as ended:
    sys.exit(128 + ended.number)
"""


def run(lsf, folder, fate):
    command = shlex.join([sys.executable, "-c", JOB, fate])
    request = ["-n", "4", "-R", "span[ptile=2]", "-gpu", "num=2"]
    script = f"{command} > log 2>&1"
    subprocess.run(["bsub", *request], input=script, text=True, cwd=folder, check=True)
    lsf.wait_until_idle()
    return lsf.jobs()[0]["exit"]


@pytest.mark.parametrize("told", ["own", "tasks"])
def test_another_host_uses_the_gpus_granted_there(lsf, tmp_path, told):
    lsf.set(remote_gpus=told)
    assert (run(lsf, tmp_path, "well"), (tmp_path / "gpus").read_text()) == (0, "4,5\n")


def test_a_host_that_is_not_told_its_gpus_takes_none(lsf, tmp_path):
    lsf.set(remote_gpus="not")
    assert (run(lsf, tmp_path, "well"), (tmp_path / "gpus").exists()) == (1, False)
    assert "LSF does not say which GPUs" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(("fate", "status"), [("lost", 128 + signal.SIGTERM), ("fault", 1)])
def test_a_host_that_ray_misses_first_interrupts_the_job(lsf, tmp_path, fate, status):
    assert run(lsf, tmp_path, fate) == status
