"""Calendars, stamps, gaps and overlaps."""

import cftime
import numpy as np
import pytest

from firnline.core.errors import FirnlineError
from firnline.data.ingest.settings import CALENDARS
from firnline.data.ingest.timeline import build_timeline
from firnline.data.store.calendars import DAY, MONTH, date_text, decode
from tests.data.ingest.archives import at_times, dates, field, save
from tests.data.ingest.jobs import advice, ingest, refused

MONTH_ENDS = np.cumsum([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 2)


def first_cell(result):
    return result.open().fields.values[0, :, 0, 0, 0].tolist()


@pytest.mark.parametrize("calendar", sorted(set(CALENDARS.values())))
@pytest.mark.parametrize("year", [1, 2300])
def test_every_calendar_in_any_year(calendar, year, tmp_path):
    units = f"days since {year:04}-02-27"
    save(at_times(range(5), units, calendar), tmp_path / "a.nc")
    expected = cftime.num2date(range(5), units, calendar)
    assert list(ingest(tmp_path).open().time.values) == list(expected)


@pytest.mark.parametrize(
    ("value", "units", "date"),
    [
        (1, "hours since 2000-1-1 6", "2000-01-01T07:00:00"),
        (0, "Hours since 2000-01-01 00:00:00 -6:00", "2000-01-01T06:00:00"),
        (90, "s since 2000-01-01T00:00:00Z", "2000-01-01T00:01:30"),
        (0, "days since 2000-01-01 12:00:00.0 UTC", "2000-01-01T12:00:00"),
        (17067072, "hours since 1-1-1 00:00:0.0", "1948-01-01"),
        (13, "months since 1960-01-15", "1961-02-15"),
        (1.5, "months since 1961-01", "1961-02-15"),
        (3, "years since 1850", "1853-01-01"),
        (19900630.75, "day as %Y%m%d.%f", "1990-06-30T18:00:00"),
    ],
)
def test_units_of_time(value, units, date):
    assert date_text(round(decode(np.array([value]), units, "standard")[0]), "standard") == date


def test_calendar_from_the_config_only_where_the_file_is_silent(tmp_path):
    source = at_times([58, 59, 60])
    del source.time.attrs["calendar"]
    save(source, tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open())[1] == "2000-02-29"
    assert dates(ingest(tmp_path, calendar="360_day").open())[1] == "2000-02-30"
    save(field(), tmp_path / "b.nc")
    with pytest.raises(FirnlineError, match=r"b\.nc: .*calendar: 360_day.*says noleap"):
        ingest(tmp_path, calendar="360_day")


def test_time_that_gives_no_dates(tmp_path):
    save(at_times([0, 1, 2], "mon"), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match=r"a\.nc: The time axis.*'mon'.*time_units"):
        ingest(tmp_path)
    store = ingest(tmp_path, time_units="months since 1989-01-01").open()
    assert dates(store) == ["1989-01-01", "1989-02-01", "1989-03-01"]
    save(at_times([0, np.nan]), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match="some steps have no time"):
        ingest(tmp_path)


def test_bounds_date_a_month_stamped_at_its_end(tmp_path):
    source = at_times(MONTH_ENDS[:3])
    source.time.attrs["bounds"] = "edges"
    save(source, tmp_path / "a.nc")
    setting = advice(refused(tmp_path, "unclear-dates"))
    assert [time.month for time in ingest(tmp_path, **setting).open().time.values] == [1, 2, 3]
    assert dates(ingest(tmp_path, stamps="start").open())[0] == "2000-02-01"
    source["edges"] = ("time", "two"), [[0, 31], [31, 59], [59, 90]]
    save(source, tmp_path / "a.nc")
    store = ingest(tmp_path, period=["2000-01", "2000-02"]).open()
    assert dates(store) == ["2000-01-16T12:00:00", "2000-02-15"]


def test_forecasts_are_dated_by_their_valid_time(tmp_path):
    starts = at_times([0, 2])
    starts.time.attrs["standard_name"] = "forecast_reference_time"
    source = starts.expand_dims(step=[1, 2], axis=1).copy(deep=True)
    source.tas[:, 1] += 50
    clock = {**starts.time.attrs, "standard_name": "time"}
    source.coords["valid_time"] = ("time", "step"), [[1, 2], [3, 4]], clock
    save(source, tmp_path / "a.nc")
    result = ingest(tmp_path)
    assert dates(result.open())[0] == "2000-01-02"
    assert first_cell(result) == [0, 50, 100, 150]


def test_other_variables_that_hold_dates_are_not_the_time(tmp_path):
    source, clock = field(3), field().time.attrs
    source["observed"] = source.tas.assign_attrs(clock)
    source["average_T1"] = "time", [7, 8, 9], clock
    source.coords["reftime"] = (), 99, clock
    save(source, tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open()) == ["2000-01-01", "2000-01-02", "2000-01-03"]


def test_gaps_and_uneven_members_are_kept_and_reported(tmp_path):
    save(field(8).isel(time=[0, 1, 2, 5, 6, 7]), tmp_path / "r1.nc")
    save(field(3, start=5), tmp_path / "r2.nc")
    result = ingest(tmp_path, files="{member}.nc")
    store = result.open()
    assert store.present.values.tolist() == [[1, 1, 1, 0, 0, 1, 1, 1], [0, 0, 0, 0, 0, 1, 1, 1]]
    assert np.isnan(store.fields.values[~store.present.values]).all()
    assert (
        "r1: 2 step(s) are missing in 1 gap(s), first 2000-01-04 to 2000-01-05" in result.warnings
    )
    assert "r2: Covers only 2000-01-06 to 2000-01-08" in result.warnings
    assert result.outcome.details["summary"]["coverage"] == 9 / 16


def test_missing_month_is_filled_in(tmp_path):
    save(at_times(np.delete(MONTH_ENDS - 1, [1, 13])), tmp_path / "a.nc")
    store = ingest(tmp_path).open()
    assert dates(store)[:3] == ["2000-01-31", "2000-02-28", "2000-03-31"]
    assert np.flatnonzero(~store.present.values).tolist() == [1, 13]


def test_step_that_lacks_a_channel_is_absent(tmp_path):
    save(field(4), tmp_path / "a.nc")
    save(field(3, name="pr"), tmp_path / "b.nc")
    result = ingest(tmp_path, variables=["tas", "pr"])
    assert result.open().present.values.tolist() == [[1, 1, 1, 0]]
    assert "lack some of the channels" in result.warnings


def test_stamps_seconds_off_are_one_step(tmp_path):
    save(field(4), tmp_path / "a.nc")
    late = field(4, start=2)
    save(
        late.assign_coords(time=late.time.copy(data=late.time + np.r_[2, -3, 1, -40] / DAY)),
        tmp_path / "b.nc",
    )
    result = ingest(tmp_path, period=["2000-01-01", "2000-01-06"])
    assert dates(result.open()) == [f"2000-01-0{day}" for day in range(1, 7)]
    assert "up to 40 s off" in result.warnings


def test_overlaps(tmp_path):
    save(field(3), tmp_path / "part2.nc")
    save(field(3, start=2), tmp_path / "part10.nc")
    equal = ingest(tmp_path)
    assert first_cell(equal) == [0, 100, 200, 300, 400]
    assert "part2.nc, part10.nc: 1 frame(s) occur more than once" in equal.warnings
    changed = field(3, start=2)
    changed.tas[0, 0, 0] += 0.01
    save(changed, tmp_path / "part10.nc")
    with pytest.raises(FirnlineError, match=r"part2.nc and part10.nc hold two versions of tas"):
        ingest(tmp_path)
    assert first_cell(ingest(tmp_path, overlap="first"))[2] == 200
    assert first_cell(ingest(tmp_path, overlap="last"))[2] == pytest.approx(200.01)


def test_time_that_jumps_back_within_a_file(tmp_path):
    save(at_times([0, 1, 2, 1, 2, 3]), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match=r"a.nc holds two versions"):
        ingest(tmp_path)
    assert first_cell(ingest(tmp_path, overlap="last")) == [0, 300, 400, 500]


def test_files_outside_the_period_cannot_conflict(tmp_path):
    save(field(), tmp_path / "a.nc")
    save(field(start=400, rows=7), tmp_path / "b.nc")
    assert first_cell(ingest(tmp_path, period=["2000-01-03", "2000-02-31"])) == [200, 300, 400, 500]
    with pytest.raises(FirnlineError, match="No file has a step of tas within `period"):
        ingest(tmp_path, period=[1990, 1999])


HOUR = 3600
TIMELINES = {
    "one stray step": ([[*range(0, 600, 6), 7]], HOUR, 6 * HOUR, 101, [2, 3]),
    "mostly gaps": ([[0, 1, 4, 7, 10]], HOUR, HOUR, 11, []),
    "every 28 days": ([range(0, 280, 28)], DAY, 28 * DAY, 10, []),
    "every 30 days": ([range(0, 3000, 30)], DAY, 30 * DAY, 100, []),
    "eight-day composites": ([[*range(0, 365, 8), 365, 373]], DAY, 8 * DAY, 48, []),
    "weeks, once a day late": ([[*range(0, 100, 7), *range(106, 200, 7)]], DAY, 7 * DAY, 29, [15]),
    "seasons": ([MONTH_ENDS[::3]], DAY, 3 * MONTH, 8, []),
    "years far apart": ([[0, 365, 730, 365 * 2000]], DAY, 12 * MONTH, 2001, []),
    "month's start and middle": ([MONTH_ENDS, MONTH_ENDS + 14], DAY, MONTH, 24, []),
    "midnight and noon": ([range(0, 96, 24), range(12, 96, 24)], HOUR, DAY, 4, []),
    "seconds": ([[0, 1, 2, 3, 4, 5, 6, 4000]], 1, 1, 4001, []),
    "minutes among long gaps": ([[0, 5, 1440, 2880, 4320]], 60, 300, 865, []),
    "five past the hour": ([range(5, 9000, 1440)], 60, DAY, 7, []),
}


@pytest.mark.parametrize("case", TIMELINES)
def test_step_and_breaks(case):
    series, unit, step, count, breaks = TIMELINES[case]
    stamps = [np.sort(np.array(one)) * unit for one in series]
    timeline = build_timeline(stamps, "noleap")
    assert (timeline.step_seconds, len(timeline.times), timeline.breaks) == (step, count, breaks)
    np.testing.assert_array_equal(timeline.times[timeline.place(stamps[0])], stamps[0])


@pytest.mark.parametrize(("days", "first"), [([15.5, 45, 74.5], 16), ([0.5, 1.5, 2.5], 1)])
def test_stamps_inside_their_steps_need_no_bounds(days, first, tmp_path):
    source = at_times(days)
    source.time.attrs["bounds"], source.tas.attrs["cell_methods"] = "edges", "time: mean"
    save(source, tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open())[0] == f"2000-01-{first:02}T12:00:00"


@pytest.mark.parametrize(
    ("days", "calendar"),
    [(np.arange(24) * 30 + 15, "360_day"), (np.arange(365) + 3650, "noleap")],
)
def test_steps_that_show_a_calendar_which_the_file_does_not_name(days, calendar, tmp_path):
    source = at_times(days)
    del source.time.attrs["calendar"]
    save(source, tmp_path / "a.nc")
    assert advice(refused(tmp_path, "unclear-dates")) == {"calendar": calendar}
    assert ingest(tmp_path, calendar="standard").open().time.dt.calendar == "standard"


@pytest.mark.parametrize("files", [1, 3])
def test_a_first_step_of_zero_width_is_left_out(files, tmp_path):
    source = field(3)
    source.tas.attrs["cell_methods"] = "time: mean"
    source["time_bnds"] = ("time", "two"), [[0, 0], [0, 1], [1, 2]]
    for number, steps in enumerate(np.array_split(np.arange(3), files)):
        save(source.isel(time=steps), tmp_path / f"{number}.nc")
    result = ingest(tmp_path)
    assert dates(result.open()) == ["2000-01-01T12:00:00", "2000-01-02T12:00:00"]
    assert first_cell(result) == [100, 200] and not result.warnings


@pytest.mark.parametrize("method", ["time: point", "time: mean"])
def test_daily_files_that_go_on_hourly(method, tmp_path):
    for name, days in {"daily": np.arange(10), "hourly": 10 + np.arange(48) / 24}.items():
        source = at_times(days)
        source.tas.attrs["cell_methods"] = method
        save(source, tmp_path / f"{name}.nc")
    if "point" in method:
        assert ingest(tmp_path).open().present.sum() == 58
    else:
        assert refused(tmp_path, "unlike-steps").startswith("daily.nc: tas has longer steps")
