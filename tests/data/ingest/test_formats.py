"""Each format, known by its content, and each way in which its bytes can be wrong."""

import gzip
import zipfile

import netCDF4
import numpy as np
import pytest

from firnline.core.checksums import file_sha256, tree_checksums
from firnline.core.errors import FirnlineError
from firnline.core.records import sources
from firnline.data.ingest import formats
from firnline.data.ingest.classic import promised_size
from tests.data.ingest.archives import dates, field, grib_message, save
from tests.data.ingest.jobs import ingest, refused

CLASSIC = ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF3_64BIT_DATA"]
FRAME = np.arange(12.0).reshape(3, 4)


def values(result):
    return result.open().fields.values[0, :, 0]


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("kind", [*CLASSIC, "NETCDF4", "NETCDF4_CLASSIC", "zarr2", "zarr3"])
def test_format_is_known_by_content_and_left_untouched(kind, small, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "SMALL_BYTES", 2**20 if small else 0)
    source = field()
    source.tas[1, 2, 3] = np.nan
    path = save(source, tmp_path / "in/a.grib", kind, encoding={"tas": {"_FillValue": -999.0}})
    before = tree_checksums(tmp_path / "in")
    result = ingest(tmp_path, files="in/*")
    np.testing.assert_array_equal(values(result), source.tas)
    assert tree_checksums(tmp_path / "in") == before
    assert sources.read_checksums(result.folder) == {"in/a.grib": sources.checksum(path)}
    assert result.outcome.outputs == {
        f"data.zarr/{name}": sha256
        for name, sha256 in tree_checksums(result.path / "data.zarr").items()
    }


def test_cds_zip_saved_as_nc(tmp_path):
    with zipfile.ZipFile(tmp_path / "download.nc", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(save(field(), tmp_path / "x/a"), "data_stream-oper_stepType-instant.nc")
        archive.write(save(field(name="pr") * 2, tmp_path / "x/b"), "accumulated/data.nc")
        archive.writestr("licence.txt", "text")
    result = ingest(tmp_path, variables=["pr", "tas"])
    np.testing.assert_array_equal(result.open().fields[0, :, 0], field().tas * 2)
    np.testing.assert_array_equal(result.open().fields[0, :, 1], field().tas)
    assert not (result.path / "ingest/unpacked").exists()
    listed = sources.read_checksums(result.folder)
    assert listed == {"download.nc": file_sha256(tmp_path / "download.nc")}


@pytest.mark.parametrize("kind", [*CLASSIC, "NETCDF4"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
def test_truncated_netcdf(kind, unlimited, tmp_path):
    whole = save(field(), tmp_path / "whole", kind, unlimited_dims=unlimited).read_bytes()
    if kind in CLASSIC:
        with (tmp_path / "whole").open("rb") as file:
            assert promised_size(file) == len(whole)
    for name, size in (("byte", len(whole) - 1), ("half", len(whole) // 2), ("header", 40)):
        (tmp_path / f"{name}.nc").write_bytes(whole[:size])
    with pytest.raises(FirnlineError, match="truncated") as refusal:
        ingest(tmp_path)
    assert all(f"{name}.nc" in str(refusal.value) for name in ("byte", "half", "header"))
    assert "No file has" not in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"<html>403 Forbidden", "not NetCDF, GRIB or Zarr.*403"),
        (gzip.compress(b"CDF\x01" + bytes(999))[:-12], "truncated or damaged"),
        (b"PK\x03\x04 half a zip", "truncated or damaged"),
    ],
    ids=["empty", "html", "gzip", "zip"],
)
def test_failed_download(content, cause, tmp_path):
    save(field(), tmp_path / "good.nc")
    (tmp_path / "bad.nc").write_bytes(content)
    with pytest.raises(FirnlineError, match=f"bad.nc: .*{cause}"):
        ingest(tmp_path)


def test_damaged_compressed_values(tmp_path):
    source = field(40, 20, 20)
    source.tas[:] = np.random.default_rng(0).random(source.tas.shape)
    path = save(source, tmp_path / "a.nc", encoding={"tas": {"zlib": True}})
    content = bytearray(path.read_bytes())
    content[30000:30100] = bytes(100)
    path.write_bytes(content)
    with pytest.raises(FirnlineError, match=r"a\.nc: This is truncated or damaged"):
        ingest(tmp_path)


def write_raw(path, raw, kind="NETCDF4", steps=None, options=None, **attributes):
    with netCDF4.Dataset(path, "w", format=kind) as file:
        file.createDimension("time", None)
        file.createDimension("station", len(raw))
        file.createVariable("time", "f8", "time").units = "days since 2000-01-01"
        file["time"][:] = np.arange(steps or 1)
        fill = attributes.pop("_FillValue", None)
        dims = ("time", "station")
        tas = file.createVariable("tas", raw.dtype, dims, fill_value=fill, **options or {})
        tas.set_auto_maskandscale(False)
        tas[0] = raw
        tas.setncatts(attributes)


NAN = np.nan
PACKINGS = {
    "scale": (
        np.int16([1, -9]),
        {"scale_factor": 0.5, "add_offset": 9, "_FillValue": -9},
        [9.5, NAN],
    ),
    "two fills": (np.float32([1, -9, -8]), {"_FillValue": -9, "missing_value": -8}, [1, NAN, NAN]),
    "double fill": (np.float32([1, 1e20]), {"missing_value": 1e20}, [1, NAN]),
    "text fill": (np.float32([1, -999]), {"missing_value": "-999.f"}, [1, NAN]),
    "default fill": (np.float32([1, netCDF4.default_fillvals["f4"]]), {}, [1, NAN]),
    "unsigned": (np.int8([1, -56, -1]), {"_Unsigned": "true", "_FillValue": -1}, [1, 200, NAN]),
    "range": (np.float32([0, 5, 9]), {"valid_range": np.float32([0, 5])}, [0, 5, NAN]),
    "minimum": (np.int16([-1, 7]), {"valid_min": np.int16(0), "scale_factor": 2.0}, [NAN, 14]),
    "physical range": (
        np.int16([-900, 900, 2000]),
        {"valid_range": np.float32([150, 350]), "scale_factor": 0.1, "add_offset": 250},
        [160, 340, NAN],
    ),
}


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("case", PACKINGS)
def test_packing_and_fill_values(case, kind, tmp_path):
    raw, attributes, expected = PACKINGS[case]
    write_raw(tmp_path / "a.nc", raw, kind, **attributes)
    np.testing.assert_allclose(values(ingest(tmp_path))[0, :, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("small", [True, False])
@pytest.mark.parametrize("options", [{"endian": "big"}, {"zlib": True}, {"compression": "zstd"}])
def test_storage_options(options, small, tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "SMALL_BYTES", 2**20 if small else 0)
    raw = np.arange(500, dtype=">f4" if "endian" in options else "f4")
    write_raw(tmp_path / "a.nc", raw, options=options)
    np.testing.assert_array_equal(values(ingest(tmp_path))[0, :, 0], raw)


def test_steps_that_were_never_written_are_absent(tmp_path):
    write_raw(tmp_path / "a.nc", np.float32([1, 2]), steps=3)
    assert ingest(tmp_path).open().present.values.tolist() == [[True, False, False]]


def test_undeclared_fill_value_is_reported(tmp_path):
    write_raw(tmp_path / "a.nc", np.float32([1, 1e20]))
    assert "tas holds 1e+20" in refused(tmp_path, "missing-code")


def test_each_file_has_its_own_packing_and_overlaps_agree_within_it(tmp_path):
    for start, scale in ((0, 0.013), (4, 0.047)):
        packed = {"dtype": "i2", "scale_factor": scale, "add_offset": 400.0, "_FillValue": -32767}
        save(field(start=start), tmp_path / f"{start}.nc", encoding={"tas": packed})
    np.testing.assert_allclose(values(ingest(tmp_path)), field(10).tas, atol=0.024)


@pytest.mark.parametrize("edition", [1, 2])
def test_grib_levels_steps_and_masks(edition, tmp_path):
    masked = np.where(FRAME == 5, np.nan, FRAME)
    messages = [
        grib_message(masked + level + step, edition, shortName="t", level=level, step=step)
        for step in (6, 0)
        for level in (850, 500, 300)
    ]
    messages += [
        grib_message(FRAME, edition, typeOfLevel="surface", shortName="2t", step=s) for s in (0, 6)
    ]
    (tmp_path / "a.nc").write_bytes(b"".join(messages))
    store = ingest(tmp_path, variables=["t2m", "t"], levels=[500, 850]).open()
    assert list(store.channel.values) == ["t2m", "t_500", "t_850"]
    assert dates(store) == ["2000-01-01", "2000-01-01T06:00:00"]
    assert store.lat.values.tolist() == [20, 10, 0]
    np.testing.assert_allclose(store.fields[0, 1], [FRAME, masked + 506, masked + 856], atol=1e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.nc", "results"]


def test_grib_members_and_column_order(tmp_path):
    ensemble = {"productDefinitionTemplateNumber": 1, "shortName": "t"}
    (tmp_path / "a.nc").write_bytes(
        grib_message(FRAME + 10, **ensemble, number=10, jPointsAreConsecutive=1)
        + grib_message(FRAME + 2, **ensemble, number=2)
    )
    store = ingest(tmp_path, variables="t").open()
    assert list(store.member.values) == ["2", "10"]
    np.testing.assert_allclose(store.fields[:, 0, 0], [FRAME + 2, FRAME + 10], atol=1e-3)


def test_grib_message_with_two_fields(tmp_path):
    u, v = grib_message(FRAME, shortName="u"), grib_message(-FRAME, shortName="v")
    at = 16
    while v[at + 4] != 4:
        at += int.from_bytes(v[at : at + 4], "big")
    body = u[16:-4] + v[at:]
    (tmp_path / "a.nc").write_bytes(u[:8] + (len(body) + 16).to_bytes(8, "big") + body)
    store = ingest(tmp_path, variables=["u", "v"]).open()
    np.testing.assert_allclose(store.fields[0, 0], [FRAME, -FRAME], atol=1e-3)


def test_grib_kinds_of_level(tmp_path):
    (tmp_path / "a.nc").write_bytes(
        grib_message(FRAME, shortName="t")
        + grib_message(FRAME + 1, shortName="t", typeOfLevel="tropopause", level=0)
    )
    with pytest.raises(FirnlineError, match=r"axes: {level: tropopause}"):
        ingest(tmp_path, variables="t")
    chosen = ingest(tmp_path, variables="t", axes={"level": "tropopause"})
    np.testing.assert_allclose(values(chosen)[0], FRAME + 1, atol=1e-3)
    np.testing.assert_allclose(values(ingest(tmp_path, variables="t", levels=500))[0], FRAME)


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("kept", [2, 6, 60, -1])
def test_truncated_grib(edition, kept, tmp_path):
    first, second = (grib_message(FRAME, edition, shortName="t", step=s) for s in (0, 6))
    (tmp_path / "a.nc").write_bytes(first + second[:kept])
    with pytest.raises(FirnlineError, match=r"a\.nc: This is truncated"):
        ingest(tmp_path, variables="t")
