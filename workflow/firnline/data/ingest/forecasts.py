"""Dating the steps of a forecast in NetCDF or Zarr by their start and lead."""

from typing import Any

import numpy as np

from firnline.data.ingest import leads
from firnline.data.ingest.coordinates import Coordinates
from firnline.data.ingest.time_numbers import seconds_of
from firnline.data.ingest.timing import NONE, Dates, timing_of, whole_months
from firnline.data.ingest.variables import Variable
from firnline.data.store import calendars


class ForecastCoordinates(Coordinates):
    def is_duration(self, v: Variable) -> bool:
        along = v.name in self.data.dims and not self.config.time_units
        return v.numeric and along and (leads.stated_unit(v) or 0) >= 60  # Not a wave's period.

    def is_dated_start(self, v: Variable) -> bool:
        return v.numeric and leads.is_start(v) and calendars.is_time_unit(v.text("units"))

    def _lead(self, time: Variable | None) -> Variable | None:
        def rank(v: Variable) -> Any:
            if v is time or v.name in taken or len(v.long_dims) > 2:
                return None
            meant = v.text("standard_name") == "forecast_period"
            said = leads.is_lead(v) and (meant or self.attached(v) or leads.stated_unit(v))
            return (said or self.is_duration(v)) and (len(v.long_dims), meant, bool(said))

        axes = self.config.axes
        taken = (axes.member, axes.level, axes.lat, axes.lon)
        lead = self.best("lead", rank)
        if not lead or not time or lead.name == axes.lead or leads.is_start(time):
            return lead
        # Such as the months of a drought index, a return period or a model's time step.
        meant = lead.text("standard_name") == "forecast_period"
        if meant or (leads.is_lead(lead) and self.attached(lead)):
            return lead
        if set(lead.long_dims) - set(time.long_dims):
            if not leads.is_lead(lead):
                self.doubts.append(
                    f"'{lead.name}' would be taken for a forecast's leads, and added to "
                    f"'{time.name}'. If it is none, set `axes: {{level: {lead.name}}}` and choose "
                    f"`levels`. If it is, set `axes: {{lead: {lead.name}}}`."
                )
        elif lead.values.any() and not any(map(self.is_dated_start, self.fitting)):
            unit = leads.lead_unit(lead, self.config)
            if _is_added(lead, time, time.long_dims, has_start=False, unit=unit):
                if not leads.is_other_duration(lead):
                    self.doubts.append(
                        f"'{lead.name}' is not added to '{time.name}'. If it is a forecast's lead "
                        f"that counts from there, set `axes: {{lead: {lead.name}}}`."
                    )
                return None
        return lead

    def as_forecast(self, dates: Dates, time: Variable | None) -> None:
        """Add the lead to a time that is a start, and note both in the timing."""
        lead, calendar, before = self._lead(time), dates.calendar, dates.timing
        others = [v for v in self.fitting if v is not time and self.is_dated_start(v)]
        start = next((v for v in others if set(v.long_dims) <= set(dates.dims)), None)
        unit = leads.lead_unit(lead, self.config) if lead else None
        if lead and _is_added(lead, time, dates.dims, has_start=bool(start), unit=unit):
            dims = (*dates.dims, *(dim for dim in lead.long_dims if dim not in dates.dims))
            starts = self._spread(before["stamp"], dates.dims, dims)
            values = self._spread(lead.values, lead.long_dims, dims)
            times = leads.valid_times(starts, lead, values, unit, calendar)
            dates.dims = dims
            dates.timing = timing_of(times, start=starts, lead=np.rint(values * (unit or 0)))
            edges = self.file.get(lead.text("bounds"))
            if edges and edges.long_dims[:-1] == lead.long_dims and edges.long_dims:
                lower, upper = (
                    leads.valid_times(
                        starts, lead, self._spread(edge, lead.long_dims, dims), unit, calendar
                    )
                    for edge in (edges.values.min(-1), edges.values.max(-1))
                )
                dates.timing["lower"], dates.timing["upper"] = lower, upper
                if (upper - lower).min() >= 28 * calendars.DAY:  # A month keeps its month.
                    dates.timing["time"] = (lower + upper) // 2
        elif lead and unit and set(lead.long_dims) <= set(dates.dims):
            seconds = self._spread(lead.values, lead.long_dims, dates.dims) * unit
            if not np.isfinite(seconds).all():
                return
            dates.timing["lead"] = np.rint(seconds)
            if unit < calendars.MONTH:
                dates.timing["start"] = dates.timing["stamp"] - dates.timing["lead"]
        elif start and calendars.gives_dates(start.text("units"), calendar):
            if not np.isfinite(start.values).all():
                return
            begun = seconds_of(start, start.values, start.text("units"), calendar)
            dates.timing["start"] = self._spread(begun, start.long_dims, dates.dims)
            dates.timing["lead"] = dates.timing["stamp"] - dates.timing["start"]
        else:
            is_start = time and time.text("standard_name") == "forecast_reference_time"
            is_at_start = self.data.text("GRIB_dataType") == "an" or (
                lead and not lead.values.any()
            )
            if is_start and not is_at_start:
                self.doubts.append(
                    "Forecasts would be dated by their start, since no lead or valid time was "
                    "found. Name the variable that has it, as in `axes: {lead: NAME}`."
                )
            return
        dates.lead_name = lead.name if lead else "time"
        timing = dates.timing
        plain = (unit or 0) < calendars.MONTH and (timing["lower"] == NONE).all()
        if plain and (
            months := leads.months_meant(self.data, timing["time"], timing["lead"], calendar)
        ):
            timing["time"] = np.where(months[1], months[0], NONE)
            timing["lead"] = whole_months(timing["lead"])

    def _spread(self, values: Any, own: tuple[str, ...], dims: tuple[str, ...]) -> np.ndarray:
        """Values over `own`, repeated over all of `dims`."""
        ordered = np.transpose(values, [own.index(dim) for dim in dims if dim in own])
        sizes = [self.data.size_of(dim) for dim in dims]
        shape = [size if dim in own else 1 for dim, size in zip(dims, sizes, strict=True)]
        return np.broadcast_to(ordered.reshape(shape), sizes)


def _is_added(
    lead: Variable,
    time: Variable | None,
    dims: tuple[str, ...],
    has_start: bool,
    unit: float | None,
) -> bool:
    """Whether `time` is the start from which `lead` counts, and not the valid time."""
    if set(lead.long_dims) - set(dims):
        return True
    if unit is None and not (lead.text("standard_name") and lead.values.any()):
        return False  # Such as a model's count of its own steps.
    if time is None or leads.is_start(time):
        return True
    if has_start or lead.long_dims or time.name == "valid_time":
        return False
    valid = time.text("standard_name") == "time" or "valid" in time.text("long_name").lower()
    return not valid or lead.name == "prediction_timedelta"  # WeatherBench's `time` is the start.
