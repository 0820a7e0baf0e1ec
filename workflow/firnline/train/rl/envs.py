"""Systems that the climate drives, as Gymnasium environments."""

import copy
import inspect
import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import gymnasium
import numpy as np
from gymnasium import spaces

from firnline.core.errors import FirnlineError
from firnline.train.rl import pointers
from firnline.train.rl.episodes import Course, Weather

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

Observation = dict[str, np.ndarray]
Step = tuple[Observation, float, bool, bool, dict[str, Any]]

_MASKED = "Masked cells of the weather are NaN: leave them out, as np.nanmean does."


class ClimateEnv(gymnasium.Env[Observation, Any]):
    """A system that cannot affect the climate.

    A subclass sets `action_space` and `state_space`, and writes `start` and `advance`.
    """

    __module__ = "firnline.rl"  # Pickles then hold the public name, which never moves.

    state_space: spaces.Box
    episode_steps: int | None = None
    """None lets an episode run to the end of its stretch of data."""

    def __init__(self, windows: "Windows", split: str = "train", **settings: Any) -> None:
        self.windows, self.split = windows, split
        name = type(self).__name__
        overridden = {key: settings[key] for key in ["episode_steps"] if key in settings}
        # `setup` may read it, and may also set a default that env_config overrides.
        vars(self).update(overridden)
        _call(self.setup, f"{name}.setup", **settings)
        vars(self).update(overridden)
        if not hasattr(self, "action_space"):
            raise FirnlineError(f"{name} has no action_space. Set it, as in Discrete(3).")
        if not isinstance(getattr(self, "state_space", None), spaces.Box):
            raise FirnlineError(f"{name} needs a state_space that is a Box, as in Box(0, 1, (2,)).")
        # A space holds a random generator, which instances must not share through their class.
        self.action_space = copy.deepcopy(self.action_space)
        self.observation_space = pointers.observation_space(copy.deepcopy(self.state_space))
        self._course = Course(windows, split, self.episode_steps)

    def setup(self) -> None:
        """Take the settings of `env_config` as keyword arguments. `self.windows` is set."""

    def start(self) -> Any:
        """Begin an episode and return the state. Draw random numbers from `self.np_random`."""
        raise NotImplementedError(f"{type(self).__name__} needs a method start(self).")

    def advance(self, action: Any, weather: Weather) -> tuple[Any, ...]:
        """Apply the action in this weather. Return (state, reward[, terminated[, info]])."""
        raise NotImplementedError(f"{type(self).__name__} needs advance(self, action, weather).")

    @property
    def date(self) -> Any:
        """The cftime date of the latest weather."""
        return self.windows.dates([self._course.pointer])[0]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        self._course.begin(self.np_random, (options or {}).get("episode"))
        return self._observe(self.start()), {}

    def step(self, action: Any) -> Step:
        self._course.advance()
        result = self.advance(action, self._course.weather())
        if not isinstance(result, tuple) or not 2 <= len(result) <= 4:
            raise FirnlineError(
                f"{type(self).__name__}.advance returned {result!r}. Return (state, reward), "
                "followed if you like by terminated and info."
            )
        left_out: tuple[Any, ...] = (False, {})
        state, reward, terminated, info = result + left_out[len(result) - 2 :]
        reward = _finite(reward, self)
        return self._observe(state), reward, bool(terminated), self._course.finished, info

    def _observe(self, state: Any) -> Observation:
        space = self.state_space
        values = np.array(state, space.dtype, ndmin=len(space.shape))
        if values.shape != space.shape:
            raise FirnlineError(
                f"{type(self).__name__} gave a state of shape {values.shape}, but its state_space "
                f"has shape {space.shape}."
            )
        return self._course.observation(_finite_state(values, self))


class ClimateWrapper(gymnasium.Wrapper, gymnasium.utils.RecordConstructorArgs):
    """Drives an existing environment with the climate. Its observation becomes the state.

    Before each `reset` and `step`, `env.unwrapped.weather` is set to that step's fields.
    """

    __module__ = "firnline.rl"

    def __init__(
        self,
        env: gymnasium.Env,
        windows: "Windows",
        split: str = "train",
        episode_steps: int | None = None,
    ) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(
            self, windows=windows, split=split, episode_steps=episode_steps
        )
        gymnasium.Wrapper.__init__(self, env)
        state = spaces.flatten_space(env.observation_space)
        if not isinstance(state, spaces.Box):
            raise FirnlineError(f"{env.observation_space} has no fixed size, as a state must.")
        self.observation_space = pointers.observation_space(state)
        if episode_steps is None and env.spec:
            episode_steps = env.spec.max_episode_steps
        self._course = Course(windows, split, episode_steps)
        self._random = np.random.default_rng()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        if seed is not None:
            # Not the wrapped environment's own stream, or its draws would follow the date.
            self._random = np.random.default_rng([seed, 1])
        others = dict(options or {})
        self._course.begin(self._random, others.pop("episode", None))
        self._hand_over_weather()
        state, info = self.env.reset(seed=seed, options=others or None)
        return self._observe(state), info

    def step(self, action: Any) -> Step:
        self._course.advance()
        self._hand_over_weather()
        state, reward, terminated, truncated, info = self.env.step(action)
        truncated = bool(truncated) or self._course.finished
        return self._observe(state), _finite(reward, self.unwrapped), terminated, truncated, info

    def _hand_over_weather(self) -> None:
        self.unwrapped.weather = self._course.weather()  # type: ignore[attr-defined]

    def _observe(self, state: Any) -> Observation:
        flat = spaces.flatten(self.env.observation_space, state)
        return self._course.observation(_finite_state(np.asarray(flat), self.unwrapped))


def make_env(
    system: Any, windows: "Windows", split: str, settings: Mapping[str, Any]
) -> ClimateEnv | ClimateWrapper:
    """`system` is a subclass of ClimateEnv, or anything that makes a Gymnasium environment."""
    env = _build(system, windows, split, settings)
    _require_zero_start(env.action_space)
    return env


def _build(
    system: Any, windows: "Windows", split: str, settings: Mapping[str, Any]
) -> ClimateEnv | ClimateWrapper:
    _require_one_agent(system)
    if isinstance(system, type) and issubclass(system, ClimateEnv):
        try:
            inspect.signature(system).bind(windows, split, **settings)
        except TypeError:
            raise FirnlineError(
                f"{system.__name__} has an __init__ of its own. Rename that to `setup`."
            ) from None
        return system(windows, split, **settings)
    name, own = getattr(system, "__name__", repr(system)), dict(settings)
    if not callable(system):
        raise FirnlineError(f"env is {name}. Name a class, or a function that makes one.")
    steps = own.get("episode_steps")
    # RLlib's convention is one argument that holds all the settings.
    takes_dict = list(inspect.signature(system).parameters) in (["config"], ["env_config"])
    env = system(own) if takes_dict else _call(system, name, **own)
    _require_one_agent(type(getattr(env, "unwrapped", env)))
    if not isinstance(env, gymnasium.Env):
        raise FirnlineError(
            f"{name} made a {type(env).__name__}, which is no Gymnasium environment. Derive it "
            "from firnline.rl.ClimateEnv or gymnasium.Env."
        )
    return ClimateWrapper(env, windows, split, steps)


def tiles_of(env: ClimateEnv | ClimateWrapper, at_most: int | None = None) -> list[range]:
    """The fixed episodes on which the environment's split is scored."""
    return env._course.tiles(at_most)


def _call(function: Callable[..., Any], name: str, /, **settings: Any) -> Any:
    signature = inspect.signature(function)
    if "episode_steps" not in signature.parameters:
        settings.pop("episode_steps", None)
    try:
        signature.bind(**settings)
    except TypeError as error:
        known = ", ".join(dict.fromkeys([*signature.parameters, "episode_steps"]))
        raise FirnlineError(
            f"env_config does not fit {name}: {error}. It takes: {known}."
        ) from None
    return function(**settings)


def _require_one_agent(system: Any) -> None:
    """By name, so that neither RLlib nor PettingZoo has to be imported."""
    for kind in getattr(system, "__mro__", ()):
        if kind.__name__ in ("MultiAgentEnv", "ParallelEnv", "AECEnv"):
            raise FirnlineError(
                f"{system.__name__} is a {kind.__name__}, and multi-agent environments are not "
                "supported. Let one agent take all the actions, in a Dict action space."
            )


def _require_zero_start(space: spaces.Space[Any]) -> None:
    """RLlib ignores `start`, and would send actions that lie outside the space."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for part in space.values() if isinstance(space, spaces.Dict) else space:
            _require_zero_start(part)
    elif np.any(getattr(space, "start", 0)):
        raise FirnlineError(
            f"RLlib counts actions from 0, and {space} does not. Leave out `start`, and add it "
            "to the action yourself."
        )


def _finite(reward: Any, env: object) -> float:
    try:
        finite = math.isfinite(reward)
    except TypeError:
        raise FirnlineError(
            f"{type(env).__name__} gave a reward of {reward!r}. A reward is one number."
        ) from None
    if not finite:
        raise FirnlineError(f"{type(env).__name__} gave a reward of {reward}. {_MASKED}")
    return float(reward)


def _finite_state(state: np.ndarray, env: object) -> np.ndarray:
    if not np.isfinite(state).all():
        first = state[~np.isfinite(state)][0]
        raise FirnlineError(f"{type(env).__name__} gave a state with {first}. {_MASKED}")
    return state
