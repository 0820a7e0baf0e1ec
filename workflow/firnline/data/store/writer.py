"""Writing a store: each shard, and then what surrounds them."""

import ctypes
import hashlib
import itertools
import os
import sys
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import zarr
from zarr.storage import MemoryStore

from firnline.core.files import replace_file
from firnline.data.store.calendars import EPOCH
from firnline.data.store.layout import AREA, AREA_MEANING, FORMAT, Header
from firnline.data.store.shards import Sharding

_LARGE_BYTES = 2**24
"""The pages that a smaller shard still has in the system's cache stay, for the next reader."""
_FALLOC_FL_KEEP_SIZE = 1


def write_shard(path: Path, sharding: Sharding, number: int, blocks: Iterable[np.ndarray]) -> str:
    """`blocks` are the shard's steps in order, as (time, channel, y, x). Returns its SHA-256."""
    digest, frame = hashlib.sha256(), sharding.shape[2:]
    padding = np.full((1, *frame), np.nan, "<f4") if sharding.padding(number) else None
    with path.open("wb") as file:
        if sharding.file_bytes(number) >= _LARGE_BYTES:
            _reserve(file, sharding.file_bytes(number))
        for block in itertools.chain(blocks, [padding] * sharding.padding(number)):
            with np.ascontiguousarray(block, "<f4").data as content:
                digest.update(content)
                file.write(content)
            _release_pages(file)
        digest.update(sharding.index(number))
        file.write(sharding.index(number))
    return digest.hexdigest()


def _reserve(file: BinaryIO, size: int) -> None:
    """Ask for the file's space at once, which costs less than for each page as it is written.

    A failure is harmless, since the writes report a full disk. `os.posix_fallocate` would not do:
    on a file system without this call, such as NFS 3, it writes to every block.
    """
    if sys.platform == "linux":
        start, length = ctypes.c_int64(0), ctypes.c_int64(size)
        ctypes.CDLL(None).fallocate(file.fileno(), _FALLOC_FL_KEEP_SIZE, start, length)


def _release_pages(file: BinaryIO) -> None:
    """Start writing what is not on disk yet, and drop the rest from the system's cache.

    The next block then reuses those pages. In a virtual machine that costs less than fresh ones.
    """
    if sys.platform == "linux":
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def place_shard(scratch: Path, path: Path) -> None:
    """Give a written shard its name, once it is on disk."""
    with scratch.open("rb+") as file:
        os.fsync(file.fileno())
        if file.seek(0, os.SEEK_END) >= _LARGE_BYTES:
            _release_pages(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    os.replace(scratch, path)


def write_metadata(path: Path, header: Header, sharding: Sharding, present: np.ndarray) -> None:
    """Make a folder of finished shards a Zarr store."""
    files: dict[str, Any] = {}
    memory = MemoryStore(files)  # On disk, Zarr would look up and read back each of its files.
    attributes = {"format": FORMAT, "grid": header.grid, "synthetic": header.synthetic}
    group = zarr.create_group(memory, attributes=attributes)

    def add(name: str, dims: tuple[str, ...], values: Any, **attributes: Any) -> None:
        text = isinstance(values, list)
        values = np.array(values, object) if text else values
        group.create_array(
            name,
            shape=values.shape,
            dtype=str if text else values.dtype,
            chunks=values.shape,
            compressors=None,
            dimension_names=dims,
            attributes=attributes,
            config={"write_empty_chunks": True},
        )[...] = values

    def described(names: list[str]) -> dict[str, Any]:
        return {
            "coordinates": "lat lon station" if header.stations else "lat lon",
            "channel_units": [header.units[name] for name in names],
        }

    group.create_array(
        "fields",
        shape=header.shape,
        dtype="<f4",
        chunks=(1, sharding.chunk_steps, *header.shape[2:]),
        shards=(1, sharding.steps, *header.shape[2:]),
        compressors=None,
        fill_value=np.nan,
        dimension_names=("member", "time", "channel", "y", "x"),
        attributes=described(header.channels),
    )
    add("present", ("member", "time"), present)
    add("member", ("member",), header.members)
    add("channel", ("channel",), header.channels)
    clock = {"units": EPOCH, "calendar": header.calendar, "step_seconds": header.step_seconds}
    add("time", ("time",), header.times, **clock, breaks=header.breaks)
    lat, lon = {
        "regular": ((("y",), header.lat[:, 0]), (("x",), header.lon[0])),
        "points": ((("y",), header.lat[:, 0]), (("y",), header.lon[:, 0])),
        "curvilinear": ((("y", "x"), header.lat), (("y", "x"), header.lon)),
    }[header.grid]
    add("lat", *lat, units="degrees_north", standard_name="latitude")
    add("lon", *lon, units="degrees_east", standard_name="longitude")
    if header.area is not None:
        add(
            AREA,
            lat[0],
            header.area if lat[1].ndim == 2 else header.area[:, 0],
            long_name=AREA_MEANING,
        )
    if header.stations:
        add("station", ("y",), header.stations)
    if names := header.static_channels:
        add("static", ("static_channel", "y", "x"), header.static, **described(names))
        add("static_channel", ("static_channel",), names)
    with warnings.catch_warnings():
        # Zarr warns that this is not in its specification yet; xarray warns if it is absent.
        warnings.filterwarnings("ignore", "Consolidated metadata")
        zarr.consolidate_metadata(memory)
    for name in sorted(files, key=lambda name: name == "zarr.json"):  # The root's comes last.
        replace_file(path / name, files[name].to_bytes(), durable=False)
