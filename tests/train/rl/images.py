"""The usual way, to compare with: the same system and network, with fields in the observation."""

import gymnasium
import numpy as np
from ray.rllib.core.columns import Columns
from ray.tune.registry import ENV_CREATOR, _global_registry, register_env

from firnline.train.rl.module import PointerModule


class Images(gymnasium.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.windows = windows = env.unwrapped.windows
        shape = (windows.length, len(windows.inputs), *windows.lat.shape)
        fields = gymnasium.spaces.Box(-np.inf, np.inf, shape)
        self.observation_space = gymnasium.spaces.Dict(
            {"state": env.observation_space["state"], "window": fields}
        )

    def observation(self, observation):
        fields = self.windows.gather(observation["window"][:1])[0]
        if np.isnan(fields.sum()):
            np.nan_to_num(fields, copy=False)
        return {**observation, "window": fields}


class ImageModule(PointerModule):
    def _check_space(self):
        pass

    def _fields(self, window):
        return window

    def compute_values(self, batch, embeddings=None):
        """As in RLlib's own modules: the whole batch at once."""
        if embeddings is None:
            embeddings = self._forward_train(batch)[Columns.EMBEDDINGS]
        return self.value(embeddings).squeeze(-1)


def with_images(config):
    """Turn the result of `configure` into its twin."""
    creator = _global_registry.get(ENV_CREATOR, config.env)
    register_env(f"{config.env}-images", lambda context: Images(creator(context)))
    config._rl_module_spec.module_class = ImageModule
    return config.environment(f"{config.env}-images")
