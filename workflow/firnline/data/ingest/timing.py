"""What a file says of each step besides its date: its bounds, and its forecast's start and lead."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firnline.data.store.calendars import DAY, MONTH

NONE = np.iinfo(np.int64).min // 2
"""Stands for a time that is not known, or for a step that is left out."""

TIMING = np.dtype(
    [(n, "i8") for n in ("time", "stamp", "lower", "upper", "start", "lead", "epoch")]
)
"""Seconds. `time` is the step's date, and `epoch` the date that the file counts from."""


@dataclass
class Dates:
    dims: tuple[str, ...]
    timing: np.ndarray
    """Over `dims`, of which there are two where forecasts have start and lead."""
    calendar: str
    lead_name: str = ""
    overruled_stamp: int | None = None


def timing_of(times: np.ndarray, **known: np.ndarray | int) -> np.ndarray:
    timing = np.empty(times.shape, TIMING)
    for name in TIMING.names or ():
        timing[name] = known.get(name, times if name in ("time", "stamp") else NONE)
    return timing


def whole_months(leads: Any) -> Any:
    """The leads of monthly means, the same whichever months they span."""
    return (leads + 3 * DAY) // MONTH * MONTH


def _spans(timing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct lower and upper bounds, in order, of the steps that have a width."""
    timing = timing[timing["upper"] > timing["lower"]]
    order = np.lexsort((timing["upper"], timing["lower"]))
    lower, upper = timing["lower"][order], timing["upper"][order]
    new = np.ones(len(lower), bool)
    new[1:] = (np.diff(lower) != 0) | (np.diff(upper) != 0)
    return lower[new], upper[new]


def share_starts(timing: np.ndarray) -> bool:
    """Whether most steps begin where another one does, as running totals do."""
    lower, _ = _spans(timing)
    counts = np.unique(lower, return_counts=True)[1]
    return len(lower) > 1 and bool(counts[counts > 1].sum() >= len(lower) / 2)


def lacks_width(timing: np.ndarray) -> np.ndarray:
    """Whether each step covers no time, as the first output of CESM or a sum at lead 0 does."""
    at_start = (timing["lower"] == NONE) & (timing["time"] == timing["start"])
    return at_start | (timing["lower"] != NONE) & (timing["lower"] == timing["upper"])


def dated_by(timing: np.ndarray) -> str | None:
    """The mark that dates these steps, if the middle of their bounds does not."""
    lower, upper = _spans(timing)
    if len(lower) < 2:
        return None
    width, apart = np.median(upper - lower), np.median(np.diff(lower))
    if share_starts(timing):
        return "upper"
    if width > 366 * DAY and apart < 360 * DAY:  # The Januaries of 30 years, then the Februaries.
        return "stamp"
    return "upper" if width > apart and (timing["lower"] == timing["start"]).all() else None


def redated(timing: np.ndarray, by: str) -> np.ndarray:
    timing = timing.copy()
    timing["time"] = np.where(timing["lower"] == NONE, timing["time"], timing[by])
    return timing
