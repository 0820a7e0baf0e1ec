"""Files that a trusting reader takes for something else."""

import shutil

import numpy as np
import pytest

from firnline.core.errors import FirnlineError
from firnline.data.store.calendars import date_text, decode, gives_dates
from tests.data.ingest.archives import at_times, dates, field, grib_message, save
from tests.data.ingest.jobs import advice, ingest, refused


@pytest.mark.parametrize(
    ("origin", "date"),
    [
        *[(text, "2000-06-15") for text in ("2000/06/15", "2000/6/15", "2000.06.15", "20000615")],
        *[(f"2000-06-15{end}", "2000-06-15") for end in ("Z", " UTC", "-00-00-00", " 0:0:0 0:00")],
        ("2000-06-15_12:00:00", "2000-06-15T12:00:00"),
        ("2000-06-15T12:00:00.000000000", "2000-06-15T12:00:00"),
        ("2000-06-15T12:00:00+05:30", "2000-06-15T06:30:00"),
        ("2000-06-15 12:00:00.0 -0600", "2000-06-15T18:00:00"),
        ("2000-06-15 12:00 UTC+1", "2000-06-15T11:00:00"),
    ],
)
def test_spellings_of_an_origin(origin, date):
    seconds = decode(np.zeros(1), f"days since {origin}", "standard")
    assert date_text(seconds[0], "standard") == date


@pytest.mark.parametrize(
    "origin",
    [
        "15-06-2000",
        "2000-Jun-15",
        "2000-06-15 1200",
        "2000-06-15 6:00 PM",
        "2000-06-15-12",
        "200006",
    ],
)
def test_origin_that_is_only_partly_understood_gives_no_dates(origin):
    assert not gives_dates(f"days since {origin}", "standard")


def test_config_stands_in_for_an_unreadable_origin(tmp_path):
    save(at_times([0, 1], "days since 15-06-2000"), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match="time_units"):
        ingest(tmp_path)
    store = ingest(tmp_path, time_units="days since 2000-06-15").open()
    assert dates(store) == ["2000-06-15", "2000-06-16"]


def test_cds_monthly_means_dated_by_digits(tmp_path):
    stamps = ("date", [19891201, 19900101, 19900201], {"units": "1"})
    save(field(3).rename(time="date").assign_coords(date=stamps), tmp_path / "a.nc")
    assert dates(ingest(tmp_path).open()) == ["1989-12-01", "1990-01-01", "1990-02-01"]
    save(at_times([199001, 199002], "day as %Y%m%d.%f"), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match="not dates such as"):
        ingest(tmp_path)


@pytest.mark.parametrize(
    ("scale", "shift", "words"), [(0, 0, "absent or empty"), (1, 365, "far outside")]
)
def test_bounds_that_contradict_the_stamps(scale, shift, words, tmp_path):
    source = field()
    source.time.attrs["bounds"], source.tas.attrs["cell_methods"] = "edges", "time: mean"
    source["edges"] = ("time", "nv"), np.c_[source.time, source.time + 1] * scale + shift
    save(source, tmp_path / "a.nc")
    assert words in refused(tmp_path, "unclear-dates")
    assert dates(ingest(tmp_path, stamps="start").open())[0] == "2000-01-01"
    assert dates(ingest(tmp_path, stamps="end").open())[0] == "1999-12-31T12:00:00"


def test_three_hourly_means_beside_instants(tmp_path):
    hours = np.arange(4) * 3.0
    save(at_times(hours, "hours since 2000-01-01"), tmp_path / "tas.nc")
    save(at_times(hours + 1.5, "hours since 2000-01-01", name="pr"), tmp_path / "pr.nc")
    result = ingest(tmp_path, variables=["tas", "pr"])
    store = result.open()
    assert [time.hour for time in store.time.values] == [0, 3, 6, 9]
    assert store.fields.values[0, :, :, 0, 0].T.tolist() == [[0, 100, 200, 300]] * 2
    assert "same 3 hours differently" in result.warnings


def test_positions_in_radians(tmp_path):
    source = field()
    for name in ("lat", "lon"):
        source[name] = name, np.radians(source[name].values), {"units": "radian"}
    save(source, tmp_path / "a.nc")
    store = ingest(tmp_path, region={"lat": [0, 90], "lon": [80, 200]}).open()
    np.testing.assert_allclose([store.lat, store.lon], [[15, 60], [90, 180]])


def test_axes_setting_that_names_nothing_or_text(tmp_path):
    save(field(2).assign(day=("time", ["Monday", "Tuesday"])), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match="No file has 'tme', which `axes` names as the time"):
        ingest(tmp_path, axes={"time": "tme"})
    with pytest.raises(FirnlineError, match="day holds text"):
        ingest(tmp_path, axes={"time": "day"})


def test_a_stale_valid_range_is_refused_until_it_is_ignored_or_accepted(tmp_path):
    source = field()
    source.tas.attrs["valid_range"] = [0, 300]
    save(source, tmp_path / "a.nc")
    setting = advice(refused(tmp_path, "valid-range"))
    np.testing.assert_array_equal(ingest(tmp_path, **setting).open().fields[0, :, 0], source.tas)
    assert ingest(tmp_path, accept=["valid-range"]).open().fields.max() == 300


@pytest.mark.parametrize(
    ("kind", "valid", "flags"),
    [("f4", [0, 600], [-999.9, -1, 5000]), ("u1", [0, 100], [200, 250]), ("u1", [0, 250], [251])],
)
def test_flags_outside_a_valid_range_are_masked(kind, valid, flags, tmp_path):
    source = field(1)
    source["tas"] = source.tas.astype(kind).assign_attrs(valid_range=np.array(valid, kind))
    source.tas[0, 0, : len(flags)] = flags
    save(source, tmp_path / "a.nc")
    assert np.isnan(ingest(tmp_path).open().fields).sum() == len(flags)


@pytest.mark.parametrize("offset", [0, -273.15])
def test_a_file_without_units_among_kelvins(offset, tmp_path):
    for name, start in {"a": 0, "b": 6}.items():
        source = field(start=start)
        source["tas"] = (source.tas / 100 + 280).assign_attrs(units="K")
        if name == "b":
            source["tas"] = (source.tas + offset).drop_attrs(deep=False)
        save(source, tmp_path / f"{name}.nc")
    said = refused(tmp_path, "unclear-units")
    assert said.startswith("b.nc: tas has no units")
    if offset:
        assert "`units:" not in said
        assert "seem to differ" in refused(tmp_path, "unclear-units", units={"tas": "K"})
    else:
        assert ingest(tmp_path, **advice(said)).open().present.sum() == 12


def test_basins_in_separate_files_are_not_merged(tmp_path):
    for number in (1, 2):
        basin = field(rows=1, columns=1).squeeze(drop=True) * number
        save(basin.assign(area=((), 10.0 * number, {"units": "km2"})), tmp_path / f"{number}.nc")
    with pytest.raises(FirnlineError, match="each file is a station") as refusal:
        ingest(tmp_path, static="area")
    assert "`overlap: " not in str(refusal.value)
    assert "{station}" in refused(tmp_path, "merged-stations", static="area", overlap="first")
    store = ingest(tmp_path, files="{station}.nc", static="area").open()
    assert store.static.values.ravel().tolist() == [10, 20]


def test_dry_days_that_zarr_left_out_are_not_lost(tmp_path):
    random, source = np.random.default_rng(0), field(40)
    source.tas[:] = random.gamma(1, 2, source.tas.shape) * (random.random((40, 1, 1)) < 0.5)
    encoding = {"tas": {"chunks": (1, 3, 4), "fill_value": 0, "_FillValue": None}}
    store = save(source, tmp_path / "a.zarr", "zarr3", encoding=encoding, write_empty_chunks=False)
    assert len(list(store.glob("tas/c/*/0/0"))) < 30
    np.testing.assert_array_equal(
        ingest(tmp_path, files="*.zarr").open().fields[0, :, 0], source.tas
    )


def test_zarr_store_that_lost_chunks(tmp_path):
    packing = {"dtype": "i2", "add_offset": 280.0, "_FillValue": -32767, "chunks": (1, 3, 4)}
    store = save(field(), tmp_path / "a.zarr", "zarr3", encoding={"tas": packing})
    assert not ingest(tmp_path, files="*.zarr").warnings
    shutil.rmtree(store / "tas/c/3")
    assert "read as 280 throughout" in refused(tmp_path, "lost-chunks", files="*.zarr")
    shutil.rmtree(store / "lat/c")
    with pytest.raises(FirnlineError, match="latitudes or longitudes of tas are missing"):
        ingest(tmp_path, files="*.zarr")


def test_period_from_a_year_zero_that_the_calendar_lacks(tmp_path):
    save(field(2, calendar="standard"), tmp_path / "a.nc")
    assert dates(ingest(tmp_path, period=[0, 2000]).open()) == ["2000-01-01", "2000-01-02"]


def test_grib_monthly_means_and_an_unfinished_download(tmp_path):
    pytest.importorskip("eccodes")
    january, february = (
        grib_message(np.eye(3), dataDate=date, stepType="avg", stepRange=f"0-{24 * days}")
        for date, days in ((20000101, 31), (20000201, 29))
    )
    (tmp_path / "a.nc").write_bytes(january + february)
    whole = ingest(tmp_path, variables="avg_t")
    assert dates(whole.open()) == ["2000-01-16T12:00:00", "2000-02-15T12:00:00"]
    assert not whole.warnings
    (tmp_path / "a.nc").write_bytes(january + bytes(len(february)))
    assert "no GRIB message" in ingest(tmp_path, variables="avg_t").warnings
