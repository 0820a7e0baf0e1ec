import os
from contextlib import ExitStack

import pytest

from tests.debian import Unavailable
from tests.slurm.cluster import Cluster, without_slurm_variables


@pytest.fixture
def start_slurm(monkeypatch):
    """Starts a `Cluster`, whose commands this test and whatever it starts find on the PATH."""

    def start(*settings, **options):
        try:
            cluster = clusters.enter_context(Cluster(settings, **options))
        except Unavailable as reason:
            if os.environ.get("FIRNLINE_REQUIRE_SLURM"):
                raise
            pytest.skip(str(reason))
        for name in os.environ.keys() - without_slurm_variables().keys():
            monkeypatch.delenv(name)
        for name, value in cluster.environment.items():
            monkeypatch.setenv(name, value)
        return cluster

    with ExitStack() as clusters:
        yield start


@pytest.fixture
def slurm(start_slurm):
    return start_slurm()
