"""The date of each step of a variable in NetCDF or Zarr.

A step with bounds is dated by their middle, or by their end if all share their start, as a
forecast's totals do. A snapshot or a climatology keeps its stamp. Without bounds, `stamps: end`
takes a midnight for the noon before. `{date}` overrules a file's single stamp if other files have
the same one, or if it marks the end of the named period, but never one that has bounds or is a
forecast's.
"""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.ingest import leads, written_dates
from firnline.data.ingest.forecasts import ForecastCoordinates
from firnline.data.ingest.positions import says_position
from firnline.data.ingest.series import Sought, method_of
from firnline.data.ingest.settings import CALENDARS
from firnline.data.ingest.stamps import fitting_calendar, may_be_ends
from firnline.data.ingest.time_numbers import FROM_YEAR_ZERO, seconds_of
from firnline.data.ingest.timing import NONE, Dates, dated_by, redated, timing_of
from firnline.data.ingest.variables import Variable
from firnline.data.store import calendars

_USUAL = ("valid_time", "time", "t", "times", "date", "xtime", "time_counter")
_TEXTS = (*_USUAL, "dates", "datetime", "time_str", "timestamp", "time_iso")
_BOUNDS = ("_bnds", "_bounds", "_bound")
_STATION_DIMS = re.compile(r"n?(station|site|gauge|basin)s?(_?id)?")
_YEARS = re.compile(r"(calendar[ _])?(years?|yrs?|yyyy)([ _]\(?(a\.?d|c\.?e)\.?\)?)?")


def time_method(data: Variable) -> str:
    """What `cell_methods` says of time, such as `mean` or `point`."""
    text = re.sub(r"\(.*?\)", "", data.text("cell_methods").lower())
    pairs = re.findall(r"((?:\w+\s*:\s*)+)((?:\w+\b(?!\s*:)\s*)+)", text)
    return " ".join(how.strip() for axes, how in pairs if re.search(r"time|\bt\b", axes))


class Dater(ForecastCoordinates):
    def time(self) -> Variable | None:
        def rank(v: Variable) -> Any:
            name, meaning = v.name.lower(), v.text("standard_name")
            usual, attached = name in _USUAL, self.attached(v)
            if not v.numeric:
                written = (name in _TEXTS or meaning == "time") and len(v.long_dims) < 2
                return written and _is_text_date(v) and (len(v.long_dims), texts)
            dated = calendars.is_time_unit(v.text("units"))
            said = meaning == "time" or v.text("axis") == "T"
            named = usual and (v.name in self.data.dims or name == "time")
            if not (dated or said or named):
                alone = v.name in self.data.dims and "month" not in self.data.dims
                counts = alone and (_YEARS.fullmatch(name) or leads.is_start(v))
                return counts and (-1, False)
            if len(v.long_dims) > 1 and not (attached and (said or usual)):
                return None  # A field of dates, such as when each cell was observed.
            if not dated and has_start and self.is_duration(v):
                return None
            start = meaning == "forecast_reference_time"
            return len(v.long_dims), dated, not start, meaning == "time", said, usual, attached

        # Text yields to numbers that give dates, and to those that the config explains.
        texts = -1 if self.config.time_units else 0.5
        has_start = any(self.is_dated_start(v) for v in self.fitting)
        return self.best("time", rank)

    def dates(self, attrs: Mapping[Any, Any], wanted: Sought) -> Dates:
        in_name, totals = wanted.date, wanted.is_total(self.data.name)
        time = self.time()
        if time is None or len(time.long_dims) > 1:
            self._refuse_times_by_station()
        calendar = self._calendar(time, attrs)
        try:
            named = written_dates.read_date(in_name, calendar) if in_name else None
        except ValueError as error:
            raise FirnlineError(f"In the file's name, {error}. Correct the pattern.") from None
        stamps = self._stamps(time, calendar, wanted.name) if time else None
        if time is None or stamps is None:
            return self._from_outside(time, attrs, named, wanted.name, calendar)
        self._check_calendar(time, *stamps)
        method = time_method(self.data)
        instant = method_of(method) == "point" and not totals
        if instant or "over years" in method or time.text("climatology"):
            dates = Dates(time.long_dims, timing_of(stamps[0]), calendar)
        else:
            timing = self._bounded(time, *stamps, calendar)
            by = "upper" if totals else dated_by(timing.ravel())
            dates = Dates(time.long_dims, redated(timing, by) if by else timing, calendar)
        self.as_forecast(dates, time)
        if totals:
            self._note_beginning(dates, stamps[1], attrs)
        lone = dates.timing.size == 1 and not dates.lead_name and dates.timing["lower"] == NONE
        if named and lone and not named[0] <= dates.timing["time"] < named[1]:
            if dates.timing["stamp"] != named[1]:  # Else it marks the end of the named period.
                dates.overruled_stamp = int(dates.timing["stamp"].item())
            dates.timing = timing_of(np.array(named[0]))
        return dates

    def _refuse_times_by_station(self) -> None:
        """They would be taken for the starts and leads of one series."""
        stations = {dim for dim in self.data.dims if _STATION_DIMS.fullmatch(dim.lower())}
        for v in self.fitting:
            is_id = v.text("cf_role") or v.name == self.config.axes.station
            if len(v.long_dims) == 1 and (is_id or says_position(v, "lat")):
                stations.add(v.long_dims[0])
        for v in self.fitting:
            if stations & set(v.long_dims) and len(v.long_dims) > 1 and _holds_dates(v):
                raise FirnlineError(
                    f"Each station has its own times in '{v.name}' (CF's incomplete "
                    "multidimensional array), which Firnline does not read. Save it as a table "
                    "with a column each for station, date and value, as xarray's "
                    f"`.to_dataframe().dropna(subset='{v.name}').to_csv(...)` does."
                )

    def _stamps(
        self, time: Variable, calendar: str, file_name: str
    ) -> tuple[np.ndarray, str] | None:
        """Seconds, and the units that gave them, if any did. None if the numbers are no dates."""
        if not time.numeric:
            try:
                seconds = [written_dates.read_date(text, calendar)[0] for text in time.labels()]
            except ValueError as error:
                raise FirnlineError(
                    f"{time.name} holds text that gives no dates: {error}. Mend the file, or name "
                    "another variable as in `axes: {time: NAME}`."
                ) from None
            return np.reshape(seconds, [self.data.size_of(dim) for dim in time.long_dims]), ""
        units, values = time.text("units"), time.values
        if not (calendars.gives_dates(units, calendar) or FROM_YEAR_ZERO.fullmatch(units)):
            if not self.config.time_units:
                found = self._plain_numbers(time, calendar, file_name)
                return None if found is None else (found.astype(np.int64), "")
            units = self.config.time_units
        return seconds_of(time, values, units, calendar), units

    def _plain_numbers(self, time: Variable, calendar: str, file_name: str) -> np.ndarray | None:
        units, values = time.text("units").lower(), time.values
        bare = units in ("", "1", "none", "unitless") or bool(re.search("yyyy|%y", units))
        if bare and (digits := written_dates.from_digits(values, calendar)) is not None:
            return digits
        said = _YEARS.fullmatch(units) or (bare and _YEARS.fullmatch(time.name.lower()))
        first, last = (500, 9999) if said else (1500, 2500)
        if not ((said or bare) and ((first <= values) & (values <= last)).all()):
            return None
        if not (said or _are_years(time, file_name)):
            self.doubts.append(
                f"The numbers of '{time.name}' have no units, and would be taken for years. Say so "
                "with `time_units: years since 0000-01-01`, or say what else they count, as in "
                "`time_units: days since 1950-01-01`."
            )
        return written_dates.years(values, calendar)

    def _from_outside(
        self,
        time: Variable | None,
        attrs: Mapping[Any, Any],
        named: tuple[int, int] | None,
        file_name: str,
        calendar: str,
    ) -> Dates:
        """For a file whose date is in its name or its attributes, or nowhere."""
        data, units = self.data, self.config.time_units
        bare = [d for d in data.long_dims if d.lower() in _USUAL or d == self.config.axes.time]
        if time is None and bare and units:
            counted = calendars.decode(np.arange(data.size_of(bare[0])), units, calendar)
            return Dates((bare[0],), timing_of(np.rint(counted).astype(np.int64)), calendar)
        found = None if named else written_dates.date_in_attributes(attrs, calendar)
        start, attribute = found or (named[0] if named else None, "")
        steps = time.long_dims if time else bare
        # The attributes of a file with several steps do not date a field that has none.
        others = (v for v in self.file.values() if v.name.lower() == "time" and v.long_dims)
        if start is not None and not steps and (named or not any(others)):
            is_vague = attribute in written_dates.VAGUE_ATTRIBUTES
            if is_vague and not written_dates.is_in_name(start, file_name, calendar):
                self.doubts.append(
                    f"Only the attribute '{attribute}' dates the values, and it may say when the "
                    "file was made. If the name has their date, put {date} in the pattern."
                )
            dates = Dates((), timing_of(np.array(start)), calendar)
            self.as_forecast(dates, None)
            return dates
        if time and named and (unit := leads.stated_unit(time)):
            starts = np.full(time.values.shape, start)
            times = leads.valid_times(starts, time, time.values, unit, calendar)
            return Dates(time.long_dims, timing_of(times), calendar)
        if time:
            raise FirnlineError(
                f"The time axis '{time.name}' has the units '{time.text('units')}', which give no "
                "dates. Say what its numbers mean, as in `time_units: months since 1989-01-01`"
                + ("." if steps else ", or put {date} in the pattern if the name has the date.")
            )
        if bare:
            raise FirnlineError(
                f"The steps of {data.name} along '{bare[0]}' have no dates. Say how they count "
                "from the first, as in `time_units: days since 1989-01-01`."
            )
        raise FirnlineError(
            f"{data.name} has no time axis among its dimensions ({', '.join(data.dims)}). Put "
            "{date} in the pattern if the file's name has the date, name the variable that holds "
            "its times as in `axes: {time: NAME}`, or move it to `static:`."
        )

    def _bounded(self, time: Variable, stamps: np.ndarray, units: str, calendar: str) -> np.ndarray:
        """The timing of steps that are dated by the middle of their bounds, if they have any."""
        stated = time.text("bounds").rpartition("/")[2]
        names = [stated] if stated else [time.name + ending for ending in _BOUNDS]
        bounds = next((self.file[name] for name in names if name in self.file), None)
        edge = [d for d in bounds.long_dims if d not in time.long_dims] if bounds else []
        if bounds and bounds.numeric and units and len(edge) == 1:
            edges = np.moveaxis(bounds.values, bounds.long_dims.index(edge[0]), 0)
            is_filled = np.isfinite(edges).all() and (edges.any() or not time.values.any())
            if edges.shape[1:] == stamps.shape and is_filled:
                text = bounds.text("units")
                own = text if calendars.gives_dates(text, calendar) else units
                far = np.abs(edges.mean(0) - time.values) > 1.5 * np.ptp(edges, axis=0) + 1
                if own == units and far.any() and not leads.is_start(time):
                    if self.config.stamps:
                        return self._unbounded(stamps, stated, calendar)
                    self.doubts.append(
                        f"The stamps of '{time.name}' lie far outside their bounds, which would "
                        "date the steps. If the stamps are right, set `stamps: start`, or "
                        "`stamps: end` if each marks the end of its step."
                    )
                three = np.stack([edges.mean(0), edges.min(0), edges.max(0)])
                middle, lower, upper = seconds_of(time, three, own, calendar)
                return timing_of(np.asarray(middle), stamp=stamps, lower=lower, upper=upper)
        return self._unbounded(stamps, stated, calendar)

    def _unbounded(self, stamps: np.ndarray, lost_bounds: str, calendar: str) -> np.ndarray:
        if self.config.stamps == "end" and not (stamps % calendars.DAY).any():
            # Noon before lies in the step, be that a day, a month or a year.
            return timing_of(np.asarray(stamps - calendars.DAY // 2), stamp=stamps)
        method = time_method(self.data)
        if not self.config.stamps and may_be_ends(stamps, method, bool(lost_bounds), calendar):
            lost = f"The time bounds '{lost_bounds}' are absent or empty" if lost_bounds else ""
            self.doubts.append(
                f"{lost or 'There are no time bounds'}, and the stamps may mark the end of each "
                "step, as CESM stamps January as 1 February. Say which with `stamps: end` or "
                "`stamps: start`."
            )
        return timing_of(stamps)

    def _check_calendar(self, time: Variable, stamps: np.ndarray, units: str) -> None:
        """CF takes the standard calendar where none is named, but the stamps may show another."""
        if self.config.calendar or time.text("calendar") or time.text("calendar_type"):
            return
        if other := fitting_calendar(time, stamps, units):
            self.doubts.append(
                "No calendar is named, and the steps drift through the months of the standard one. "
                f"Set `calendar: {other}`, which they fit, or else `calendar: standard`."
            )

    def _note_beginning(self, dates: Dates, units: str, attrs: Mapping[Any, Any]) -> None:
        if " since " in units and calendars.gives_dates(units, dates.calendar):
            dates.timing["epoch"] = round(calendars.decode(np.zeros(1), units, dates.calendar)[0])
        run = str(attrs.get("SIMULATION_START_DATE", ""))  # WRF
        if re.fullmatch(r"(?!0000)\d{4}-\d\d-\d\d_[\d:]{8}", run):
            dates.timing["start"] = written_dates.read_date(run, dates.calendar)[0]

    def _calendar(self, time: Variable | None, attrs: Mapping[Any, Any]) -> str:
        stated = time and (time.text("calendar") or time.text("calendar_type"))
        if time and not (stated or time.numeric):  # MPAS
            stated = str(attrs.get("config_calendar_type", "")).strip().removeprefix("gregorian_")
        given = self.config.calendar
        calendar = CALENDARS.get((stated or "").lower()) or given or ("" if stated else "standard")
        if not calendar:
            raise FirnlineError(
                f"The time axis has the calendar '{stated}', which is none of CF's. Name the right "
                "one, as in `calendar: noleap`."
            )
        if given and calendar != given and {calendar, given} != calendars.GREGORIAN:
            raise FirnlineError(
                f"The config says `calendar: {given}` and the file says {stated}. The setting is "
                "for files that name no calendar: remove it, or mend the file."
            )
        return calendar


def _are_years(time: Variable, file_name: str) -> bool:
    """Whether anything but their size shows that numbers without units are years."""
    steps, ends = np.diff(np.ravel(time.values)), (time.values.min(), time.values.max())
    are_months = steps.size and np.allclose(steps, 1 / 12, atol=0.01)
    are_in_name = {str(int(end)) for end in ends} <= set(re.findall(r"\d+", file_name))
    return bool(are_months or are_in_name or _YEARS.fullmatch(time.text("long_name").lower()))


def _holds_dates(v: Variable) -> bool:
    return v.numeric and calendars.is_time_unit(v.text("units"))


def _is_text_date(v: Variable) -> bool:
    return 0 not in v.shape and bool(re.match(r"\d{4}", v.labels()[0]))
