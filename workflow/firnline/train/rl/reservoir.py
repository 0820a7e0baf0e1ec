"""A reservoir fed by a catchment's rain. Volumes are in units of the mean inflow of one step."""

import functools
import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces
from pydantic import Field, ValidationError

from firnline.core.config.values import Number, Settings
from firnline.core.errors import FirnlineError, suggest
from firnline.data.selection import Names, Region
from firnline.train.rl.envs import ClimateEnv
from firnline.train.rl.episodes import Weather

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

_RAIN = re.compile(
    r"pr|tp|mtpr|prect|prcp|pcp|prate|ppt|rr|rain.*|(total_)?precip(?!itable).*", re.I
)
_SUPPLY_LEVELS = (0.4, 0.6, 0.8, 1.0)
_DRAWDOWN_LEVELS = (0.5, 1.0)
_SAMPLES = 730
_ROUNDING = 1e-4
"""Degrees by which float32 coordinates may miss a catchment's edge."""
EVALUATION_FILL = 0.5


class ReservoirConfig(Settings):
    """The reservoir's `env_config`."""

    rain: Names | None = Field(None, min_length=1)
    """The channels that add up to precipitation. By default the one with a usual name for it."""
    catchment: Region = Region()
    demand: Number = Field(0.9, gt=0)
    capacity: Number | None = Field(None, gt=0)
    """By default four times the rain's coefficient of variation, so that it can fill and empty."""
    safe_release: Number | None = Field(None, gt=0)
    """Outflow above it is a flood. By default the demand plus that coefficient."""
    flood_cost: Number = Field(0.3, ge=0)
    """For each unit of flood. A step without any supply costs 1."""


@dataclass(frozen=True)
class Dam:
    """The dynamics and the costs. Both take numbers or arrays."""

    capacity: float
    demand: float
    safe_release: float
    flood_cost: float

    def balance(self, storage: Any, inflow: Any, target: Any) -> tuple[Any, Any, Any]:
        """The storage after a step, the release and the spill."""
        water = storage + inflow
        release = np.minimum(target, water)
        after = np.minimum(water - release, self.capacity)
        return after, release, water - release - after

    def cost(self, outflow: Any) -> Any:
        shortage = np.maximum(1 - outflow / self.demand, 0)
        return shortage**2 + self.flood_cost * np.maximum(outflow - self.safe_release, 0)


class Catchment:
    """Turns rain into inflow: its area mean, over the training mean of that."""

    def __init__(self, windows: "Windows", config: ReservoirConfig) -> None:
        self._windows, self.channels = windows, _rain_channels(windows, config.rain)
        inside = _inside(windows, config.catchment)
        self._cells, self._areas = np.flatnonzero(inside), windows.weights[inside].astype(float)
        self._mean = float(self._rain(_normal_rain(windows, tuple(self.channels))[None])[0])
        if not self._mean > 0:
            raise FirnlineError(
                f"No rain ({' + '.join(self.channels)}) falls on the catchment in the training "
                "split. Choose another `rain` or `catchment` in rllib.env_config."
            )

    def inflow(self, weather: Weather) -> float:
        rain = functools.reduce(np.add, (weather[name] for name in self.channels))
        return float(self._inflows(rain[None])[0])

    def inflows(self, episode: range) -> np.ndarray:
        """Those of each step of an episode."""
        parts = np.array_split(np.arange(episode.start + 1, episode.stop), len(episode) // 256 + 1)
        rain = (self._windows.frames(part, self.channels).sum(axis=1) for part in parts)
        return np.concatenate([self._inflows(fields) for fields in rain])

    def _inflows(self, fields: np.ndarray) -> np.ndarray:
        rain = self._rain(fields)
        if np.isnan(rain).any():
            raise FirnlineError(
                "At some step every cell of the catchment is masked. Choose a larger `catchment` "
                "in rllib.env_config, or a `period` without that step."
            )
        return rain / self._mean

    def _rain(self, fields: np.ndarray) -> np.ndarray:
        cells = np.maximum(fields.reshape(len(fields), -1)[:, self._cells], 0)
        rain = cells @ self._areas / self._areas.sum()
        if np.isnan(rain).any():
            with np.errstate(invalid="ignore"):
                return np.nan_to_num(cells) @ self._areas / (~np.isnan(cells) @ self._areas)
        return rain


class Reservoir(ClimateEnv):
    """Each step, choose a release before seeing that step's rain."""

    state_space = spaces.Box(0, 1, (1,), np.float32)
    action_space = spaces.Discrete(len(_SUPPLY_LEVELS) + len(_DRAWDOWN_LEVELS))
    episode_steps = 365

    def setup(self, **settings: Any) -> None:
        config = _validated(settings)
        self.catchment = Catchment(self.windows, config)
        rain = self.catchment.channels
        mean = sum(self.windows.mean[name] for name in rain)
        if not mean > 0:
            raise FirnlineError(
                f"{' + '.join(rain)} has a mean of {mean:g}. Name amounts of precipitation, not "
                "anomalies, as `rain` in rllib.env_config."
            )
        variation = sum(self.windows.std[name] for name in rain) / mean
        self.dam = dam = Dam(
            capacity=config.capacity or 4 * variation,
            demand=config.demand,
            safe_release=config.safe_release or config.demand + variation,
            flood_cost=config.flood_cost,
        )
        if not dam.capacity > 0:
            raise FirnlineError("The rain never varies. Set capacity in rllib.env_config.")
        if dam.safe_release < dam.demand:
            raise FirnlineError("safe_release is below demand, so supply would flood. Raise it.")
        spare = dam.safe_release - dam.demand
        self._targets = [dam.demand * level for level in _SUPPLY_LEVELS]
        self._targets += [dam.demand + spare * level for level in _DRAWDOWN_LEVELS]

    def start(self) -> list[float]:
        fill = self.np_random.random() if self.split == "train" else EVALUATION_FILL
        self.storage = fill * self.dam.capacity
        return [fill]

    def advance(self, action: Any, weather: Weather) -> tuple[Any, ...]:
        self.inflow = self.catchment.inflow(weather)
        self.storage, self.release, self.spill = self.dam.balance(
            self.storage, self.inflow, self._targets[action]
        )
        return [self.storage / self.dam.capacity], -self.dam.cost(self.release + self.spill)


@functools.lru_cache(maxsize=1)
def _normal_rain(windows: "Windows", channels: tuple[str, ...]) -> np.ndarray:
    """Each cell's training mean. Unlike the training windows, it is the same for every variant."""

    def spread(values: np.ndarray) -> np.ndarray:
        return values[np.unique(np.linspace(0, len(values) - 1, _SAMPLES).astype(np.int64))]

    means = windows.climatology(spread(np.arange(windows.n_times)), channels)
    # The climatology fills in masked cells, so the mask is taken from the data.
    sample = windows.frames(spread(windows.val.pointers)[::20] + windows.lead, channels)
    masked = np.isnan(sample.sum(axis=1)).all(axis=0)
    return np.where(masked, np.nan, means.sum(axis=1).mean(axis=0, dtype=np.float64))


def _validated(settings: dict[str, Any]) -> ReservoirConfig:
    known = [*ReservoirConfig.model_fields, "episode_steps"]
    for name in settings.keys() - set(known):
        raise FirnlineError(f"The reservoir has no setting '{name}'. {suggest(name, known)}")
    try:
        return ReservoirConfig.model_validate(settings)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise FirnlineError(f"rllib.env_config.{place}: {first['msg']}") from None


def _rain_channels(windows: "Windows", named: list[str] | None) -> list[str]:
    channels = windows.channels
    for name in set(named or ()) - set(channels):
        raise FirnlineError(f"The dataset has no channel '{name}'. {suggest(name, channels)}")
    found = named or [name for name in channels if _RAIN.fullmatch(name)]
    # CESM splits its precipitation into a convective and a large-scale part.
    if not found and {"PRECC", "PRECL"} <= set(channels):
        return ["PRECC", "PRECL"]
    if not named and len(found) != 1:
        raise FirnlineError(
            f"Which of the channels {', '.join(channels)} is precipitation? Name it, as in "
            f"`rllib: {{env_config: {{rain: {(found or channels)[0]}}}}}`."
        )
    return found


def _inside(windows: "Windows", region: Region) -> np.ndarray:
    inside = np.ones(windows.lat.shape, bool)
    if region.lat:
        south, north = region.lat
        inside &= (south - _ROUNDING <= windows.lat) & (windows.lat <= north + _ROUNDING)
    if region.lon:
        west, east = region.lon
        inside &= (windows.lon - west + _ROUNDING) % 360 <= east - west + 2 * _ROUNDING
    if not inside.any():
        raise FirnlineError(
            f"No cell lies in the catchment. The grid spans latitudes {windows.lat.min():g} to "
            f"{windows.lat.max():g} and longitudes {windows.lon.min():g} to {windows.lon.max():g}."
        )
    return inside
