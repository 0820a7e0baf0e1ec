"""The Slurm that the other tests run on."""

import subprocess
import sys
from pathlib import Path

import psutil

from tests.campaigns import wait_for

OWNER = """
from tests.slurm.cluster import Cluster
cluster = Cluster()
cluster.submit("setsid sleep 1000 & wait")
while not cluster.jobs("running"):
    pass
print(cluster.folder, flush=True)
input()
"""


def test_a_cluster_ends_with_its_killed_owner_and_leaves_another_alone(slurm):
    command, pipe = [sys.executable, "-c", OWNER], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, cwd=Path(__file__).parents[3]) as owner:
        folder = Path(owner.stdout.readline().decode().strip())
        started = psutil.Process(owner.pid).children(recursive=True)
        assert [process.name() for process in started].count("slurmd") >= 3
        assert slurm.jobs() == []
        owner.kill()
    wait_for(lambda: not any(map(is_alive, started)), "the daemons to end", 30)
    assert not folder.exists()
    slurm.submit("true", "--wait")


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
