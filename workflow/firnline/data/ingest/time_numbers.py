"""The numbers of a time axis, as seconds."""

import re

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest import written_dates
from firnline.data.ingest.variables import Variable
from firnline.data.store import calendars

FROM_YEAR_ZERO = re.compile(r"years? since 0+(-0?1){0,2}( 0+(:0+)*)?")
"""Plain years, although not every calendar has a year 0."""


def seconds_of(time: Variable, values: np.ndarray, units: str, calendar: str) -> np.ndarray:
    try:
        if not np.isfinite(values).all():
            raise ValueError("some steps have no time, as in a file whose writer was stopped")
        if FROM_YEAR_ZERO.fullmatch(units) and not calendars.gives_dates(units, calendar):
            seconds = written_dates.years(values, calendar)
        else:
            seconds = calendars.decode(values, units, calendar)
        if seconds.size and np.abs(seconds).max() > 1e13:
            raise ValueError("its numbers lie over 300,000 years away")
    except (ValueError, OverflowError) as error:
        raise FirnlineError(
            f"The time axis '{time.name}' ({units}, {calendar} calendar) gives no dates: "
            f"{error}. Mend the file or leave it out."
        ) from None
    return np.asarray(np.rint(seconds), np.int64)
