"""Bounds, forecasts, dates that are written out, and steps that follow the calendar."""

import numpy as np
import pandas as pd
import pytest

from firnline.core.errors import FirnlineError
from firnline.data.ingest.timeline import build_timeline
from firnline.data.ingest.written_dates import read_date
from firnline.data.store.calendars import date_text
from tests.data.ingest.archives import at_times, dates, field, save
from tests.data.ingest.jobs import advice, ingest, refused

START = {"standard_name": "forecast_reference_time"}


def first_cell(result):
    return result.open().fields.values[0, :, 0, 0, 0].tolist()


def fixed(campaign, cause, **settings):
    """What the refusal's own advice gives."""
    with pytest.raises(FirnlineError, match=cause) as refusal:
        ingest(campaign, **settings)
    return ingest(campaign, **settings, **advice(refusal.value))


def bounded(stamps, lower, upper, methods=None):
    source = at_times(stamps)
    source["time_bnds"] = ("time", "two"), np.c_[lower, upper]
    source.tas.attrs |= {"cell_methods": methods} if methods else {}
    return source


@pytest.mark.parametrize(
    ("methods", "date"),
    [
        ("time: point", "2000-01-02"),
        ("area: mean where land time: point (interval: 1 hr)", "2000-01-02"),
        ("area: point time: mean", "2000-01-01T12:00:00"),
        ("lat: lon: time: maximum within days time: mean over days", "2000-01-01T12:00:00"),
    ],
)
def test_cell_methods_tell_a_snapshot_from_a_mean(methods, date, tmp_path):
    save(bounded([1, 2], [0, 1], [1, 2], methods), tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open())[0] == date


def test_snapshot_and_mean_in_one_file(tmp_path):
    source = bounded([1, 2, 3], [0, 1, 2], [1, 2, 3], "time: mean")
    save(source.assign(ps=source.tas.assign_attrs(cell_methods="time: point")), tmp_path / "a.nc")
    store = ingest(tmp_path, variables=["tas", "ps"]).open()
    np.testing.assert_array_equal(store.fields[0, 1, :, 0, 0], [100, 0])


@pytest.mark.parametrize("files", [1, 3])
@pytest.mark.parametrize("methods", ["time: mean", "time: mean within years time: mean over years"])
def test_climatology_keeps_its_months(files, methods, tmp_path):
    lower, upper = np.array([0, 31, 59]), np.array([31, 59, 90]) + 29 * 365
    source = bounded(lower + 14, lower, upper, methods)
    for n, part in enumerate(np.split(np.arange(3), files)):
        save(source.isel(time=part), tmp_path / f"{n}.nc")
    assert dates(ingest(tmp_path, period=2000).open()) == [f"2000-0{m}-15" for m in (1, 2, 3)]


def forecasts(starts, leads, name="step", **attrs):
    source = at_times(starts).expand_dims({name: leads}, axis=1).copy(deep=True)
    source.tas[:] += np.arange(len(leads))[:, None, None]
    source[name].attrs = attrs
    return source


@pytest.mark.parametrize("kind", ["NETCDF4", "zarr3"])
@pytest.mark.parametrize(
    ("name", "leads", "attrs"),
    [
        ("prediction_timedelta", np.array([12, 24]) * 3600 * 10**9, {"units": "nanoseconds"}),
        ("L", [0.5, 1], {"units": "days", "standard_name": "forecast_period"}),
        ("forecast_hour", [12, 24], {}),
        ("ahead", [720, 1440], {"units": "minutes"}),
    ],
)
def test_start_plus_lead(name, leads, attrs, kind, tmp_path):
    save(forecasts([0, 1], leads, name, **attrs).transpose(name, ...), tmp_path / "a.nc", kind)
    result = ingest(tmp_path, axes={"lead": name} if name == "ahead" else {})
    assert dates(result.open())[::3] == ["2000-01-01T12:00:00", "2000-01-03"]
    assert first_cell(result) == [0, 1, 100, 101]


def test_valid_time_is_not_moved_by_a_lead(tmp_path):
    source = field(2).assign_coords(forecast_period=((), 48, {"units": "hours"}))
    source.time.attrs["standard_name"] = "time"
    save(source, tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open())[0] == "2000-01-01"
    source.time.attrs |= START
    save(source, tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open())[0] == "2000-01-03"


def test_leads_of_a_series_overlap_and_are_chosen(tmp_path):
    source = forecasts([0, 2, 4], [1, 2, 3, 4], "lead", units="days")
    save(source.isel(lat=0, lon=0, drop=True), tmp_path / "a.nc")
    assert first_cell(fixed(tmp_path, "4 leads .'lead', 24h to 96h")) == [0, 1, 100, 101, 200, 201]
    late = ingest(tmp_path, leads="4 days")
    assert (dates(late.open())[0], first_cell(late)) == ("2000-01-05", [3, 103, 203])
    with pytest.raises(FirnlineError, match="within `leads"):
        ingest(tmp_path, leads="9d")


def test_leads_without_units_or_values(tmp_path):
    save(forecasts([0], [6, 12], "lead"), tmp_path / "a.nc")
    assert dates(fixed(tmp_path, "no units of time").open())[0] == "2000-01-01T06:00:00"
    save(forecasts([0], [6, 12], "lead").drop_vars("lead"), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match=r"axes: {member: lead}"):
        ingest(tmp_path)
    assert ingest(tmp_path, axes={"member": "lead"}).open().sizes["member"] == 2


@pytest.mark.parametrize(
    ("name", "leads", "attrs"),
    [("forecastMonth", [1, 2], {"units": "1"}), ("L", [0.5, 1.5], {"units": "months"})],
)
def test_leads_in_months(name, leads, attrs, tmp_path):
    save(forecasts([0, 31], leads, name, **attrs), tmp_path / "a.nc")
    result = fixed(tmp_path, "Forecasts overlap", axes={"lead": name} if name == "L" else {})
    assert [date[:7] for date in dates(result.open())] == ["2000-01", "2000-02"]
    assert first_cell(result) == [0, 100]


def test_monthly_means_that_cfgrib_padded(tmp_path):
    source = forecasts([0, 31], [672, 744, 1416], units="hours")
    source.tas[0, 0] = source.tas[1, 1] = np.nan
    source.tas.attrs["GRIB_dataType"] = "fcmean"
    save(source, tmp_path / "a.nc")
    second = ingest(tmp_path, leads="2 months")
    assert (dates(second.open()), first_cell(second)) == (["2000-02-01", "2000-03-01"], [2, 102])
    assert first_cell(fixed(tmp_path, "Forecasts overlap")) == [1, 100]


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("2010-01-30_06:00:00", "2010-01-30T06:00:00"),
        ("20100130T060000Z", "2010-01-30T06:00:00"),
        ("2010-1-30 6:00:00.000+01:00", "2010-01-30T05:00:00"),
        ("2010013006", "2010-01-30T06:00:00"),
        ("2010045", "2010-02-14"),
        ("201002", "2010-02-01"),
        ("2010.01.30", "2010-01-30"),
    ],
)
def test_written_date(text, date):
    assert date_text(read_date(text, "standard")[0], "standard") == date


@pytest.mark.parametrize("text", ["2010-02-30", "201013", "2010366", "30-01-2010", "2010-01-30 25"])
def test_text_that_is_no_date(text):
    with pytest.raises(ValueError, match="date"):
        read_date(text, "standard")


@pytest.mark.parametrize(("name", "kind"), [("Times", "S"), ("xtime", "S64"), ("time", "O")])
def test_time_as_text(name, kind, tmp_path):
    texts = np.array(["2017-03-01_00:00:00", "2017-03-01_03:00:00"], kind)
    save(field(2).drop_vars("time").assign({name: ("time", texts)}), tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open()) == ["2017-03-01", "2017-03-01T03:00:00"]


@pytest.mark.parametrize(
    "attrs",
    [
        {
            "time_coverage_start": "2002-05-19T21:40:01.000Z",
            "time_coverage_end": "2002-05-21T02:55:00Z",
        },
        {"RangeBeginningDate": "2002-05-20", "RangeBeginningTime": "00:00:00.000000"},
        {"FileHeader": "DOI=none;\nStartGranuleDateTime=2002-05-20T00:00:00.000Z;\n"},
    ],
)
def test_date_in_attributes(attrs, tmp_path):
    save(field(1).isel(time=0, drop=True).assign_attrs(attrs), tmp_path / "a.nc")
    result = ingest(tmp_path)
    assert dates(result.open()) == ["2002-05-20"] and not result.warnings


def test_an_attribute_that_may_be_the_day_of_writing_counts_only_if_the_name_agrees(tmp_path):
    save(field(1).isel(time=0, drop=True).assign_attrs(Date="2024-01-01"), tmp_path / "a1990.nc")
    assert "put {date} in the pattern" in refused(tmp_path, "unclear-dates")
    save(field(1).isel(time=0, drop=True).assign_attrs(Date="2024-01-01"), tmp_path / "b/20240101")
    assert dates(ingest(tmp_path, files="b/*").open()) == ["2024-01-01"]
    result = ingest(tmp_path, files="a{date}.nc")
    assert dates(result.open()) == ["1990-01-01"] and not result.warnings


@pytest.mark.parametrize(
    ("pattern", "name"),
    [("{date}/*{date}*.nc", "%Y/v2_%Y-%m-%d_c20240101.nc"), ("*/A{date}.*.nc", "a/A%Y%j.061.nc")],
)
def test_date_in_the_name(pattern, name, tmp_path):
    for n, day in enumerate(pd.date_range("2009-12-31", periods=2)):
        save(field(2).isel(time=n, drop=True), tmp_path / day.strftime(name))
    with pytest.raises(FirnlineError, match=r"Put {date} in the pattern"):
        ingest(tmp_path, files="*/*.nc")
    result = ingest(tmp_path, files=pattern)
    assert (dates(result.open()), first_cell(result)) == (["2009-12-31", "2010-01-01"], [0, 100])


@pytest.mark.parametrize(
    ("names", "last"),
    [
        ("011 012 013 021 022 023 031 032", "2010-03-11"),
        ("011 012 021 022 031 032", "2010-03-16"),
        ("011 012 013 014", "2010-01-14"),
        ("001 011 021 031", "2010-01-31"),
        ("011 012 013 021", None),
    ],
)
def test_days_of_the_year_and_parts_of_months(names, last, tmp_path):
    for name in names.split():
        save(field(1).isel(time=0, drop=True), tmp_path / f"2010{name}.nc")
    if last:
        assert dates(ingest(tmp_path, files="{date}.nc").open())[-1] == last
    else:
        assert "its dekad" in refused(tmp_path, "unclear-dates", files="{date}.nc")


def test_name_dates_hours_and_overrules_a_dummy_stamp(tmp_path):
    save(at_times([0, 12], "hours"), tmp_path / "20100130.nc")
    save(at_times([0]), tmp_path / "20100131.nc")
    assert "write * in place of {date}" in refused(tmp_path, "unclear-dates", files="{date}.nc")
    save(at_times([0]), tmp_path / "20100201.nc")
    result = ingest(tmp_path, files="{date}.nc")
    assert dates(result.open())[:3] == ["2010-01-30", "2010-01-30T12:00:00", "2010-01-31"]
    assert "stamp is a dummy" in result.warnings


@pytest.mark.parametrize(
    ("name", "values", "units", "months"),
    [
        ("year", [1955, 1956], "", ["1955-01", "1956-01"]),
        ("time", [1850.042, 1850.125], "year A.D.", ["1850-01", "1850-02"]),
        ("time", [1850.042, 1850.125], "", ["1850-01", "1850-02"]),
        ("time", [198912, 199001], "YYYYMM", ["1989-12", "1990-01"]),
        ("time", [1955, 1956], "years since 0000-01-01", ["1955-01", "1956-01"]),
    ],
)
def test_plain_years(name, values, units, months, tmp_path):
    save(at_times(values, units, "standard").rename(time=name), tmp_path / "a.nc")
    assert [date[:7] for date in dates(ingest(tmp_path).open())] == months


def test_steps_without_any_time(tmp_path):
    save(field(2).drop_vars("time"), tmp_path / "a.nc")
    assert dates(fixed(tmp_path, "have no dates").open()) == ["1989-01-01", "1989-01-02"]


DAYS = pd.date_range("2003-01-01", "2005-12-31")
_DEKAD_ENDS = DAYS.day.isin([10, 20]) | DAYS.is_month_end
PERIODS = {
    "dekads by their end": DAYS[_DEKAD_ENDS],
    "dekads by their middle": DAYS[DAYS.day.isin([1, 11, 21])]
    + (DAYS[_DEKAD_ENDS] - DAYS[DAYS.day.isin([1, 11, 21])] + pd.Timedelta("1D")) / 2,
    "half months": DAYS[DAYS.day.isin([1, 16])],
    "1st and 15th": DAYS[DAYS.day.isin([1, 15])],
    "six pentads a month": DAYS[DAYS.day.isin([1, 6, 11, 16, 21, 26])],
    "73 pentads a year": DAYS[(DAYS.day_of_year - (DAYS.is_leap_year & (DAYS.month > 2))) % 5 == 1],
    "52 weeks a year": DAYS[(DAYS.day_of_year % 7 == 1) & (DAYS.day_of_year < 360)],
    "16-day composites": DAYS[DAYS.day_of_year % 16 == 1],
}


@pytest.mark.parametrize("case", PERIODS)
def test_steps_that_follow_the_calendar_have_gaps_and_no_breaks(case):
    stamps = PERIODS[case].values.astype("M8[s]").astype(np.int64)
    timeline = build_timeline([np.delete(stamps, 7)], "standard")
    assert (timeline.breaks, timeline.warnings) == ([], [])
    np.testing.assert_array_equal(timeline.times, stamps)


@pytest.mark.parametrize(("name", "units"), [("scale", "months"), ("return_period", "years")])
def test_single_duration_is_no_lead_unless_the_config_says_so(name, units, tmp_path):
    source = at_times([0, 1]).expand_dims({name: [3]})
    source[name].attrs["units"] = units
    save(source, tmp_path / "a.nc")
    result = ingest(tmp_path)
    assert dates(result.open())[0] == "2000-01-01" and not result.warnings
    later = "2000-04-01" if units == "months" else "2003-01-01"
    assert dates(ingest(tmp_path, axes={"lead": name}).open())[0] == later


def test_single_duration_of_unknown_meaning_is_refused(tmp_path):
    save(
        at_times([0, 1]).expand_dims(tau=np.array([48], "m8[h]").astype("m8[ns]")),
        tmp_path / "a.nc",
    )
    store = ingest(tmp_path, **advice(refused(tmp_path, "unclear-dates"))).open()
    assert dates(store) == ["2000-01-03", "2000-01-04"]


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_numbers_that_only_look_like_years_are_refused(calendar, tmp_path):
    save(at_times([1955, 1956], "", calendar), tmp_path / "a.nc")
    store = ingest(tmp_path, **advice(refused(tmp_path, "unclear-dates"))).open()
    assert dates(store) == ["1955-01-01", "1956-01-01"]


def test_time_step_of_a_model_is_no_lead(tmp_path):
    save(at_times([0, 1]).assign(step=((), 900, {"units": "s"})), tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open()) == ["2000-01-01", "2000-01-02"]


def test_durations_taken_for_leads_are_refused(tmp_path):
    source = at_times([0, 1]).expand_dims(return_period=[2, 5])
    source.return_period.attrs["units"] = "years"
    save(source, tmp_path / "a.nc")
    stored = ingest(tmp_path, levels=5, **advice(refused(tmp_path, "unclear-dates"))).open()
    assert dates(stored) == ["2000-01-01", "2000-01-02"]


def test_digits_with_a_day_of_the_year(tmp_path):
    save(at_times([0, 1]).assign_coords(time=[2000366, 2001001]), tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open()) == ["2000-12-31", "2001-01-01"]


@pytest.mark.parametrize("name", ["lead_time", "step"])
def test_a_lead_that_nothing_ties_to_the_time(name, tmp_path):
    save(at_times([0, 1]).assign({name: ((), 2, {"units": "days"})}), tmp_path / "a.nc")
    store = ingest(tmp_path, **advice(refused(tmp_path, "unclear-dates"))).open()
    assert dates(store) == ["2000-01-03", "2000-01-04"]


def test_forecasts_that_have_lost_their_lead_are_refused_and_analyses_are_not(tmp_path):
    source = at_times([0, 1])
    source.time.attrs["standard_name"] = "forecast_reference_time"
    save(source, tmp_path / "a.nc")
    assert "dated by their start" in refused(tmp_path, "unclear-dates")
    source.tas.attrs["GRIB_dataType"] = "an"
    save(source, tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open()) == ["2000-01-01", "2000-01-02"]
