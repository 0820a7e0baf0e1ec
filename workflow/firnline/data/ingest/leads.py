"""Recognising the start and the lead of forecasts in NetCDF and Zarr.

A file may hold one duration that is no lead, such as a drought index's `scale`, a `return_period`,
or a model's `step` of under an hour. That is not added to the date, unless the file calls its time
a start or `axes` names it as the lead.
"""

import re

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest.settings import LEAD_UNITS, DatasetConfig
from firnline.data.ingest.variables import Variable
from firnline.data.store.calendars import DAY, MONTH, civil, is_time_unit, seconds_of

_START = re.compile(
    r"init(ial(i[sz]ation)?)?(_?(time|date))?\d*(_hours)?|ref(erence)?_?time\d*|indexing_time"
    r"|forecast_(reference|initial)_time|start_?(time|date)|(issue|base|run|analysis)_?time"
)
_LEAD = re.compile(
    r"steps?|leads?(_?(time|hour|day|month|year)s?)*|prediction_timedelta|fhr|fhour"
    r"|(forecast|fcst)_?(period|step|lead|offset|time\d*|hours?|days?|months?)"
)
_OTHER_DURATION = re.compile(r"(time_?)?scales?|return_?periods?|durations?|windows?")
_MONTHLY_TYPES = ("fcmean", "hcmean", "fcmax", "fcmin", "fcstdev")
"""ECMWF's statistics of a forecast's month, which GRIB stamps at the month's end."""


def is_start(v: Variable) -> bool:
    named = _START.fullmatch(v.name.lower()) and v.text("standard_name") != "time"
    return v.text("standard_name") == "forecast_reference_time" or bool(named)


def is_lead_name(name: str) -> bool:
    return bool(_LEAD.fullmatch(name.lower()))


def is_lead(v: Variable) -> bool:
    """Whether it says so, which a mere duration does not."""
    said = v.text("standard_name") == "forecast_period" or is_lead_name(v.name)
    return v.numeric and said and not is_time_unit(v.text("units"))


def is_other_duration(v: Variable) -> bool:
    """Whether it is known to be no lead: a drought index's months, or a model's time step."""
    is_short = v.name.lower() == "step" and stated_unit(v) == 1 and (v.values < 3600).all()
    return bool(is_short or _OTHER_DURATION.fullmatch(v.name.lower()))


def stated_unit(v: Variable) -> float | None:
    """The seconds in one unit of a duration."""
    units = v.text("units").lower()
    return LEAD_UNITS.get(units) or LEAD_UNITS.get(units.removesuffix("s"))


def lead_unit(v: Variable, config: DatasetConfig) -> float | None:
    hinted = re.search(r"hour|hr|day|month|year", v.name.lower())
    return stated_unit(v) or LEAD_UNITS.get(config.lead_units or (hinted[0] if hinted else ""))


def valid_times(
    starts: np.ndarray, lead: Variable, values: np.ndarray, unit: float | None, calendar: str
) -> np.ndarray:
    """`starts` plus the `values` of `lead`, which have the same shape."""
    if unit is None:
        raise FirnlineError(
            f"The leads '{lead.name}' have no units of time. Say what their numbers count, as in "
            "`lead_units: hours`."
        )
    if not np.isfinite(values).all():
        raise FirnlineError(f"Some of the leads '{lead.name}' are missing. Mend the file.")
    if unit < MONTH:
        return starts + np.rint(values * unit).astype(np.int64)
    counts_from_one = re.fullmatch(r"(forecast_?|leadtime_)month", lead.name.lower())
    whole, part = np.divmod(values.ravel() * unit / MONTH - bool(counts_from_one), 1)
    begun, (year, month, _) = starts.ravel(), civil(starts.ravel(), calendar)
    own, first, after = (
        np.array([seconds_of(calendar, int(y), int(m)) for y, m in zip(year, months, strict=True)])
        for months in (month, month + whole, month + whole + 1)
    )
    within = np.minimum(begun - own + part * (after - first), after - first - 1)
    return np.rint(first + within).astype(np.int64).reshape(starts.shape)


def months_meant(
    data: Variable, times: np.ndarray, leads: np.ndarray, calendar: str
) -> tuple[np.ndarray, np.ndarray] | None:
    """For monthly means that cfgrib stamped at their end: their dates, and which steps are real.

    cfgrib pairs each start with each lead, also where that is no month's end and has no values.
    """
    averaged, kind = data.text("GRIB_stepType") == "avg", data.text("GRIB_dataType")
    monthly = averaged or kind in _MONTHLY_TYPES or (kind == "em" and np.ptp(leads) > 0)
    if not monthly or leads.min() < 28 * DAY:
        return None
    year, month, day = civil(times.ravel(), calendar)
    real = (day.reshape(times.shape) == 1) & (times % DAY == 0)
    if not all(np.isin(each, each[real]).all() for each in (leads, times - leads)):
        return None
    firsts = [seconds_of(calendar, int(y), int(m) - 1) for y, m in zip(year, month, strict=True)]
    before = np.reshape(firsts, times.shape)
    return (before + times) // 2 if averaged and kind not in _MONTHLY_TYPES else before, real
