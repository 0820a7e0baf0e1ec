"""The dates of all series, each distinct list once, and what shows only across files."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from firnline.data.ingest.findings import Numbered
from firnline.data.ingest.series import Series
from firnline.data.ingest.settings import DatasetConfig, lead_seconds
from firnline.data.ingest.timeline import JITTER
from firnline.data.ingest.timing import NONE, TIMING, dated_by, lacks_width, redated, share_starts
from firnline.data.store.calendars import DAY, period_bounds


class Clocks:
    def __init__(self, config: DatasetConfig) -> None:
        self.times: Numbered[bytes] = Numbered()
        """A clock has a time for each step of a series, or NONE for a step that is left out."""
        self.timing: Numbered[bytes] = Numbered()
        self.has_leads = False
        self._config = config
        self._leads = [lead_seconds(text) for text in config.leads or ()]
        self._of_variable: dict[str, set[int]] = defaultdict(set)

    def add(self, series: Series, times: np.ndarray) -> tuple[int, int] | None:
        """The numbers of its clock and its timing, or -1 for none.

        None if all its steps lie outside the period: such files cannot conflict with any.
        """
        number, timing, total = -1, series.timing, self._is_total(series.variable)
        dates = times = times.astype(np.int64)
        if timing is not None:
            number = self.timing[timing.tobytes()]
            self._of_variable[series.variable].add(number)
            self.has_leads = self.has_leads or bool(self._leads and timing["lead"][0] != NONE)
            dates = times = self._chosen(timing, total)
            width = timing["upper"][0] - timing["lower"][0]
            if total:  # A step that is left out may be the one before a step that is kept.
                dates = timing["time"]
            elif len(timing) == 1 and width and not 28 * DAY <= width <= 366 * DAY:
                dates = np.r_[times, timing["upper"], timing["stamp"]]  # See `redate`.
        if self._config.period:
            start, stop = period_bounds(self._config.period, series.calendar)
            if not ((dates > start - (32 * DAY if total else JITTER)) & (dates < stop)).any():
                return None
        elif self._leads and (dates == NONE).all():
            return None
        return self.times[times.tobytes()], number

    def _is_total(self, variable: str) -> bool:
        return variable in (self._config.deaccumulate or ())

    def _chosen(self, timing: np.ndarray, total: bool) -> np.ndarray:
        times, leads = timing["time"], timing["lead"]
        if total:  # Nothing has been summed yet at the start.
            times = np.where((times == timing["start"]) | (times == timing["lower"]), NONE, times)
        if self._leads:
            wanted = (leads == NONE) | ((leads >= self._leads[0]) & (leads <= self._leads[1]))
            times = np.where(wanted, times, NONE)
        return times

    def _joined(self, numbers: Iterable[int]) -> np.ndarray:
        known = list(self.timing)
        return np.frombuffer(b"".join(known[number] for number in numbers), TIMING)

    def share_starts(self, variable: str) -> bool:
        return share_starts(self._joined(self._of_variable[variable]))

    def redate(self, variable: str, rows: np.ndarray) -> None:
        """With a file for each step, only all files together show what the bounds are.

        Changes the variable's `rows`.
        """
        joined = self._joined(self._of_variable[variable])
        by, known = dated_by(joined), list(self.timing)
        # Among means or sums, a step that covers no time has no value of their kind.
        spans = np.count_nonzero(joined["upper"] > joined["lower"])
        drops = 0 < np.count_nonzero(lacks_width(joined)) <= spans
        for row in rows if by or drops else ():
            if row["timing"] >= 0:
                timing = np.frombuffer(known[row["timing"]], TIMING)
                timing = redated(timing, by) if by else timing
                times = self._chosen(timing, self._is_total(variable))
                row["timing"] = self.timing[timing.tobytes()]
                row["clock"] = self.times[
                    np.where(drops & lacks_width(timing), NONE, times).tobytes()
                ]
