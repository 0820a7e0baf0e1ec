"""Synthetic gauge tables, written as programs, spreadsheets and agencies write them."""

import gzip
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

from firnline.core.errors import FirnlineError
from firnline.data.ingest import tiles
from firnline.data.ingest.series import Sought
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.tables.reader import scan_table
from tests.data.ingest.jobs import advice, ingest

DAYS = pd.date_range("2001-01-12", periods=3)
FLOW = [1234.5, np.nan, 0.25]
CLEAN = "date,flow\n2001-01-12,1234.5\n2001-01-13,\n2001-01-14,0.25\n"
GAUGES = {"files": "g/{station}.csv", "variables": "flow", "units": {"flow": "m3/s"}}


def scan(text, **settings):
    config = DatasetConfig.model_validate({"files": "a.csv", "variables": "flow", **settings})
    content = text if isinstance(text, bytes) else text.encode()
    return scan_table(None, content, False, Sought(config, config.variables, config.static))


def read(text, **settings):
    (readings,) = scan(text, **settings).readings
    return pd.Series(readings.values["flow"], pd.to_datetime(readings.times, unit="s"))


def dated(*dates):
    return "date;flow\n" + "".join(f"{date};{n}\n" for n, date in enumerate(dates))


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def stored(folder, **settings):
    result = ingest(folder, **settings)
    data = result.open().isel(member=0, x=0).swap_dims(y="station")
    return data, result.warnings


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        "sep=;\nDatum;Flow \n12.01.2001;1.234,5\n13.01.2001;-\n14.01.2001;0,25\n;\n;\n",
        "Daily flow, by date\n,\n# a, note\n" + CLEAN + "   \nSource: the agency\n",
        '"date", "flow"\n"12/01/2001", "1,234.5"\n\n"13/01/2001", "n/a"\n"14/01/2001", ".25"\n',
        "flow\tdate\n1234.5\t1/12/2001\n#N/A\t1/13/2001\n2.5e-1\t1/14/2001\n",
        'date,flow,note\n14 Jan 2001,0.25\n13 Jan 2001\n12 Jan 2001,1234.5,"a\nb",\n',
        "# time,flow\n# about it\n20010112,1234.5\n# gap\n20010113,NaN\n20010114,0.25\n",
        CLEAN.replace("date", "") + "2001-01-14,0.25\n",
        "46.8\n353\nYear Mnth Day\tflow(mm/day)\n2001 01 12\t1234.5\n2001 01 13\tNA\n2001 1 14 .25",
        "fecha,flow,HR\n2001-01-12,1234.5,80\n2001-01-13,,70\n2001-01-14,0.25,20\n",
        "year,doy,flow\n2001,12,1234.5\n2001,13,\n2001,14,0.25\n",
        CLEAN.replace("flow\n", "flow\n-,m3/s\n"),
        re.sub(r"(-1\d),", r"\1T00:00+01:00,", CLEAN),
    ],
)
def test_any_way_of_saving_gives_the_clean_result(text):
    flow = read(text)
    assert_array_equal(flow.index, DAYS)
    assert_array_equal(flow, FLOW)


def test_other_columns_show_the_decimal_mark():
    assert list(read('date,flow,rain\n2001-01-12,1.234,"0,5"\n')) == [1234]
    assert list(read("date;flow;rain\n2001-01-12;1,250;0.5\n")) == [1250]


def test_usgs_file():
    text = (
        "# Data for the following 1 site(s)\n#  TS  parameter  Description\n"
        "agency_cd\tsite_no\tdatetime\ttz_cd\t68_00060\t68_00060_cd\n5s\t15s\t20d\t6s\t14n\t10s\n"
        "USGS\t01013500\t2001-10-28 01:00\tEDT\t210\tA\n"
        "USGS\t01013500\t2001-10-28 01:00\tEST\tIce\tP\n"
    )
    (readings,) = scan(text, table={"columns": {"flow": "*_00060"}}).readings
    assert (readings.station, readings.units) == ("01013500", {"flow": ""})
    assert_array_equal(pd.to_datetime(readings.times, unit="s").hour, [5, 6])
    assert_array_equal(readings.values["flow"], [210, np.nan])


def test_grdc_file():
    text = (
        "# missing values are indicated by -999.000\n# Latitude (DD):   52.5\n"
        "# Longitude (DD):   -4.25\n# Catchment area (km²): 4.0\n#   Value - original data\n"
        "YYYY-MM-DD;hh:mm; Value\n2001-01-12;--:--;    123.000\n2001-01-13;--:--;   -999.000\n"
    )
    (readings,) = scan(text.encode("latin-1"), table={"columns": {"flow": "Value"}}).readings
    assert readings.position == (52.5, -4.25)
    assert_array_equal(readings.values["flow"], [123, np.nan])


def test_file_without_a_header():
    text = "01013500 2001 01 12   655.00 A\n01013500 2001 01 13  -999.00 M\n"
    header = ["gauge_id", "year", "month", "day", "flow", "flag"]
    assert scan(text) is None
    assert_array_equal(read(text, table={"header": header}, missing={"flow": -999}), [655, np.nan])


@pytest.mark.parametrize(
    ("text", "hours"),
    [
        (dated("2001-01-12 11:00", "2001-01-12T12:00:00"), [11, 12]),
        (dated("1/13/2001 12:00 AM", "1/13/2001 12:00 PM"), [0, 12]),
        (dated("2001-01-12T05:00+02:00", "2001-01-12T05:00-0100"), [3, 6]),
        ("date,time,flow\n2001-01-12,23:00,1\n2001-01-12,24:00,2\n", [23, 0]),
        ("year,month,day,hour,flow\n2001,1,12,6,1\n2001,1,12,7,2\n", [6, 7]),
    ],
)
def test_times_of_day(text, hours):
    assert list(read(text).index.hour) == hours


@pytest.mark.parametrize(
    ("text", "cause", "first"),
    [
        (dated("01/02/2001", "02/02/2001"), "Line 2 has '01/02/2001'.*ambig", ("2001-02-01", 0)),
        (dated(36903, 36904), "a number and no date", ("2001-01-12", 0)),
        ("date;flow\n2001-01-12;1,234\n", "Line 2 has '1,234'.*ambig", ("2001-01-12", 1.234)),
        ("date;flow\n2001-01-12;1.234\n2001-01-13;987\n", "ambiguous", ("2001-01-12", 1234)),
        ("date,flow\n\n2001-01-12,2\n2001-01-13,T\n", "Line 4 has 'T'", ("2001-01-12", 2)),
        (CLEAN + "2001-01-12,3\n", "Two rows give flow on 2001-01-12", ("2001-01-12", 1234.5)),
        ("date,flow (a),flow (b)\n2001-01-12,1,2\n", "Both the columns", ("2001-01-12", 1)),
    ],
)
def test_what_is_unclear_is_refused_with_a_setting_that_works(text, cause, first):
    with pytest.raises(FirnlineError, match=cause) as refusal:
        read(text)
    flow = read(text, **advice(refusal.value))
    assert (flow.index[0], flow.iloc[0]) == (pd.Timestamp(first[0]), pytest.approx(first[1]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "Total,1234.75\n", "Line 5 has 'Total'"),
        (CLEAN + ",3\n", "no date"),
        (CLEAN + "2001-02-30,3\n", "Line 5 has '2001-02-30'"),
        (CLEAN + "2001-01-15,3,5\n", "Line 5 has 3 cells"),
        (dated("13/01/2001", "01/14/2001"), "Line 3"),
        (dated("12/01/01"), "date_format"),
        ("date;flow\n2001-01-12;1,5\n2001-01-13;1.5\n", "decimal mark"),
        ("date flow rain\n2001-01-12 1 2\n2001-01-13 2\n", "Line 3 has 2 cells"),
        ('date,flow,note\n2001-01-12,1,"a\n2001-01-13,2,b\n', "quote"),
        ("site,date,flow\na,2001-01-12,1\n,2001-01-13,2\n", "no station"),
        ("site,date,flow\nZürich,2001-01-12,1\n".encode("cp1252"), "encoding"),
    ],
)
def test_what_is_wrong_is_refused(text, cause):
    with pytest.raises(FirnlineError, match=cause):
        read(text)


def test_stations_in_an_unknown_column_are_not_offered_overlap():
    text = "river,date,flow\n" + "".join(f"{r},2001-01-1{d},{r}\n" for r in (1, 2) for d in (2, 3))
    with pytest.raises(FirnlineError, match=r"axes: \{station") as refusal:
        scan(text)
    assert "overlap" not in str(refusal.value)
    assert [r.station for r in scan(text, axes={"station": "river"}).readings] == ["1", "2"]


def test_gauges_with_their_own_periods_and_a_table_of_attributes(tmp_path, monkeypatch):
    monkeypatch.setattr(tiles, "_TILE_CELLS", 8)  # Two stations in each tile.
    write(
        tmp_path,
        {
            "g/007.csv": CLEAN,
            "g/010.csv": "date,flow\n2001-01-13,5\n2001-01-14,\n2001-01-15,6\n",
            "g/011.csv": "date,flow\n2001-01-12,8\n2001-01-13,9\n2001-01-14,7\n",
            "g/about.csv": "gauge_id;name;gauge_lat;gauge_lon;area (km2)\n"
            "11;C, c;48,5;9;3\n99;D;1;1;4\n7;A;46,5;7;1.234\n10;B;47,5;8;\n",
        },
    )
    settings = GAUGES | {"static": "area", "static_files": "g/about.csv"}
    data, warnings = stored(tmp_path, **settings)
    assert list(data.station) == ["007", "010", "011"]
    flows = [[*FLOW, np.nan], [np.nan, 5, np.nan, 6], [8, 9, 7, np.nan]]
    assert_array_equal(data.fields[:, 0].T, flows)
    assert_array_equal(data.static[0], [1234, np.nan, 3])
    assert_array_equal(data.lat, [46.5, 47.5, 48.5])
    assert data.static.channel_units == ["km2"]
    assert warnings == "area is NaN for the station(s) 010."
    north, _ = stored(tmp_path, region={"lat": [48, 50]}, **settings)
    assert_array_equal(north.fields[:, 0].T, flows[2:])
    assert_array_equal(north.static[0], [3])


def test_station_without_a_row_is_refused(tmp_path):
    write(tmp_path, {"g/a.csv": CLEAN, "g/b.csv": CLEAN, "about.csv": "station,area\na,1\nc,2\n"})
    with pytest.raises(FirnlineError, match=r"No row is for the station\(s\) b"):
        ingest(tmp_path, static="area", static_files="about.csv", **GAUGES)


@pytest.mark.parametrize("files", ["{station}.nc", "all.cdf"])
def test_table_of_attributes_serves_netcdf_series(tmp_path, files):
    flow = ("time", "station"), [[1.0, 2.0]] * 3, {"units": "m3/s"}
    both = xr.Dataset({"flow": flow}, {"time": DAYS, "station": ["a", "b"]})
    both.to_netcdf(tmp_path / "all.cdf")
    for name in "ab":
        both.sel(station=name, drop=True).to_netcdf(tmp_path / f"{name}.nc")
    write(tmp_path, {"about.csv": "name,lat,lon,area\nb,47,8,20\na,46,7,10\n"})
    data, _ = stored(
        tmp_path, files=files, variables="flow", static="area", static_files="about.csv"
    )
    assert_array_equal([data.fields[0, 0], data.static[0], data.lat], [[1, 2], [10, 20], [46, 47]])


def test_long_tables_that_spell_ids_differently(tmp_path):
    rows = {"gauge_id": [7, 7, 12], "date": DAYS[[1, 0, 0]], "flow": [2, 1, 3], "area": [5, 5, 6]}
    pd.DataFrame(rows).to_parquet(tmp_path / "flow.parquet")
    rain = "station,date,rain\n007,2001-01-12,4\n012,2001-01-13,0.5\n"
    (tmp_path / "rain.csv.gz").write_bytes(gzip.compress(rain.encode()))
    data, _ = stored(
        tmp_path, files=["*.parquet", "*.gz"], variables=["flow", "rain"], static="area"
    )
    assert list(data.station) == ["007", "012"]
    assert_array_equal(data.fields, [[[1, 3], [4, np.nan]], [[2, np.nan], [np.nan, 0.5]]])
    assert_array_equal(data.static[0], [5, 6])


def test_ids_that_look_alike_are_two_stations_only_if_they_share_dates(tmp_path):
    write(tmp_path, {"a.csv": "site,date,flow\n07,2001-01-12,1\n7,2001-01-13,2\n"})
    with pytest.raises(FirnlineError, match="look like one station"):
        ingest(tmp_path, files="a.csv", variables="flow")
    write(tmp_path, {"a.csv": "site,date,flow\n07,2001-01-12,1\n7,2001-01-12,2\n"})
    assert list(stored(tmp_path, files="a.csv", variables="flow")[0].station) == ["07", "7"]


def test_joining_hides_no_difference_between_files(tmp_path):
    write(tmp_path, {f"g/{u}.csv": CLEAN.replace("flow", f"flow [{u}]") for u in ("cfs", "mm")})
    with pytest.raises(FirnlineError, match="different units"):
        ingest(tmp_path, files="g/{station}.csv", variables="flow")
    with pytest.raises(FirnlineError, match="the file says 'cfs'"):
        ingest(tmp_path, files="g/{station}.csv", variables="flow", units={"flow": "mm"})
    write(tmp_path, {"h/a_1.csv": CLEAN, "h/a_2.csv": CLEAN.replace("0.25", "0.5")})
    with pytest.raises(FirnlineError, match="two versions of flow"):
        ingest(tmp_path, files="h/{station}_*.csv", variables="flow")


def test_station_with_longer_steps_is_not_joined_in_silence(tmp_path):
    for name, step in (("a", "h"), ("b", "D")):
        times = pd.date_range("2001-01-01", "2001-01-12", freq=step)
        write(tmp_path, {f"g/{name}.csv": dated(*times)})
    with pytest.raises(FirnlineError, match=r"station b.*unlike-steps"):
        ingest(tmp_path, **GAUGES)


def test_tables_beside_netcdf_series_in_several_processes(tmp_path):
    write(tmp_path, {"g/7.csv": CLEAN, "g/8.csv": CLEAN.replace("0.25", "3")})
    for name in ("07", "08"):
        rain = xr.Dataset({"rain": ("time", [1.0, 2, int(name)], {"units": "mm"})}, {"time": DAYS})
        rain.to_netcdf(tmp_path / f"g/{name}.nc")
    files = ["g/{station}.csv", "g/{station}.nc"]
    data, _ = stored(tmp_path, files=files, variables=["flow", "rain"], cpus=2)
    assert list(data.station) == ["07", "08"]
    assert_array_equal(data.fields[2], [[0.25, 3], [7, 8]])


def test_running_totals_of_gauges(tmp_path):
    hours = pd.date_range("2001-01-01 01:00", periods=120, freq="h")
    rain = np.random.default_rng(0).integers(1, 5, (2, 5, 24))
    (tmp_path / "g").mkdir()
    for name, totals in zip("ab", rain.cumsum(axis=2), strict=True):
        table = pd.DataFrame({"time": hours, "rain (mm)": totals.ravel()})
        table.to_csv(tmp_path / f"g/{name}.csv", index=False)
    settings = {"files": "g/{station}.csv", "variables": "rain"}
    with pytest.raises(FirnlineError, match="deaccumulate"):
        ingest(tmp_path, **settings)
    data, _ = stored(tmp_path, deaccumulate="rain", **settings)
    assert_array_equal(data.fields[:, 0].T, rain.reshape(2, -1))


def test_members_and_a_period_of_parquet_with_a_time_zone(tmp_path):
    for member in (1, 2):
        table = pd.DataFrame({"flow": np.float32([1, 2, 3]) * member, "site": "a"})
        table.index = DAYS.tz_localize("Europe/Zurich")
        table.astype({"site": "category"}).to_parquet(tmp_path / f"r{member}.parquet")
    result = ingest(
        tmp_path, files="{member}.parquet", variables="flow", period=["2001-01-13", 2001]
    )
    assert_array_equal(result.open().fields.squeeze(), [[2, 3], [4, 6]])


def test_days_stamped_at_noon_share_the_step_of_those_at_midnight(tmp_path):
    write(tmp_path, {"g/a.csv": CLEAN, "g/b.csv": re.sub(r"(-1\d),", r"\1 12:00,", CLEAN)})
    assert_allclose(stored(tmp_path, **GAUGES)[0].fields[:, 0].T, [FLOW, FLOW])


def test_a_name_under_axes_must_be_in_some_table(tmp_path):
    write(tmp_path, {"a.csv": "date,measured,flow\n2001-01-20,2001-01-12,1\n"})
    with pytest.raises(FirnlineError, match="No file has 'mesured'"):
        stored(tmp_path, files="a.csv", variables="flow", axes={"time": "mesured"})
    write(tmp_path, {"b.csv": "date,flow\n2001-01-13,2\n"})
    data, _ = stored(tmp_path, files="*.csv", variables="flow", axes={"time": "Measured"})
    assert_array_equal(np.ravel(data.fields), [1, 2])
