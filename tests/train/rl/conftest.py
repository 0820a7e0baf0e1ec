import itertools
import os

import pytest
import torch

from firnline import Source, Trial, open_windows
from tests.campaigns import REPO
from tests.train.rl.ensembles import small_ensemble
from tests.train.rl.systems import QUICK, Tank


@pytest.fixture(scope="session")
def ensemble(tmp_path_factory):
    return small_ensemble(tmp_path_factory.mktemp("ensemble"))


@pytest.fixture(scope="session")
def windows_folder(ensemble):
    return ensemble.folders("w", "windows")[0]


@pytest.fixture
def windows(windows_folder):
    return open_windows(windows_folder, length=2, lead=1)


@pytest.fixture(scope="module")
def rllib_ray(request):
    """A Ray whose workers can import the systems of these tests."""
    from firnline.train.rl.generation import release

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(os.environ, "PYTHONPATH", str(REPO))
        request.getfixturevalue("ray_cluster")
    yield
    release()
    torch.set_num_threads(threads)
    # RLlib's seeding switches this on for the whole process.
    torch.use_deterministic_algorithms(False)


@pytest.fixture
def trial(windows, tmp_path):
    """Makes trials. `after` is the trial whose checkpoint to start from."""
    numbers = itertools.count()

    def make(after=None, *, seed=0, data=windows, rllib=(), **params):
        folder = tmp_path / str(next(numbers))
        (folder / "checkpoint").mkdir(parents=True)
        source = after and Source(
            trial_id=after.id,
            trial_dir=after.work_dir,
            checkpoint_id=after.id,
            checkpoint_dir=after.checkpoint_dir,
            generation=after.generation,
            params=after.params,
        )
        settings = {"env": Tank, "envs_per_runner": 4, **dict(rllib)}
        (folder / "logged.watch").touch()  # As while a call runs.
        return Trial(
            id=folder.name,
            generation=after.generation + 1 if after else 1,
            params=QUICK | params,
            seed=seed,
            checkpoint_dir=folder / "checkpoint",
            work_dir=folder,
            source=source,
            data=data,
            rllib=settings,
            curve_file=folder / "logged.curve",
        )

    return make
