"""Members, levels, grids, regions and static fields."""

import numpy as np
import pytest
import xarray as xr

from firnline.core.errors import FirnlineError
from tests.data.ingest.archives import field, save
from tests.data.ingest.jobs import ingest

equal = np.testing.assert_array_equal


def along(dim, labels, source=None, **attrs):
    """`source` repeated along a new dimension, a thousand higher each time."""
    source = field() if source is None else source
    with xr.set_options(keep_attrs=True):
        stacked = xr.concat([source + 1000 * n for n in range(len(labels))], dim)
    return stacked.assign_coords({dim: (dim, labels, attrs)})


def curvilinear(source):
    lat, lon = np.meshgrid(source.lat, source.lon, indexing="ij")
    rotated = source.rename(lat="rlat", lon="rlon")
    rotated.rlat.attrs = {"standard_name": "grid_latitude", "axis": "Y"}
    rotated.rlon.attrs = {"standard_name": "grid_longitude", "axis": "X"}
    return rotated.assign_coords(
        a=(("rlat", "rlon"), lat + lon / 100, {"standard_name": "latitude"}),
        b=(("rlat", "rlon"), lon + lat / 100, {"standard_name": "longitude"}),
    )


def stations(start=0):
    series = field(start=start).isel(lon=0, drop=True).rename(lat="site").drop_vars("site")
    places = {"lat": ("site", [1.0, 2, 3]), "lon": ("site", [350.0, 20, 30])}
    return series.assign_coords(**places, station_name=("site", ["Ås", "B", "C"]))


def test_members_in_folders_come_in_natural_order(tmp_path):
    for number in (10, 2, 1):
        save(field() + number, tmp_path / f"r{number}/tas.nc")
    store = ingest(tmp_path, files="{member}/*.nc").open()
    assert list(store.member.values) == ["r1", "r2", "r10"]
    equal(store.fields[:, 0, 0, 0, 0], [1, 2, 10])
    chosen = ingest(tmp_path, files="{member}/*.nc", members=["r10", "r2"]).open()
    equal(chosen.fields[:, 0, 0, 0, 0], [2, 10])


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC", "zarr3"])
def test_members_along_a_dimension(kind, tmp_path):
    source = along("run", ["r10", "r2", "r3"], standard_name="realization")
    save(source.transpose("lon", "time", "run", "lat"), tmp_path / "a.nc", kind)
    store = ingest(tmp_path, members=["r2", "r10"]).open()
    assert list(store.member.values) == ["r2", "r10"]
    equal(store.fields[:, :, 0], source.tas[[1, 0]])
    with pytest.raises(FirnlineError, match="No file has member 'r4'"):
        ingest(tmp_path, members=["r2", "r4"])


def test_members_in_both_names_and_a_dimension(tmp_path):
    for name in "ab":
        save(along("number", [0, 1]), tmp_path / f"{name}.nc")
    store = ingest(tmp_path, files="{member}.nc", members=["a", "b/1"]).open()
    assert list(store.member.values) == ["a/0", "a/1", "b/1"]


def test_axes_that_only_the_config_names(tmp_path):
    source = along("k", [5, 7], along("e", [1, 2])).rename(lat="a", lon="b", time="when")
    source.a.attrs = source.b.attrs = {}
    save(source, tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match=r"dimension 'k' of size 2.*axes: "):
        ingest(tmp_path)
    axes = {"member": "e", "level": "k", "lat": "a", "lon": "b"}
    store = ingest(tmp_path, axes=axes, levels=7).open()
    equal(store.fields[:, :, 0], source.tas.sel(k=7))
    equal(store.lat, source.a)


def test_pressure_levels_in_any_unit_and_one_for_each_file(tmp_path):
    save(along("plev", [500.0, 50000, 85000], units="Pa"), tmp_path / "a.nc")
    later = along("level", [5, 500, 850], field(start=6), units="millibars")
    for level in (500, 850):
        save(later.sel(level=level), tmp_path / f"b{level}.nc")
    save(field(12, name="ps").assign_coords(height=((), 2.0, {"axis": "Z"})), tmp_path / "c.nc")
    store = ingest(tmp_path, variables=["tas", "ps"], levels=[850, 500]).open()
    assert list(store.channel.values) == ["tas_850", "tas_500", "ps"]
    equal(store.fields[0], np.stack([field(12).tas + n for n in (2000, 1000, 0)], 1))


@pytest.mark.parametrize(
    ("levels", "cause"),
    [([], r"levels: \[500, 850\]"), ([500, 700], r"levels \[700\]"), ([1], r"levels \[1\]")],
)
def test_levels_must_be_chosen_and_exist(levels, cause, tmp_path):
    save(along("level", [500, 850], units="hPa"), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match=cause):
        ingest(tmp_path, levels=levels)


def test_height_of_a_variable_is_not_one_of_the_levels(tmp_path):
    wind = field(name="u10").assign_coords(height=((), 10.0, {"axis": "Z", "units": "m"}))
    save(wind, tmp_path / "a.nc")
    save(along("level", [10, 50], units="hPa"), tmp_path / "b.nc")
    store = ingest(tmp_path, variables=["u10", "tas"], levels=[10, 50]).open()
    assert list(store.channel.values) == ["u10", "tas_10", "tas_50"]


def test_files_on_different_single_levels_are_not_joined(tmp_path):
    for start, level in ((0, 500), (6, 850)):
        save(along("level", [level], field(start=start), units="hPa"), tmp_path / f"{level}.nc")
    with pytest.raises(FirnlineError, match=r"(?s)different levels.*500 hPa: 500.nc"):
        ingest(tmp_path)


def test_old_and_new_cds_files_with_expver(tmp_path):
    old = along("expver", [5, 1], field(calendar="gregorian")).rename(lat="latitude")
    old.tas[1, 4:] = old.tas[0, :3] = np.nan  # Step 3 is in both versions.
    save(old.transpose("time", ...), tmp_path / "old.nc", "NETCDF3_64BIT")
    new = field(start=6, calendar="proleptic_gregorian").rename(time="valid_time")
    save(new.assign_coords(number=0, expver=("valid_time", ["0005"] * 6)), tmp_path / "new.nc")
    store = ingest(tmp_path).open()
    equal(store.fields[0, :, 0, 0, 0], np.arange(12) * 100 + 1000 * (np.arange(12) < 4))


def test_grids_that_differ_by_rounding_direction_and_convention_are_one(tmp_path):
    save(field(), tmp_path / "a.nc")
    other = field(start=6).isel(lat=slice(None, None, -1)).roll(lon=2, roll_coords=True)
    other = other.assign_coords(lon=(other.lon + 180) % 360 - 180 - 1e-5, lat=other.lat + 2e-4)
    save(other, tmp_path / "b.nc")
    store = ingest(tmp_path).open()
    equal(store.fields[0, :, 0], field(12).tas)
    equal(store.lon, field().lon)


@pytest.mark.parametrize("shift", [0.02, 5])
def test_shifted_grid_is_another(shift, tmp_path):
    save(field(), tmp_path / "a.nc")
    save(field(start=6).assign_coords(lat=field().lat + shift), tmp_path / "b.nc")
    with pytest.raises(FirnlineError, match=r"(?s)different grids.*a\.nc.*b\.nc"):
        ingest(tmp_path)


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize(
    ("edges", "lon"),
    [
        ([-30, 30], [-30, 0, 30]),
        ([330, 30], [-30, 0, 30]),
        ([150, -150], [150, 180, 210]),
        ([-125, -80], [-120, -90]),
    ],
)
def test_region_across_either_seam(edges, lon, signed, tmp_path):
    source = field(columns=12)
    turned = source.assign_coords(lon=(source.lon + 180) % 360 - 180).sortby("lon")
    save(turned if signed else source, tmp_path / "a.nc")
    store = ingest(tmp_path, region={"lat": [60, 0], "lon": edges}).open()
    equal(store.lon, lon)
    equal(store.fields[0, :, 0], source.tas.sel(lat=[15, 60], lon=np.mod(lon, 360)))


def test_region_without_cells(tmp_path):
    save(field(), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match=r"No cell of the grid .*lat -30 to 60"):
        ingest(tmp_path, region={"lat": [70, 80]})


def test_curvilinear_grid_in_any_orientation(tmp_path):
    save(curvilinear(field()).transpose("rlon", "time", "rlat"), tmp_path / "a.nc")
    other = curvilinear(field(start=6)).isel(rlat=slice(None, None, -1))
    other = other.drop_vars(["rlat", "rlon"]).rename(rlat="p", rlon="q")
    save(other.transpose("time", "q", "p"), tmp_path / "b.nc")
    store = ingest(tmp_path).open()
    equal(store.fields[0, :, 0], field(12).tas)
    equal(store.lat, curvilinear(field()).a)
    cut = ingest(tmp_path, region={"lat": [0, 90], "lon": [80, 190]}).open()
    equal(cut.fields[0, :, 0], field(12).tas[:, 1:, 1:3])


@pytest.mark.parametrize("named", [True, False])
def test_stations_in_any_order(named, tmp_path):
    for start, order in ((0, [0, 1, 2]), (6, [2, 0, 1])):
        source = stations(start).isel(site=order).transpose("site", "time")
        save(source if named else source.drop_vars("station_name"), tmp_path / f"{start}.nc")
    store = ingest(tmp_path).open()
    equal(store.fields[0, :, 0], field(12).tas[:, :, :1])
    equal(store.lon, [350, 20, 30])
    assert not named or list(store.station.values) == ["Ås", "B", "C"]
    equal(ingest(tmp_path, region={"lon": [-20, 25]}).open().lat, [1, 2])


def test_plain_series(tmp_path):
    save(field().isel(lat=0, lon=0, drop=True), tmp_path / "a.nc")
    store = ingest(tmp_path).open()
    equal(store.fields[0, :, 0], field().tas[:, :1, :1])
    assert np.isnan(store.lat).all()


def test_projected_grid_without_positions(tmp_path):
    source = field().rename(lat="y", lon="x")
    source.y.attrs = source.x.attrs = {"units": "km"}
    save(source.transpose("x", "y", "time"), tmp_path / "a.nc")
    result = ingest(tmp_path)
    equal(result.open().fields[0, :, 0], source.tas)
    assert "No latitude or longitude" in result.warnings


def test_static_fields_from_any_file(tmp_path):
    mask = field(1, name="lsm").isel(time=0, drop=True)
    for start in (0, 6):
        source = along("level", [500, 850], field(start=start, name="z"), units="hPa")
        save(source.merge(mask), tmp_path / f"{start}.nc")
    save(field(1, start=99, name="z").isel(lat=[2, 1, 0]), tmp_path / "fixed/orography.nc")
    settings = {"variables": "z", "levels": 500, "static": ["z", "lsm"]}
    store = ingest(tmp_path, **settings, static_files="fixed/*.nc").open()
    assert list(store.static_channel.values) == ["z", "lsm"]
    equal(store.static, [mask.lsm + 9900, mask.lsm])
    equal(store.fields[0, :, 0], field(12).tas)


def test_static_field_that_changes_in_the_middle_of_a_file(tmp_path):
    ice = field(name="ice") * 0
    ice.ice[3] = 1
    save(field().merge(ice), tmp_path / "a.nc")
    with pytest.raises(FirnlineError, match="static field ice differs"):
        ingest(tmp_path, static="ice")


def test_all_conflicts_come_at_once_before_anything_is_written(tmp_path):
    save(field(), tmp_path / "a.nc")
    save(field(start=6, rows=5), tmp_path / "grid.nc")
    save(field(start=5) + 1, tmp_path / "overlap.nc")
    celsius = field(start=20)
    celsius.tas.attrs["units"] = "degC"
    save(celsius, tmp_path / "units.nc")
    save(field(start=30, calendar="360_day"), tmp_path / "calendar.nc")
    (tmp_path / "cut.nc").write_bytes((tmp_path / "a.nc").read_bytes()[:-9])
    with pytest.raises(FirnlineError) as refusal:
        ingest(tmp_path, variables=["tas", "TAS"])
    problems = str(refusal.value).split("\n- ")[1:]
    for words in (
        ("different grids", "grid.nc", "a.nc"),
        ("overlap: first", "a.nc and overlap.nc", "2000-01-06", "up to 1"),
        ("different units", "degC: units.nc"),
        ("different calendars", "360_day: calendar.nc"),
        ("truncated", "cut.nc"),
        ("'TAS'", "Did you mean 'tas'"),
    ):
        assert any(all(word in problem for word in words) for problem in problems), words
    assert len(problems) == 6
    assert not list(tmp_path.glob("results/**/data.zarr"))


def test_member_without_a_variable(tmp_path):
    save(field().merge(field(name="pr")), tmp_path / "r1.nc")
    save(field(), tmp_path / "r2.nc")
    with pytest.raises(FirnlineError, match=r"(?s)Member r2 has no step.*pr: in no file"):
        ingest(tmp_path, files="{member}.nc", variables=["tas", "pr"])


@pytest.mark.parametrize(
    ("a", "b", "same"),
    [
        ("m s**-1", "m/s", True),
        ("kg m-2 s-1", "kg/m^2/s", True),
        ("K", "Kelvin", True),
        ("m", "mm", False),
        ("mm/day", "mm/s", False),
        ("1", "%", False),
        ("m", "0.1 m", False),
    ],
)
def test_spellings_of_units(a, b, same, tmp_path):
    for start, units in ((0, a), (6, b)):
        source = field(start=start)
        source.tas.attrs["units"] = units
        save(source, tmp_path / f"{start}.nc")
    if same:
        assert ingest(tmp_path).open().fields.channel_units == [a]
    else:
        with pytest.raises(FirnlineError, match="different units"):
            ingest(tmp_path)


@pytest.mark.parametrize(("attrs", "setting"), [({"synthetic": "made up"}, False), ({}, True)])
def test_synthetic_data_says_so(attrs, setting, tmp_path):
    save(field().assign_attrs(attrs), tmp_path / "a.nc")
    result = ingest(tmp_path, synthetic=setting)
    assert result.outcome.details["summary"]["synthetic"] is result.open().synthetic is True
