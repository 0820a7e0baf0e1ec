"""Reading a finished store."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from firnline.core.errors import FirnlineError
from firnline.data.store.buffers import empty
from firnline.data.store.layout import AREA, FORMAT, Header, unbroken_steps
from firnline.data.store.shards import Sharding

SMALL_WINDOW = 2**15
"""Below this many bytes, a loop over windows takes longer than copying them."""


def _read_header(group: Any) -> Header:
    def names(name: str) -> list[str]:
        return [str(text) for text in group[name][...]] if name in group else []

    def plane(name: str) -> np.ndarray:
        values = group[name][...]
        column = group[name].metadata.dimension_names == ("y",)
        return np.broadcast_to(values[:, None] if column else values, frame).copy()

    frame, clock = group["fields"].shape[3:], group["time"].attrs
    channels, static = names("channel"), names("static_channel")
    units = [u for n in ("fields", "static") if n in group for u in group[n].attrs["channel_units"]]
    return Header(
        members=names("member"),
        times=group["time"][...],
        calendar=clock["calendar"],
        step_seconds=clock["step_seconds"],
        breaks=list(clock["breaks"]),
        channels=channels,
        static_channels=static,
        units=dict(zip(channels + static, units, strict=True)),
        grid=group.attrs["grid"],
        lat=plane("lat"),
        lon=plane("lon"),
        area=plane(AREA) if AREA in group else None,
        stations=names("station") or None,
        static=group["static"][...] if static else np.empty((0, *frame), np.float32),
        synthetic=group.attrs["synthetic"],
    )


class Store:
    """A finished store, mapped into memory. A step's pointer is `member * n_times + time`."""

    def __init__(self, path: Path) -> None:
        if not (path / "zarr.json").is_file():
            raise FirnlineError(
                f"The dataset {path} is missing. Restore it, or delete its folder and launch again."
            )
        group: Any = zarr.open_group(path, mode="r")
        if group.attrs["format"] > FORMAT:
            raise FirnlineError(f"{path} was written by a newer Firnline. Upgrade Firnline.")
        # Zarr would read a lost chunk as zeros: no step present, or every date in 1970.
        for name, array in group.arrays():
            chunk = path.joinpath(name, "c", *"0" * array.ndim)
            if name != "fields" and not chunk.is_file():
                raise FirnlineError(f"{chunk} is missing. Restore it from a backup.")
        self.path = path
        self.header = _read_header(group)
        self.n_times = len(self.header.times)
        self.present: np.ndarray = group["present"][...]
        fields = group["fields"]
        self.sharding = Sharding(self.header.shape, fields.shards[1], fields.chunks[1])
        self._shards: dict[tuple[int, int], np.ndarray] = {}
        self.unbroken = unbroken_steps(self.present, self.header.breaks)

    def limited_to(self, steps: np.ndarray) -> "Store":
        """The same store, in which only the (member, time) mask `steps` can be read."""
        limited = copy.copy(self)
        limited.unbroken = unbroken_steps(steps, self.header.breaks)
        return limited

    def mapped_anew(self) -> "Store":
        """The same store, whose mappings end with this object, for one pass over all of it."""
        fresh = copy.copy(self)
        fresh._shards = {}
        return fresh

    def unmap(self) -> None:
        """Pages that were read count as the process's memory for as long as they stay mapped."""
        self._shards.clear()

    def check(self, pointers: Any, length: int = 1) -> np.ndarray:
        """`pointers` as int64, if each ends `length` consecutive steps that have data."""
        given = np.asarray(pointers)
        if given.ndim != 1 or (given.size and given.dtype.kind not in "iu"):
            raise FirnlineError(f"Pointers are a list of integers, not {given.dtype}{given.shape}.")
        given = given.astype(np.int64, copy=False)
        bad = (given < 0) | (given >= self.unbroken.size)
        if bad.any() or (bad := self.unbroken.ravel()[given] < length).any():
            first, whole = given[bad][0], unbroken_steps(self.present, self.header.breaks).ravel()
            if 0 <= first < whole.size and whole[first] >= length:
                raise FirnlineError(
                    f"Pointer {first} reaches into the test split or beyond, which only `evaluate` "
                    "may read. If you add to a pointer, leave out a split's last windows."
                )
            raise FirnlineError(
                f"Pointer {first} does not end {length} consecutive step(s) with data. "
                "Take pointers from a split."
            )
        return given

    def _shard(self, member: int, number: int) -> np.ndarray:
        if (member, number) not in self._shards:
            self._shards[member, number] = self.sharding.map(self.path, member, number)
        return self._shards[member, number]

    def pieces(self, pointer: int, length: int) -> list[np.ndarray]:
        """The steps that end at a checked pointer, as views: one for each shard they lie in."""
        member, last = divmod(pointer, self.n_times)
        time, found = last - length + 1, []
        while time <= last:
            number, start = divmod(time, self.sharding.steps)
            found.append(self._shard(member, number)[start : start + last + 1 - time])
            time += len(found[-1])
        return found

    def read(self, pointers: Any, length: int = 1) -> np.ndarray:
        """A copy of the steps that end at each pointer: (pointer, length, channel, y, x)."""
        pointers = self.check(pointers, length)
        out = empty((len(pointers), length, *self.sharding.shape[2:]))
        if length * self.sharding.step_bytes < SMALL_WINDOW:
            member, time = np.divmod(pointers[:, None] + np.arange(1 - length, 1), self.n_times)
            number, step = np.divmod(time, self.sharding.steps)
            shards = member * self.sharding.per_member + number
            for shard in np.unique(shards).tolist():
                inside = shards == shard
                out[inside] = self._shard(*divmod(shard, self.sharding.per_member))[step[inside]]
            return out
        for window, pointer in zip(out, pointers.tolist(), strict=True):
            at = 0
            for piece in self.pieces(pointer, length):
                window[at : at + len(piece)] = piece
                at += len(piece)
        return out
