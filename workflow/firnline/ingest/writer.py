"""Writing one shard, and the receipt that says it is finished."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firnline.errors import FirnlineError
from firnline.ingest.archive import Archive
from firnline.ingest.frames import Frames
from firnline.ingest.survey import Survey
from firnline.records.models import FORMAT, Record
from firnline.records.sources import checksum, require_unchanged
from firnline.storage.files import replace_file

_BUFFER_BYTES = 16 * 2**20
_HUGE = 1e19
"""Fill values such as 1e20 and 9.97e36 lie above this, and measurements below."""
_USUAL_FILLS = np.array([-99.9, -99.99, -999, -999.9, -9999, -9999.9, -99999, -32767, -32768], "f4")


class Receipt(Record):
    format: int = FORMAT
    sha256: str
    present: str
    """A 0 or 1 for each step."""
    suspect: list[int]
    """The channels that hold what looks like an undeclared fill value."""
    clipped: list[int]
    """Those in which a valid range has masked values."""
    sources: dict[str, str]
    """The checksums that this shard's writer was to take."""


@dataclass(frozen=True)
class ShardWriter:
    """Its methods take a shard's place in `Survey.shards`."""

    archive: Archive
    survey: Survey
    store: Path
    receipts: Path
    frames: Frames

    def name(self, shard: int) -> str:
        return self.survey.sharding.name(*self.survey.shards[shard])

    def size(self, shard: int) -> int:
        return self.survey.sharding.file_bytes(self.survey.shards[shard][1])

    def receipt_file(self, shard: int) -> Path:
        return self.receipts / "shard-{}-{}.json".format(*self.survey.shards[shard])

    def receipt(self, shard: int) -> Receipt | None:
        """None unless the shard is finished."""
        try:
            if (self.store / self.name(shard)).stat().st_size == self.size(shard):
                return Receipt.read(self.receipt_file(shard))
        except (FileNotFoundError, FirnlineError):
            pass
        return None

    def files(self, shard: int) -> list[int]:
        """The sources that a shard is made from, and those that its writer checksums."""
        member, number = self.survey.shards[shard]
        found, _ = self.survey.layout.steps(member, self.survey.sharding.span(number))
        read = self.survey.layout.rows["file"][found.row]
        return np.union1d(read, np.flatnonzero(self.survey.hashed_by == shard)).tolist()

    def write(self, shard: int) -> None:
        archive, sharding = self.archive, self.survey.sharding
        member, number = self.survey.shards[shard]
        path, span = self.store / self.name(shard), sharding.span(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        # Only one job writes a shard, so a fixed name is safe, and a kill leaves no litter.
        scratch = self.receipt_file(shard).with_suffix(".part")
        digest, present, suspect = hashlib.sha256(), [], set()
        size = max(1, _BUFFER_BYTES // sharding.step_bytes)
        with scratch.open("wb") as file:
            for at in range(0, len(span), size):
                values, complete = self.frames.read(member, span[at : at + size])
                highest = np.fmax.reduce(values, axis=(2, 3))
                lowest = np.fmin.reduce(values, axis=(2, 3))
                present += (complete & ~np.isnan(highest).all(axis=1)).tolist()
                odd = (highest > _HUGE) | (lowest < -_HUGE) | np.isin(lowest, _USUAL_FILLS)
                suspect.update(np.nonzero(odd)[1].tolist())
                digest.update(values.data)
                file.write(values.data)
            digest.update(sharding.index(number))
            file.write(sharding.index(number))
            file.flush()
            os.fsync(file.fileno())
        checksums = {
            archive.sources[file].name: self._checksum(file)
            for file in np.flatnonzero(self.survey.hashed_by == shard).tolist()
        }
        # A Zarr source can take minutes to stat, so the job does that once and not for each shard.
        self.require_unchanged([f for f in self.files(shard) if not archive.path(f).is_dir()])
        os.replace(scratch, path)
        marks = "".join("01"[step] for step in present)
        done = Receipt(
            sha256=digest.hexdigest(),
            present=marks,
            suspect=sorted(suspect),
            clipped=sorted(self.frames.clipped),
            sources=checksums,
        )
        replace_file(self.receipt_file(shard), done.to_bytes(), durable=False)

    def _checksum(self, file: int) -> str:
        try:
            return checksum(self.archive.path(file))
        except FileNotFoundError:
            self.require_unchanged([file])
            raise

    def require_unchanged(self, files: list[int]) -> None:
        for file in files:
            digest = self.survey.digests[file]
            known = digest.tobytes().hex() if digest.any() else None
            require_unchanged(self.archive.sources[file], self.archive.campaign, known)
