import pytest

from tests.compute.batch.clusters import Lsf, Slurm
from tests.compute.lsf.launches import Launch


@pytest.fixture
def start_cluster(request, tmp_path_factory, monkeypatch):
    def start(profile):
        if profile == "lsf":
            return Lsf(request.getfixturevalue("lsf"))
        folder = tmp_path_factory.mktemp("slurm")
        real = request.getfixturevalue("start_slurm")(*Slurm.settings(folder), nodes=4, cpus=1)
        slurm = Slurm(real, folder)
        monkeypatch.setenv("PATH", slurm.environment["PATH"])
        return slurm

    return start


@pytest.fixture(params=["lsf", "slurm"])
def cluster(request, start_cluster):
    """Each batch system in turn, with room for four jobs at once."""
    return start_cluster(request.param)


@pytest.fixture
def launch(cluster, tmp_path):
    """Starts a controller without Snakemake."""
    started = []

    def start(*orders, folder=tmp_path, system=cluster.system, **site):
        started.append(Launch(folder, *orders, system=system, **site))
        return started[-1]

    yield start
    for each in started:
        each.stop()
