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
from firnline.data.ingest.series import Reader
from firnline.data.ingest.variables import open_netcdf, open_zarr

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
            for name in sorted(archive.namelist()):
                with archive.open(name) as file:
                    if _format(file.read(_HEAD_BYTES)) not in (None, "zip"):
                        found.append(name)
        if not found:
            raise FirnlineError(
                "This zip holds no NetCDF or GRIB file. Unpack it, or leave it out."
            )
        return found

    @contextlib.contextmanager
    def open(self, part: str) -> Iterator[Reader]:
        if part or _format(self._head) == "packed":
            path = self._unpack(part)
            with FileReaders(path, path.stat().st_size, self._unpacked).open("") as reader:
                yield reader
        else:
            with _refusing_damage(), self._reader() as reader:
                yield reader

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

    def _reader(self) -> contextlib.AbstractContextManager[Reader]:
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
        if not self._head:
            raise FirnlineError("This file is empty. Fetch it again, or leave it out.")
        if self._head[257:262] == b"ustar" or self._head.startswith((b"\x1f\x9d", b"PK")):
            raise FirnlineError("This is an archive of a kind that is not read. Unpack it first.")
        raise FirnlineError(
            f"This is not NetCDF, GRIB or Zarr: it starts with {self._head[:24]!r}. Fetch it "
            "again, or narrow the pattern."
        )
