"""Scanning orders, positions in other files, tiles, groups, stations and packed files."""

import bz2
import gzip
import lzma

import h5py
import numpy as np
import pytest
import xarray as xr

from firnline import open_dataset
from firnline.core.errors import FirnlineError
from firnline.data.ingest import chunks, formats
from firnline.data.windows.weights import area_weights
from tests.data.ingest.archives import field, grib_message, save
from tests.data.ingest.jobs import advice, ingest, refused

equal = np.testing.assert_array_equal
VALUES = np.arange(12.0).reshape(3, 4)


def scanned(values, mode):
    """Values that run east and north, in the order of a GRIB scanning mode."""
    lines = values[:: 1 if mode & 64 else -1, :: -1 if mode & 128 else 1]
    lines = (lines.T if mode & 32 else lines).copy()
    if mode & 16:
        lines[1::2] = lines[1::2, ::-1].copy()
    return lines.ravel()


def projected(kind, mode, lat, lon):
    eccodes = pytest.importorskip("eccodes")
    handle = eccodes.codes_grib_new_from_samples("GRIB2")
    i, j = ("Di", "Dj") if kind == "mercator" else ("Dx", "Dy")
    keys = {"gridType": kind, "Ni": 4, "Nj": 3, f"{i}InMetres": 2e5, f"{j}InMetres": 3e5}
    keys |= {"LaDInDegrees": 60, "scanningMode": mode, "numberOfDataPoints": 12}
    keys |= {"latitudeOfFirstGridPointInDegrees": lat, "longitudeOfFirstGridPointInDegrees": lon}
    if kind == "lambert":
        keys |= {"LoVInDegrees": 20, "Latin1InDegrees": 60, "Latin2InDegrees": 60}
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, scanned(VALUES, mode))
    return eccodes.codes_get_message(handle)


@pytest.mark.parametrize("kind", ["lambert", "polar_stereographic", "mercator"])
def test_every_scanning_order_puts_a_value_in_the_same_place(kind, tmp_path):
    (tmp_path / "0.nc").write_bytes(projected(kind, 64, 50, 10))
    usual = ingest(tmp_path, variables="t").open()
    for mode in range(16, 256, 16):
        corner = (scanned(usual[name].values, mode)[0] for name in ("lat", "lon"))
        (tmp_path / f"{mode}.nc").write_bytes(projected(kind, mode, *corner))
    every = ingest(tmp_path, files="{member}.nc", variables="t").open()
    equal(every.fields[:, 0, 0], [VALUES] * 16)


def test_rows_in_alternating_directions_on_a_regular_grid(tmp_path):
    pytest.importorskip("eccodes")
    message = grib_message(scanned(VALUES, 80).reshape(3, 4), alternativeRowScanning=1)
    (tmp_path / "a.nc").write_bytes(message)
    equal(ingest(tmp_path, variables="t").open().fields[0, 0, 0], VALUES)


def test_unstructured_grib_with_and_without_its_mesh(tmp_path):
    eccodes = pytest.importorskip("eccodes")
    handle = eccodes.codes_grib_new_from_samples("GRIB2")
    eccodes.codes_set(handle, "gridDefinitionTemplateNumber", 101)
    eccodes.codes_set(handle, "numberOfDataPoints", 12)
    eccodes.codes_set_values(handle, VALUES.ravel())
    (tmp_path / "a.nc").write_bytes(eccodes.codes_get_message(handle))
    assert "`static_files`" in ingest(tmp_path, variables="t").warnings
    angles = np.radians(VALUES.ravel()), {"units": "radian"}
    mesh = {"clat": ("cell", *angles), "clon": ("cell", *angles), "vlat": ("vertex", [0.1, 0.2])}
    save(xr.Dataset(mesh), tmp_path / "mesh/icon.nc")
    result = ingest(tmp_path, variables="t", static_files="mesh/*", region={"lat": [2, 4]})
    equal(result.open().fields.values.ravel(), [2, 3, 4])
    assert not result.warnings


def test_positions_from_a_grid_file_or_from_the_one_file_that_has_them(tmp_path):
    bare = field(4).drop_vars(["lat", "lon"]).rename(lat="nj", lon="ni")
    north, east = {"units": "degrees_north"}, {"units": "degrees_east"}
    places = {"TLAT": (("ni", "nj"), VALUES.T, north), "TLONG": (("ni", "nj"), -VALUES.T, east)}
    shifted = {"U" + name[1:]: (dims, v + 1, attrs) for name, (dims, v, attrs) in places.items()}
    save(bare.isel(time=[0, 1]), tmp_path / "a.nc")
    save(xr.Dataset(places | shifted), tmp_path / "grid/pop.nc")
    with pytest.raises(FirnlineError, match="several grids fit") as refusal:
        ingest(tmp_path, static_files="grid/*")
    store = ingest(tmp_path, static_files="grid/*", **advice(refusal.value)).open()
    equal(store.lat, VALUES)
    equal(store.fields[0, :, 0], bare.tas[:2])
    save(bare.isel(time=[2, 3]).assign_coords(places), tmp_path / "b.nc")
    store = ingest(tmp_path).open()
    equal(store.lat, VALUES)
    equal(store.fields[0, :, 0], bare.tas)
    with pytest.raises(FirnlineError, match="Nothing is read from `static_files`"):
        ingest(tmp_path, files="b.nc", static_files="grid/*")


@pytest.mark.parametrize("located", [False, True])
def test_faces_of_a_cube_become_points(located, tmp_path):
    source = field(2).drop_vars(["lat", "lon"]).rename(lat="Ydim", lon="Xdim")
    source = xr.concat([source + face / 8 for face in range(6)], "nf")
    lat = np.arange(72.0).reshape(6, 3, 4)
    if located:
        dims = ("nf", "Ydim", "Xdim")
        source = source.assign_coords(lats=(dims, lat), lons=(dims, lat))
    save(source, tmp_path / "a.nc")
    store = ingest(tmp_path, region={"lat": [10, 90]} if located else None).open()
    expected = source.tas.transpose("time", ...).values.reshape(2, 72)
    equal(store.fields[0, :, 0, :, 0], expected[:, 10 * located :])
    equal(store.lat, lat.ravel()[10:] if located else np.full(72, np.nan))


@pytest.mark.parametrize("kind", ["NETCDF4", "zarr3"])
def test_groups(kind, tmp_path):
    path, source = tmp_path / "a.nc", field()
    save(source.drop_vars("tas"), path, kind)
    save(source.drop_vars(["time", "lat", "lon"]), path, kind, group="day/Grid", mode="a")
    store = ingest(tmp_path).open()
    equal(store.fields[0, :, 0], source.tas)
    equal(store.lat, source.lat)
    save(field(start=9), path, kind, group="night", mode="a")
    with pytest.raises(FirnlineError, match="day/Grid, night") as refusal:
        ingest(tmp_path)
    equal(ingest(tmp_path, **advice(refusal.value)).open().fields[0, :, 0], source.tas)
    equal(ingest(tmp_path, group="/night").open().fields[0, :, 0], field(start=9).tas)


def test_a_file_for_each_station_with_its_own_period(tmp_path):
    for name, row, start in (("g10", 0, 0), ("g2", 1, 3), ("g2", 1, 6), ("far", 2, 0)):
        source = field(3, start=start).isel(lat=row, lon=1).assign(area=row * 7.0)
        save(source, tmp_path / f"{name}_{start}.nc")
    with pytest.raises(FirnlineError, match=r"put {station} in the pattern"):
        ingest(tmp_path)
    settings = {"files": "{station}_*.nc", "static": "area", "region": {"lat": [-90, 20]}}
    store = ingest(tmp_path, **settings).open()
    assert list(store.station.values) == ["g2", "g10"]
    equal(store.lat, [15, -30])
    equal(store.static[0, :, 0], [7, 0])
    equal(store.fields[0, 2:4, 0, :, 0], [[np.nan, 201], [311, np.nan]])
    assert store.present.values.tolist() == [[True] * 9]


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
def test_file_compressed_as_a_whole(packer, kind, tmp_path):
    path = save(field(), tmp_path / "a.nc", kind)
    path.write_bytes(packer.compress(path.read_bytes()))
    result = ingest(tmp_path)
    equal(result.open().fields[0, :, 0], field().tas)
    assert not (result.path / "ingest/unpacked").exists()


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(
    ("sizes", "kind"), [((1, 5, 7), "f4"), ((4, 2, 3), "f8"), ((3, 5, 7), "i2")]
)
def test_zlib_chunks_read_directly(sizes, kind, shuffle, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "SMALL_BYTES", 0)
    monkeypatch.setattr(chunks, "_SMALLEST_BYTES", 0)
    monkeypatch.setattr(
        "firnline.data.ingest.groups.Groups.variable", None
    )  # The other way to read.
    source = field(10, 5, 7)
    options = {"zlib": True, "shuffle": shuffle, "chunksizes": sizes, "dtype": kind}
    path = save(source, tmp_path / "a.nc", encoding={"tas": options})
    equal(ingest(tmp_path).open().fields[0, :, 0], source.tas)
    part = ingest(tmp_path, period=["2000-01-03", 2001], region={"lat": [0, 90]}).open()
    equal(part.fields[0, :, 0], source.tas[2:, 2:])
    with h5py.File(path) as file:
        chunk = file["tas"].id.get_chunk_info(1)
    with path.open("r+b") as file:
        file.seek(chunk.byte_offset + chunk.size // 2)
        file.write(b"damage")
    with pytest.raises(FirnlineError, match="damaged"):
        ingest(tmp_path)


@pytest.mark.parametrize("kind", ["u1", "<i2", ">i2", "<f4", ">f4", "<f8"])
def test_any_part_of_shuffled_chunks_is_what_hdf5_reads(kind, tmp_path):
    random, shape = np.random.default_rng(0), (3, 401, 333)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for number, sizes in enumerate([(1, 401, 333), (2, 300, 200), (3, 61, 47)]):
            values = random.integers(0, 100, shape).astype(kind)
            file.create_dataset(
                f"v{number}", data=values, chunks=sizes, compression=1, shuffle=True
            )
    with h5py.File(tmp_path / "a.h5") as file:
        for name, variable in file.items():
            direct = chunks.ZlibChunks.of(file, name, shape)
            parts = [[sorted(random.choice(n + 1, 2, False)) for n in shape] for _ in range(8)]
            for part in [*parts, [(0, n) for n in shape], [(1, 2)] * 3]:
                index = tuple(slice(int(first), int(stop)) for first, stop in part)
                np.testing.assert_array_equal(direct.read(index), variable[index], strict=True)


def gauges(names, steps=range(4)):
    source = field(len(steps), len(names), 1).isel(lon=0, drop=True).rename(lat="station")
    clock = ("time", list(steps), source.time.attrs)
    return source.assign_coords(station=list(names), time=clock)


@pytest.mark.parametrize("listed", ["cab", "dcab"])
def test_stations_take_their_positions_by_name(tmp_path, listed):
    save(gauges("abc"), tmp_path / "a.nc")
    places = ("station", ["abcd".index(name) for name in listed])
    table = xr.Dataset({"lat": places, "lon": places}, {"station": list(listed)})
    save(table, tmp_path / "static/table.nc")
    opened = open_dataset(ingest(tmp_path, static_files="static/*").path)
    equal(opened.lat.sel(station=list("abc")), [0, 1, 2])
    equal(opened.tas.sel(station="c")[0, 0], 20)


def test_a_station_is_placed_by_the_attributes_of_any_of_its_files(tmp_path):
    for name, start, attrs in [
        ("a_1", 0, {}),
        ("a_2", 4, {"Latitude": "46.5", "Longitude": 8.25}),
        ("a_3", 8, {}),
        ("b_1", 0, {"geospatial_lat_min": -3.0, "geospatial_lon_min": -60.0}),
        ("c_1", 0, {"latitude": "unknown", "longitude": "unknown"}),
    ]:
        source = gauges("x", range(start, start + 4)).isel(station=0, drop=True)
        save(source.assign_attrs(attrs), tmp_path / f"{name}.nc")
    opened = open_dataset(ingest(tmp_path, files="{station}_?.nc").path)
    equal([opened.lat, opened.lon], [[46.5, -3, np.nan], [8.25, -60, np.nan]])
    equal(opened.tas.sel(station="a")[0], [0, 100, 200, 300] * 3)


def test_a_station_with_longer_steps_is_refused_and_one_with_gaps_is_not(tmp_path):
    save(gauges("x", range(30)), tmp_path / "a.nc")
    save(gauges("x", [0, 7, 14]), tmp_path / "b.nc")
    assert "(station b)" in refused(tmp_path, "unlike-steps", files="{station}.nc")
    save(gauges("x", [0, 7, 9, 20]), tmp_path / "b.nc")
    assert ingest(tmp_path, files="{station}.nc").open().sizes["time"] == 30


def tile():
    """As FV3 writes it."""
    source = field(2, 3, 3).rename(lat="grid_yt", lon="grid_xt")
    units = {"grid_yt": "degrees_N", "grid_xt": "degrees_E"}
    return source.assign_coords({n: (n, [1.0, 2, 3], {"units": u}) for n, u in units.items()})


def test_tiles_take_their_positions_from_a_file_each(tmp_path):
    lat = np.arange(18.0).reshape(2, 3, 3) + 40
    for number in (0, 1):
        save(tile(), tmp_path / f"atmos.tile{number}.nc")
        spec, dims = tile().drop_dims("time"), ("grid_yt", "grid_xt")
        spec["grid_latt"] = dims, lat[number], {"units": "degrees_N"}
        spec["grid_lont"] = dims, 2 * lat[number], {"units": "degrees_E"}
        save(spec, tmp_path / f"spec.tile{number}.nc")
    assert "No latitude or longitude" in ingest(tmp_path, files="atmos.tile0.nc").warnings
    result = ingest(tmp_path, files="atmos.{station}.nc", static_files="spec.{station}.nc")
    opened = open_dataset(result.path)
    equal([opened.lat, opened.lon], [lat.ravel(), 2 * lat.ravel()])
    equal(opened.tas[0, 1], np.tile(tile().tas[1].values.ravel(), 2))
    assert not result.warnings


def ocean(land=None):
    """With the positions that NEMO gives to the land that it does not compute."""
    lat, lon = np.meshgrid(np.arange(30.0, 38), np.arange(100.0, 108), indexing="ij")
    if land is not None:
        lat[2:5, 2:5] = lon[2:5, 2:5] = land
    source = field(2, 8, 8).drop_vars(["lat", "lon"]).rename(lat="y", lon="x")
    return source.assign_coords(nav_lat=(("y", "x"), lat), nav_lon=(("y", "x"), lon))


@pytest.mark.parametrize("land", [0, -1])
def test_land_without_positions_leaves_the_coasts_weights_and_the_mesh_alone(tmp_path, land):
    save(ocean(land), tmp_path / "a.nc")
    save(ocean().isel(time=0, drop=True).rename(tas="depth"), tmp_path / "static/mesh.nc")
    opened = open_dataset(ingest(tmp_path, static=["depth"], static_files="static/*").path)
    equal(opened.depth, ocean().tas[0])
    weights = area_weights("curvilinear", opened.lat.values, opened.lon.values)
    cosines = np.cos(np.radians(ocean().nav_lat.values))
    np.testing.assert_allclose(weights, cosines / cosines.mean(), rtol=0.05)


def test_dates_as_text_follow_the_calendar_that_mpas_names(tmp_path):
    source = gauges("ab", range(3)).drop_vars("time").rename(time="Time")
    days = [f"2000-{day}_00:00:00" for day in ("02-27", "02-28", "03-01")]
    source["xtime"] = "Time", np.array(days, "S64")
    save(source.assign_attrs(config_calendar_type="gregorian_noleap"), tmp_path / "a.nc")
    equal(ingest(tmp_path).open().present, [[True] * 3])


@pytest.mark.parametrize("name", ["gauge_id", "basin", "ID"])
def test_stations_without_positions_are_joined_by_their_ids(tmp_path, name):
    for file, steps, order in (("a", range(4), [0, 1, 2]), ("b", range(4, 8), [2, 0, 1])):
        source = gauges("abc", steps).isel(station=order).rename_dims(station="n")
        save(
            source.drop_indexes("station", errors="ignore").rename(station=name),
            tmp_path / f"{file}.nc",
        )
    opened = open_dataset(ingest(tmp_path).path)
    equal(opened.tas.sel(station="c")[0], [20, 120, 220, 320] * 2)
