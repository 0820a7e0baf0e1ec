"""The pointer model in plain RLlib."""

import shutil

import numpy as np
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.connectors.env_to_module import FlattenObservations, MeanStdFilter
from ray.rllib.env.env_context import EnvContext
from ray.tune.registry import ENV_CREATOR, _global_registry

from firnline import FirnlineError, open_windows, rl
from firnline.data.windows.reader import Windows
from firnline.train.rl import registry
from firnline.train.rl.encoder import PatchEncoder
from tests.train.rl.images import with_images
from tests.train.rl.systems import Tank

pytestmark = pytest.mark.usefixtures("rllib_ray")


@pytest.fixture(autouse=True)
def no_folders_at_home(monkeypatch, tmp_path):
    monkeypatch.setattr("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", str(tmp_path))


def small(windows, **options):
    config = PPOConfig().env_runners(num_env_runners=0, num_envs_per_env_runner=4)
    config.training(train_batch_size_per_learner=128, minibatch_size=32, num_epochs=2, lr=1e-3)
    return rl.configure(config.debugging(seed=3), Tank, windows, **options)


def weights(algorithm):
    return algorithm.learner_group.get_weights()["default_policy"]


def losses(algorithm):
    learned = algorithm.train()["learners"]["default_policy"]
    return [float(learned[name]) for name in ("total_loss", "policy_loss", "vf_loss", "entropy")]


@pytest.mark.parametrize(("value_chunk", "tolerance"), [(1000, 0), (16, 1e-5)])
def test_pointers_and_images_learn_the_same(windows, value_chunk, tolerance):
    """Exactly, except that sums over chunks of another size may round differently."""
    found = []
    for twin in (with_images, lambda config: config):
        algorithm = twin(small(windows, value_chunk=value_chunk)).build_algo()
        first = {name: values.copy() for name, values in weights(algorithm).items()}
        found.append(([losses(algorithm) for _ in range(3)], weights(algorithm)))
        algorithm.stop()
    (image_losses, image_weights), (pointer_losses, pointer_weights) = found
    np.testing.assert_allclose(pointer_losses, image_losses, rtol=0, atol=tolerance)
    for name, values in pointer_weights.items():
        np.testing.assert_allclose(values, image_weights[name], rtol=0, atol=tolerance)
        assert np.abs(values - first[name]).max() > 1e-3, f"{name} did not learn"


def test_fields_are_gathered_for_no_more_than_a_minibatch(windows, monkeypatch):
    sizes, gather = [], Windows.gather
    monkeypatch.setattr(Windows, "gather", lambda w, p: sizes.append(len(p)) or gather(w, p))
    algorithm = small(windows, value_chunk=24).build_algo()
    algorithm.train()
    assert max(sizes) == 32 and sizes.count(24) >= 128 // 24
    [observation, *_] = algorithm.env_runner.sample(num_timesteps=4)[0].get_observations().values()
    assert observation[0].nbytes <= 16


class Shift(ConnectorV2):
    """Turns an episode's first pointer into another valid one, and leaves the space as it is."""

    def __call__(self, *, episodes, batch, **kwargs):
        for episode in episodes:
            observation = episode.get_observations(0)
            shifted = {**observation, "window": observation["window"] - [1, 0]}
            episode.set_observations(new_data=shifted, at_indices=0)
        return batch


@pytest.mark.parametrize("connector", [MeanStdFilter, FlattenObservations])
def test_rllibs_own_filters_are_refused_before_any_step(windows, connector):
    config = small(windows).env_runners(env_to_module_connector=lambda *_: connector())
    with pytest.raises(FirnlineError, match="Remove the filter"):
        config.build_algo()


@pytest.mark.parametrize("side", ["env_runner", "learner"])
def test_a_connector_that_hides_its_damage_is_refused(windows, side):
    config = small(windows)
    if side == "learner":
        config.learners(learner_connector=lambda *_: Shift())
    else:
        config.env_runners(env_to_module_connector=lambda *_: Shift())
    with pytest.raises(FirnlineError, match="was changed on its way"):
        config.build_algo().train()


def test_rllibs_checkpoint_holds_no_path_and_loads_after_a_move(ensemble, windows_folder, tmp_path):
    inside = windows_folder.relative_to(ensemble.results)
    shutil.copytree(ensemble.results, tmp_path / "first_place")
    algorithm = small(
        open_windows(tmp_path / "first_place" / inside, length=2, lead=1)
    ).build_algo()
    algorithm.train()
    algorithm.save_to_path(tmp_path / "saved")
    content = b"".join(p.read_bytes() for p in (tmp_path / "saved").rglob("*") if p.is_file())
    assert b"first_place" not in content and b"firnline.data.windows" not in content

    (tmp_path / "first_place").rename(tmp_path / "moved")
    registry._opened.clear()
    small(open_windows(tmp_path / "moved" / inside, length=2, lead=1))
    loaded = Algorithm.from_checkpoint(str(tmp_path / "saved"))
    np.testing.assert_equal(weights(loaded), weights(algorithm))
    assert np.isfinite(losses(loaded)).all()


def test_env_runners_do_not_repeat_each_others_episodes(windows):
    creator = _global_registry.get(ENV_CREATOR, small(windows).env)
    # RLlib gives this seed both to runner 1's second env and to runner 2's first.
    states = [creator(EnvContext({}, runner)).reset(seed=5)[0]["state"] for runner in (1, 2, 1)]
    assert states[0] == states[2] != states[1]


@pytest.mark.parametrize("grid", [(1, 1), (5, 1), (13, 37), (100, 100)])
def test_the_encoder_sees_every_cell_of_any_grid(grid):
    torch.manual_seed(0)
    fields = torch.randn(8, 2, 3, *grid, requires_grad=True)
    PatchEncoder((2, 3, *grid))(fields).sum().backward()
    assert (fields.grad.abs().sum(0) > 0).all()
