"""These tests need an NVIDIA GPU and a CUDA build of torch. Without them they skip."""

import pytest

from firnline.compute.cluster.gpus import visible_gpus


@pytest.fixture(autouse=True, scope="module")
def cuda():
    if not visible_gpus() or not pytest.importorskip("torch").version.cuda:
        pytest.skip("needs a GPU and a CUDA build of torch")


@pytest.fixture
def launch(campaign):
    """Build a config, see that a second launch finds nothing to do, and return what was printed."""

    def run(**sections):
        campaign.configure(**sections)
        output = campaign.snakemake("--cores", "6").stdout
        print(output)
        assert "Nothing to be done" in campaign.snakemake("--cores", "6").stdout
        return output

    return run
