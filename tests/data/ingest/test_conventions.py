"""Synthetic files in the less common layouts and conventions of real products."""

import zipfile

import eccodes
import h5py
import hdf5plugin
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal

from firnline.core.errors import FirnlineError
from firnline.data.ingest.chunks import ZlibChunks
from tests.data.ingest.jobs import advice, ingest

DAYS = pd.date_range("2001-01-01", periods=4)
DIMS = ("time", "lat", "lon")
GRID = {"time": DAYS, "lat": [-1.0, 0.0, 1.0], "lon": [0.0, 1.0, 2.0, 3.0]}
COUNTS = np.arange(48).reshape(4, 3, 4)


def netcdf(folder, raw, **attrs):
    """With the numbers stored as they are."""
    xr.Dataset(coords=GRID).to_netcdf(folder / "a.nc")
    with netCDF4.Dataset(folder / "a.nc", "a") as file:
        variable = file.createVariable("tas", raw.dtype, DIMS)
        variable[...] = raw
        variable.setncatts(attrs)


def values(folder, **settings):
    return ingest(folder, **settings).open().fields.values[0, :, 0]


def test_unsigned_false(tmp_path):
    frost = (COUNTS - 20).astype("i1")
    netcdf(tmp_path, frost.view("u1"), _Unsigned="false", missing_value=np.uint8(236))
    assert_array_equal(values(tmp_path), np.where(frost == -20, np.nan, frost))


@pytest.mark.parametrize("units", ["%", "1"])
def test_flags_among_measurements_are_missing(tmp_path, units):
    raw = np.where(COUNTS % 7 == 3, 254, COUNTS).astype("u1")
    netcdf(tmp_path, raw, units=units, flag_values=np.uint8([0, 254]), flag_meanings="no_ice land")
    assert_array_equal(values(tmp_path), np.where(raw == 254, np.nan, raw))


@pytest.mark.parametrize("units", ["", "code table (4.201)"])
def test_flags_of_a_map_of_classes_are_its_data(tmp_path, units):
    raw = (COUNTS % 3).astype("u1")
    netcdf(
        tmp_path, raw, units=units, flag_values=np.uint8([0, 1, 2]), flag_meanings="sea land ice"
    )
    assert_array_equal(values(tmp_path), raw)


@pytest.mark.parametrize(
    ("offset", "units", "first"), [(-15000.0, "K", 250), (150.0, "K", 250), (0.49, "1", 100.49)]
)
def test_offset_of_a_file_from_hdf4(tmp_path, offset, units, first):
    raw = (10000 + COUNTS).astype("i2")
    netcdf(tmp_path, raw, units=units, scale_factor=0.01, add_offset=offset, calibrated_nt=22)
    assert_allclose(values(tmp_path), first + COUNTS / 100, rtol=1e-6)


def test_unclear_offset_of_a_file_from_hdf4_is_refused(tmp_path):
    netcdf(tmp_path, COUNTS.astype("i2"), scale_factor=0.5, add_offset=-10.0, calibrated_nt=22)
    with pytest.raises(FirnlineError, match="came from HDF4") as refusal:
        ingest(tmp_path)
    assert_array_equal(values(tmp_path, **advice(refusal.value)), (COUNTS + 10) / 2)
    assert_array_equal(values(tmp_path, packing={"tas": "divide"}), (COUNTS + 10) * 2)


def zarr2(folder, name, data, units):
    group = zarr.open_group(folder / "a.zarr", mode="w", zarr_format=2)
    axes = {"time": (np.arange(4), "days since 2001-01-01")}
    axes |= {"lat": (GRID["lat"], "degrees_north"), "lon": (GRID["lon"], "degrees_east")}
    for key, (array, said) in (axes | {name: (data, units)}).items():
        attributes = {"_ARRAY_DIMENSIONS": DIMS if key == name else [key], "units": said}
        group.create_array(key, data=np.asarray(array), attributes=attributes)
    return {"files": "a.zarr", "variables": name}


def test_default_fill_value_of_zarr_2(tmp_path):
    data = np.where(COUNTS % 4, 280.0 + COUNTS, 0)
    masked = np.where(data, data, np.nan)
    rain = ingest(tmp_path, **zarr2(tmp_path, "rain", data - 279 * (data > 0), "mm/day")).open()
    assert (rain.fields == 0).sum() == 12
    assert_array_equal(rain.lat, GRID["lat"])
    assert_array_equal(values(tmp_path, **zarr2(tmp_path, "sst", data, "K")), masked)
    settings = zarr2(tmp_path, "sst", data, "degC")
    with pytest.raises(FirnlineError, match="fill_value"):
        ingest(tmp_path, **settings)
    assert_array_equal(values(tmp_path, zero_fill={"sst": "missing"}, **settings), masked)


@pytest.mark.parametrize("indexed", [False, True])
def test_ragged_stations(tmp_path, indexed):
    order = [2, 0, 4, 1, 3] if indexed else slice(None)
    stations, days = np.array([0, 0, 0, 1, 1])[order], np.array([0, 1, 2, 2, 3])[order]
    index = ("station", [3, 2], {"sample_dimension": "obs"})
    if indexed:
        index = ("obs", stations, {"instance_dimension": "station"})
    variables = {
        "index": index,
        "tas": ("obs", 10.0 * stations + days),
        "area": ("station", [5, 6]),
    }
    names = ("station", ["b", "a"], {"cf_role": "timeseries_id"})
    places = {"name": names, "lat": ("station", [46.0, 47]), "lon": ("station", [7.0, 8])}
    xr.Dataset(variables, places | {"time": ("obs", DAYS[days])}).to_netcdf(tmp_path / "a.nc")
    data = ingest(tmp_path, static="area").open().isel(member=0, x=0)
    assert list(data.station) == ["a", "b"]
    assert_array_equal(data.fields[:, 0].T, [[np.nan, np.nan, 12, 13], [0, 1, 2, np.nan]])
    assert_array_equal([data.lat, data.static[0]], [[47, 46], [6, 5]])


def test_point_below_a_satellite_is_no_position_of_its_image(tmp_path):
    below = {"sub_lat": ((), 0.0, {"units": "degrees_north"})}
    below |= {"sub_lon": ((), -75.0, {"units": "degrees_east"})}
    image = xr.Dataset({"tas": (("time", "y", "x"), COUNTS * 1.0), **below}, {"time": DAYS})
    image.to_netcdf(tmp_path / "a.nc")
    data = ingest(tmp_path).open()
    assert_array_equal(data.fields[0, :, 0], COUNTS)
    assert data.lat.isnull().all()


@pytest.mark.parametrize("compression", [hdf5plugin.LZ4(), hdf5plugin.Bitshuffle()])
def test_filters_that_the_netcdf_library_lacks(tmp_path, compression):
    xr.Dataset(coords=GRID).to_netcdf(tmp_path / "a.nc")
    with h5py.File(tmp_path / "a.nc", "a") as file:
        file.create_dataset("unused", data=np.ones(2**20))  # A small file is read in another way.
        stored = file.create_dataset("tas", data=COUNTS * 1.0, compression=compression)
        for dim, name in zip(stored.dims, DIMS, strict=True):
            dim.attach_scale(file[name])
    assert_array_equal(values(tmp_path), COUNTS)


def test_chunks_that_are_not_plain_are_left_to_the_library(tmp_path):
    shape, shifted = (100, 100), h5py.h5t.STD_I16LE.copy()
    shifted.set_precision(12)
    shifted.set_offset(4)
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_chunk((64, 64))
    settings.set_deflate(1)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name, kind in ((b"shifted", shifted), (b"plain", h5py.h5t.STD_I16BE)):
            h5py.h5d.create(file.id, name, kind, h5py.h5s.create_simple(shape), settings)
            file[name][...] = 7
        assert ZlibChunks.of(file, "shifted", shape) is None
        file["plain"].id.write_direct_chunk((64, 64), bytes(2 * 64 * 64))
        chunks = ZlibChunks.of(file, "plain", shape)
        assert_array_equal(chunks.read((slice(0, 64), slice(0, 100))), 7)
        assert chunks.read((slice(0, 100), slice(0, 100))) is None


def test_anemoi_store(tmp_path):
    data = np.arange(1, 4 * 2 * 2 * 3 + 1, dtype="f4").reshape(4, 2, 2, 3)
    group = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2)
    arrays = {"data": data, "dates": DAYS.values.astype("M8[s]")}
    arrays |= {"latitudes": np.array([10.0, 0, 0]), "longitudes": np.array([0.0, 0, 180])}
    for name, array in arrays.items():
        group.create_array(name, data=array)
    group.attrs.update(variables=["msl", "2t"], missing_dates=["2001-01-02T00:00:00"])
    stored = ingest(tmp_path, files="a.zarr", variables="2t").open()
    assert_array_equal(stored.present, [[True, False, True, True]] * 2)
    assert_array_equal(stored.fields[1, [0, 2, 3], 0, :, 0], data[[0, 2, 3], 1, 1])
    assert_array_equal(stored.lat, [10, 0, 0])


def grib(path, *messages):
    with path.open("wb") as file:
        for number, keys in enumerate(messages):
            handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
            eccodes.codes_set_key_vals(handle, {"centre": "kwbc", **keys})
            size = eccodes.codes_get_size(handle, "values")
            eccodes.codes_set_values(handle, np.full(size, float(number)))
            eccodes.codes_write(handle, file)
            eccodes.codes_release(handle)


RATE = {"parameterCategory": 1, "parameterNumber": 7}
MEAN = {"productDefinitionTemplateNumber": 8, **RATE, "stepType": "avg", "stepRange": "0-6"}
MEMBERS = [{"productDefinitionTemplateNumber": 2, **RATE, "derivedForecast": n} for n in (4, 0)]


@pytest.mark.parametrize(
    ("messages", "key", "kept"), [([RATE, MEAN], "stepType", 1), (MEMBERS, "derivedForecast", 0)]
)
def test_grib_messages_that_share_a_name(tmp_path, messages, key, kept):
    grib(tmp_path / "a.grib", *messages)
    settings = {"files": "*.grib", "variables": "prate", "overlap": "first"}
    with pytest.raises(FirnlineError, match=key) as refusal:
        ingest(tmp_path, **settings)
    assert_array_equal(np.unique(values(tmp_path, **settings, **advice(refusal.value))), [kept])


def test_grib_files_of_instants_and_of_means(tmp_path):
    grib(tmp_path / "a.grib", RATE)
    grib(tmp_path / "b.grib", MEAN)
    with pytest.raises(FirnlineError, match="stepType: avg"):
        ingest(tmp_path, files="*.grib", variables="prate")


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"II*\0\x08\0\0\0", "GeoTIFF.*gdal_translate"),
        (b"\x0e\x03\x13\x01\0", "HDF4"),
        (b'{"version": 1, "refs": {".zgroup": "{}"}}', "kerchunk"),
        ("date,tas\n".encode("utf-16"), "encoding: utf-16"),
        (None, "workbook"),
    ],
)
def test_format_that_is_not_read_is_named(tmp_path, content, name):
    with zipfile.ZipFile(tmp_path / "a.nc", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "")
    if content:
        (tmp_path / "a.nc").write_bytes(content)
    with pytest.raises(FirnlineError, match=name):
        ingest(tmp_path)
