"""What a store holds, apart from the bytes of its shards."""

from dataclasses import dataclass

import numpy as np

STORE = "data.zarr"
FORMAT = 1
AREA = "cell_area"
AREA_MEANING = "in proportion to the cell's area"


@dataclass(frozen=True, kw_only=True)
class Header:
    """All of a store but the values of `fields`."""

    members: list[str]
    times: np.ndarray
    """Seconds since 1970 in `calendar`."""
    calendar: str
    step_seconds: float
    """The usual distance between steps; an average for months, and 0 for a single step."""
    breaks: list[int]
    """The steps that do not lie one step after the step before them."""
    channels: list[str]
    static_channels: list[str]
    units: dict[str, str]
    grid: str
    """regular, curvilinear or points"""
    lat: np.ndarray
    """(y, x), like `lon`. NaN where the sources do not say."""
    lon: np.ndarray
    area: np.ndarray | None = None
    """(y, x) in any unit, for points that are a model's cells, and for a grid that lacks rows or
    columns. NaN where it is unknown."""
    stations: list[str] | None
    static: np.ndarray
    """(static channel, y, x)"""
    synthetic: bool

    @property
    def has_cell_areas(self) -> bool:
        """Whether this is a mesh whose areas are known."""
        return (
            self.grid == "points" and self.area is not None and np.isfinite(self.area).any().item()
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self.members), len(self.times), len(self.channels), *self.lat.shape)


def unbroken_steps(usable: np.ndarray, breaks: list[int]) -> np.ndarray:
    """For each (member, time), how many usable steps in a row end there."""
    place, after = np.arange(usable.shape[1], dtype=np.int32), np.array(breaks, np.intp)
    restart = np.where(usable, -1, place)
    restart[:, after] = np.maximum(restart[:, after], after - 1)
    return place - np.maximum.accumulate(restart, axis=1)
