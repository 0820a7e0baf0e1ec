"""Opening a source by what it holds, whatever it is called."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.files import scratch_name
from firnline.data.ingest.arrays import ArrayReader
from firnline.data.ingest.classic import promised_size
from firnline.data.ingest.foreign import describe_foreign
from firnline.data.ingest.series import Contents, Reader, Scanner, Sought
from firnline.data.ingest.variables import open_netcdf
from firnline.data.ingest.zarr_stores import open_zarr

SMALL_BYTES = 4 * 2**20
"""A file up to this size is read whole, which costs a shared file system one request."""

_HDF5 = b"\x89HDF\r\n\x1a\n"
_HEAD_BYTES = 2048 + len(_HDF5)
_PACKED: dict[bytes, Callable[..., Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
}
_DAMAGE = (
    *(OSError, ValueError, RuntimeError, IndexError, KeyError),
    *(EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
)


def _format(head: bytes) -> str | None:
    if head[:4] in (b"CDF\x01", b"CDF\x02", b"CDF\x05"):
        return "classic"
    if any(head.startswith(_HDF5, start) for start in (0, 512, 1024, 2048)):
        return "hdf5"
    if head.startswith(b"PK\x03\x04"):
        return "zip"
    if head.startswith(tuple(_PACKED)):
        return "packed"
    if head.startswith(b"PAR1"):
        return "parquet"
    start = head.find(b"GRIB")  # A bulletin's heading may come first.
    return "grib" if start >= 0 and head[start + 7 : start + 8] in (b"\x01", b"\x02") else None


@contextlib.contextmanager
def _refusing_damage() -> Iterator[None]:
    try:
        yield
    except PermissionError:
        raise FirnlineError("You may not read this. Ask its owner, or leave it out.") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise FirnlineError(
            f"This is truncated or damaged ({cause}). Fetch it again, or leave it out."
        ) from None


class FileReaders:
    """One listed file. A zip has a part for each file in it; anything else has the one part ''."""

    def __init__(self, path: Path, size: int, unpacked: Path) -> None:
        self._path, self._unpacked = path, unpacked
        self.content: bytes | None = None
        self._head = b""
        self.is_folder = path.is_dir()
        if not self.is_folder:
            with _refusing_damage(), path.open("rb") as file:
                self.content = file.read() if size <= SMALL_BYTES else None
                self._head = (self.content or file.read(_HEAD_BYTES))[:_HEAD_BYTES]

    def parts(self) -> list[str]:
        if _format(self._head) != "zip":
            return [""]
        found = []
        with _refusing_damage(), zipfile.ZipFile(self._path) as archive:
            names = sorted(n for n in archive.namelist() if not n.startswith("__MACOSX/"))
            for name in names:
                with archive.open(name) as file:
                    if _format(file.read(_HEAD_BYTES)) not in (None, "zip", "parquet"):
                        found.append(name)
        if "xl/workbook.xml" in names or "content.xml" in names:
            raise FirnlineError("This is an Excel or other workbook. Save its sheet as CSV.")
        # A table beside NetCDF or GRIB files only describes them.
        found = found or [name for name in names if name.lower().endswith((".csv", ".parquet"))]
        if not found:
            holds = "no NetCDF, GRIB or CSV file"
            if any(name.endswith((".zgroup", "zarr.json")) for name in names):
                holds = "a Zarr store"
            raise FirnlineError(f"This zip holds {holds}. Unpack it, or leave it out.")
        return found

    def scan(self, part: str, wanted: Sought) -> Contents:
        plain = self._plain(part)
        with _refusing_damage():
            if not plain.is_folder and _format(plain._head) in (None, "parquet"):
                return plain._scan_table(wanted)
            with plain._reader() as reader:
                return reader.scan(wanted)

    @contextlib.contextmanager
    def open(self, part: str) -> Iterator[Reader]:
        """Not for a table, whose values only `scan` reads."""
        plain = self._plain(part)
        with _refusing_damage(), plain._reader() as reader:
            yield reader

    def _plain(self, part: str) -> "FileReaders":
        """A part as a file that is not packed."""
        if not part and _format(self._head) != "packed":
            return self
        path = self._unpack(part)
        return FileReaders(path, path.stat().st_size, self._unpacked)._plain("")

    def _scan_table(self, wanted: Sought) -> Contents:
        from firnline.data.ingest.tables.reader import scan_table  # Arrow takes memory to load.

        head, parquet = self._head, _format(self._head) == "parquet"
        if not head:
            raise FirnlineError("This file is empty. Fetch it again, or leave it out.")
        is_wide = wanted.config.table.encoding.startswith(("utf-16", "utf-32"))
        if not is_wide and (foreign := describe_foreign(head)):
            raise FirnlineError(foreign)
        is_table = (
            parquet
            or is_wide
            or not (b"\0\0" in head or head.lstrip().startswith((b"<!", b"<?", b"<h")))
        )
        if is_table and (contents := scan_table(self._path, self.content, parquet, wanted)):
            return contents
        raise FirnlineError(
            "This is not NetCDF, GRIB or Zarr, nor a table whose header names a date or a "
            f"variable: it starts with {head[:24]!r}. Fetch it again, or narrow the pattern. If it "
            "is a table without a header, name all its columns as in "
            "`table: {header: [date, flow]}`."
        )

    def _unpack(self, part: str) -> Path:
        # The name inside a zip may lead anywhere, so it is never used as a path.
        path = self._unpacked / digest([str(self._path), part])[:24]
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            scratch = scratch_name(path)
            with contextlib.ExitStack() as stack, scratch.open("wb") as copy:
                with _refusing_damage():
                    if part:
                        file = stack.enter_context(zipfile.ZipFile(self._path)).open(part)
                    else:
                        mark = next(filter(self._head.startswith, _PACKED))
                        file = _PACKED[mark](self._path)
                stack.enter_context(file)
                while True:
                    with _refusing_damage():  # A full disk, on the next line, is no damage.
                        block = file.read(2**20)
                    if not copy.write(block):
                        break
            os.replace(scratch, path)
        return path

    def _reader(self) -> contextlib.AbstractContextManager[Scanner]:
        path, content = self._path, self.content
        if self.is_folder:
            return ArrayReader(lambda: open_zarr(path))
        kind = _format(self._head)
        if kind == "grib":
            try:
                from firnline.data.ingest.grib import open_grib  # ecCodes is optional.
            except (ImportError, RuntimeError) as error:
                raise FirnlineError(
                    f"Reading GRIB needs ecCodes ({error}). Install it with `pip install eccodes`."
                ) from None
            return open_grib(path)
        if kind == "hdf5":
            large = None if content else path
            return ArrayReader(lambda: open_netcdf(path, content), content, large)
        if kind == "classic":
            with io.BytesIO(content) if content else path.open("rb") as file:
                promised, size = promised_size(file), file.seek(0, os.SEEK_END)
            if size < promised:
                raise ValueError(f"{size} of {promised} bytes")
            # From its path, because in memory the library reads past the end of a short header.
            return ArrayReader(lambda: open_netcdf(path, None))
        raise FirnlineError(describe_foreign(self._head) or "This is not NetCDF, GRIB or Zarr.")
