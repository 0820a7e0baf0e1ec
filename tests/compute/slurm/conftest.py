import pytest

from firnline.compute.slurm.system import SYSTEM
from tests.compute.lsf.launches import Launch


@pytest.fixture
def launch(tmp_path):
    """Starts a controller without Snakemake, on the Slurm that the test has started."""
    started = []

    def start(*orders, folder=tmp_path, **site):
        started.append(Launch(folder, *orders, system=SYSTEM, **site))
        return started[-1]

    yield start
    for each in started:
        each.stop()
