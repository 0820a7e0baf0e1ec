import pytest

from tests.compute.lsf.launches import LSF, Launch, kill


@pytest.fixture
def launch(lsf, tmp_path):
    """Starts a controller without Snakemake."""
    started = []

    def start(*orders, folder=tmp_path, **site):
        started.append(Launch(folder, *orders, **site))
        return started[-1]

    yield start
    for each in started:
        each.stop()


@pytest.fixture
def submit(lsf, campaign):
    """Starts `snakemake --profile lsf` in the background."""
    started = []

    def start(*arguments, **options):
        started.append(campaign.start(*LSF, *arguments, **options))
        return started[-1]

    yield start
    for process in started:
        if process.poll() is None:
            kill(process)
