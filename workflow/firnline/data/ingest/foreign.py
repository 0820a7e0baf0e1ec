"""Naming a format that is not read, with a way to convert it."""

import re

_GDAL = "Convert it with `gdal_translate -of netCDF IN OUT.nc`"
_XARRAY = "Open it with {}, and save it with xarray's `to_netcdf`"
_FORMATS = (
    (rb"II[*+]\0|MM\0[*+]", "a TIFF or GeoTIFF", f"{_GDAL}, and put {{date}} in the pattern"),
    (rb"\x0e\x03\x13\x01", "HDF4 or HDF-EOS 2", f"{_GDAL}, or with `h4tonccf`"),
    (rb"\0\0\0\x0cjP  ", "JPEG 2000", _GDAL),
    (rb"(?i:ncols)\s+\d+\s+(?i:nrows)", "an ESRI ASCII grid", _GDAL),
    (
        rb'\s*\{.*"(refs|[^"]*\.z(group|array|attrs))"\s*:',
        "a kerchunk reference file",
        "Name the files that it refers to in `files`",
    ),
    (
        rb'\s*(\[\s*)?\{\s*"',
        "JSON",
        "Save its rows as CSV, as with pandas' `read_json` and `to_csv`",
    ),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch its content with `git lfs pull`"),
    (rb"\xd0\xcf\x11\xe0", "an Excel workbook", "Save its sheet as CSV"),
    (
        rb"\xff\xfe|\xfe\xff",
        "text in UTF-16",
        "Set `table: {encoding: utf-16}`, or save it as UTF-8",
    ),
    (rb"ARROW1", "an Arrow or Feather table", "Save it with pandas' `to_parquet`"),
    (rb"SQLite format 3", "an SQLite database or GeoPackage", "Export its table as CSV"),
    (rb"\0\0\x27\x0a", "a shapefile", "Export its table with `ogr2ogr -f CSV OUT.csv IN.shp`"),
    (rb"\x93NUMPY", "a NumPy array, which has no dates", _XARRAY.format("`numpy.load`")),
    (rb"MATLAB \d", "a MATLAB file", _XARRAY.format("`scipy.io.loadmat`")),
    (rb"\0\0\x01\0|\0\x01\0\0", "a Met Office PP file, it seems", "Convert it with `iris.save`"),
    (rb".{0,64}BUFR...[\x02-\x04]", "BUFR", "Save it as CSV, as with `pdbufr.read_bufr`"),
    (
        rb"(\*[^\n]*\n)*(?i:dset) ",
        "a GrADS descriptor",
        "Convert it with `cdo -f nc import_binary IN.ctl OUT.nc`",
    ),
    (
        rb".{257}ustar|\x1f\x9d|PK[\x03\x05]|7z\xbc\xaf|Rar!|\x28\xb5\x2f\xfd",
        "an archive of a kind that is not read",
        "Unpack it first",
    ),
)
_SIGNATURES = [re.compile(signature, re.DOTALL) for signature, _, _ in _FORMATS]


def describe_foreign(head: bytes) -> str | None:
    """What a file is that starts with these bytes, and what to do about it."""
    for signature, (_, name, advice) in zip(_SIGNATURES, _FORMATS, strict=True):
        if signature.match(head):
            return f"This is {name}. {advice}."
    return None
