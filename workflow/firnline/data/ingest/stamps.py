"""What bare time stamps suggest of their calendar, and of their place within a step."""

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.time_numbers import seconds_of
from firnline.data.ingest.variables import Variable
from firnline.data.store.calendars import DAY, civil


def may_be_ends(stamps: np.ndarray, method: str, has_lost_bounds: bool, calendar: str) -> bool:
    """Whether stamps on the edge between two days or months could belong to the earlier one.

    `method` is what `cell_methods` says of time.
    """
    if not (method or has_lost_bounds) or (stamps % DAY).any():
        return False
    stamps = np.unique(stamps)
    if len(stamps) < 2 or np.diff(stamps).min() < 28 * DAY:
        return has_lost_bounds and bool(method)
    _, month, day = civil(stamps, calendar)
    runs_from_february_to_january = (month[0], month[-1]) == (2, 1)
    return bool((day == 1).all() and (has_lost_bounds or runs_from_february_to_january))


def fitting_calendar(time: Variable, stamps: np.ndarray, units: str) -> str | None:
    """A model's calendar in which the steps keep to the months, if the standard one is none."""
    if stamps.ndim != 1 or len(stamps) < 12 or " since " not in units:
        return None
    if _keep_to_months(stamps, "standard"):
        return None
    for calendar in ("noleap", "360_day"):
        try:
            if _keep_to_months(seconds_of(time, time.values, units, calendar), calendar):
                return calendar
        except FirnlineError:  # The units count from a day that this calendar lacks.
            continue
    return None


def _keep_to_months(stamps: np.ndarray, calendar: str) -> bool:
    step = np.median(np.diff(stamps))
    if step >= 28 * DAY:
        day = civil(stamps, calendar)[2]
        return bool(np.ptp(day) <= 1 or day.min() >= 28)
    # Shorter steps say something only if they make whole years.
    _, month, day = civil(np.array([stamps[0], stamps[-1] + int(step)]), calendar)
    return bool(
        (month[0], day[0]) == (1, 1) and (calendar == "standard" or month[1] == day[1] == 1)
    )
