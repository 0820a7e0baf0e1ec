import os
import signal

import pytest
from hypothesis import settings

from firnline.compute.cluster.allocation import Allocation
from firnline.compute.cluster.ray_session import prepare_environment, ray_session
from tests.campaigns import Campaign
from tests.lsf.fixture import lsf as lsf
from tests.slurm.fixture import slurm as slurm
from tests.slurm.fixture import start_slurm as start_slurm

prepare_environment()
os.environ.pop("PYTHONPATH", None)
# A shell starts its background jobs deaf to Ctrl-C, and the tests' launches would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def campaign(tmp_path):
    return Campaign.create(tmp_path / "campaign")


@pytest.fixture(scope="module")
def ray_cluster():
    with ray_session(Allocation.local(4)):
        yield
