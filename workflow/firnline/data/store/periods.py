"""Steps of uneven length that start anew with each month or year, such as dekads and pentads."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from firnline.data.store.calendars import DAY, MONTH, civil, seconds_of

_OF_MONTHS = ((2, 15), (2, 14), (3, 10), (4, 7), (4, 8), (6, 5))
"""How many periods a month has, and the days in all but the last."""
_LEAP_DAY = 59


@dataclass(frozen=True)
class Periods:
    """Each `months` months are cut into `count` periods of `days` days; the last takes the rest."""

    calendar: str
    months: int
    count: int
    days: int
    long_february: bool = False
    """Whether 29 February lengthens its own period, and not the year's last."""

    @property
    def step_seconds(self) -> float:
        return MONTH / self.count if self.months == 1 else self.days * DAY

    def starts(self, numbers: np.ndarray) -> np.ndarray:
        cycles, part = np.divmod(numbers, self.count)
        known, inverse = np.unique(cycles, return_inverse=True)
        first, after = (
            np.array([seconds_of(self.calendar, 0, int(n + k) * self.months + 1) for n in known])
            for k in (0, 1)
        )
        leap = self.long_february & (after - first == 366 * DAY)[inverse]
        return first[inverse] + (part * self.days + (leap & (part * self.days > _LEAP_DAY))) * DAY

    def numbers(self, times: np.ndarray, months: np.ndarray) -> np.ndarray:
        """The period of each time. `months` counts the months before each since the year 0."""
        first, last = months[[0, -1]] // self.months
        every = np.arange(first * self.count, (last + 1) * self.count)
        return every[np.searchsorted(self.starts(every), times, side="right") - 1]

    def fits(self, times: np.ndarray, numbers: np.ndarray) -> bool:
        """Whether one series has a stamp for each period, at the same place in it."""
        if len(times) < 2:
            return True
        if not np.diff(numbers).all() or np.median(np.diff(numbers)) != 1:
            return False
        starts = self.starts(numbers)
        lengths, within = self.starts(numbers + 1) - starts, times - starts
        alike = numbers % self.count * (self.months == 1) * 400 * DAY + lengths
        return np.ptp(within) <= 3 * DAY and all(
            not np.ptp(within[alike == kind]) for kind in np.unique(alike)
        )

    def filled(self, known: np.ndarray, numbers: np.ndarray) -> np.ndarray:
        """The times of all periods from the first to the last, given the `known` ones."""
        every = np.arange(numbers[0], numbers[-1] + 1)
        starts, ends = self.starts(every), self.starts(every + 1)
        within = int(np.median(known - self.starts(numbers)))
        times = np.minimum(starts + within, ends - DAY + within % DAY)
        times[numbers - numbers[0]] = known
        return times


def _candidates(calendar: str, usual: float) -> Iterator[Periods]:
    for count, days in _OF_MONTHS:
        if abs(usual - MONTH / count) <= 1.5 * DAY:
            yield Periods(calendar, 1, count, days)
    if (days := round(usual / DAY)) >= 5:
        for count in dict.fromkeys((365 // days, -(-365 // days))):
            yield from (Periods(calendar, 12, count, days, long) for long in (False, True))


def find_periods(
    times: np.ndarray, series: Sequence[np.ndarray], calendar: str
) -> tuple[Periods, np.ndarray] | None:
    """The periods that sorted `times` follow, and each one's number. `series` index them."""
    distances = np.concatenate([np.diff(times[index]) for index in series])
    if not distances.size or not 4 * DAY <= (usual := float(np.median(distances))) <= 17 * DAY:
        return None
    year, month, _ = civil(times, calendar)
    for periods in _candidates(calendar, usual):
        numbers = periods.numbers(times, year * 12 + month - 1)
        if all(periods.fits(times[index], numbers[index]) for index in series):
            return periods, numbers
    return None
