"""Writing one shard, and the receipt that says it is finished."""

import contextlib
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.core.files import replace_file
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import FORMAT, Record
from firnline.core.records.sources import checksum, require_unchanged
from firnline.data.ingest.archive import Archive
from firnline.data.ingest.earlier import WORK
from firnline.data.ingest.extremes import Edge, edges
from firnline.data.ingest.frames import Frames
from firnline.data.ingest.odd_stations import find_suspects
from firnline.data.ingest.survey import Survey
from firnline.data.store.layout import STORE
from firnline.data.store.writer import place_shard, write_shard

_BUFFER_BYTES = 8 * 2**20


class Receipt(Record):
    format: int = FORMAT
    sha256: str
    present: str
    """A 0 or 1 for each step."""
    recipe: str
    """A hash of all that its bytes follow from."""
    stamp: int = 0
    """Its modification time."""
    edges: list[list[Edge]]
    """Each channel's lower and upper one."""
    clipped: list[int]
    """The channels in which a valid range has masked values."""
    suspects: list[tuple[int, int]]
    """The channel and place of each station that may be unlike the others."""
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
    code: str
    """The name of the frozen code."""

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

    def recipe(self, shard: int) -> str:
        survey, (member, number) = self.survey, self.survey.shards[shard]
        layout, sharding, span = survey.layout, survey.sharding, survey.sharding.span(number)
        found = self.frames.steps(member, span)
        summed = np.isin(layout.rows["channel"][found.row], list(survey.totals.signed))
        links = survey.totals.of(found.row[summed], found.step[summed])
        rows, ranks = np.unique(np.r_[found.row, links["row"]], return_inverse=True)
        form = (sharding.shape[2:], sharding.steps, sharding.chunk_steps, len(span))
        facts: list[object] = [self.code, form, survey.totals.signed, survey.header.units]
        addresses: dict[int, int] = {}
        for file, address, selection, _, channel, _, _, station in layout.rows[
            rows[rows >= 0]
        ].tolist():
            place = None if layout.station_rows is None else layout.station_rows[station].tolist()
            rank = addresses.setdefault(address, len(addresses))
            facts.append((*self.archive.sources[file][:3], rank, channel, place))
            facts.append(layout.selections[selection].key)
        digest = hashlib.sha256(repr([facts, [layout.addresses[a] for a in addresses]]).encode())
        for column in (ranks, found.step, found.time - span.start, links["step"], links["rule"]):
            digest.update(column.astype("<i8").tobytes())
        return digest.hexdigest()

    def take_over(self, earlier: Sequence[KeyFolder]) -> int:
        """Link the shards that earlier keys made by the same recipe. Returns how many."""
        known: dict[str, tuple[Path, Path]] = {}
        for other in earlier:
            for file in (other.path / WORK).glob("shard-*.json"):
                with contextlib.suppress(OSError, FirnlineError):
                    done = Receipt.read(file)
                    path = (
                        other.path
                        / STORE
                        / self.survey.sharding.name(*map(int, file.stem.split("-")[1:]))
                    )
                    if path.stat().st_mtime_ns == done.stamp:
                        known.setdefault(done.recipe, (path, file))
        count, hashing = 0, set(self.survey.hashed_by.tolist())
        for shard in range(len(self.survey.shards)) if known else ():
            if shard in hashing or not (found := known.get(self.recipe(shard))):
                continue
            path = self.store / self.name(shard)
            path.parent.mkdir(parents=True, exist_ok=True)
            with contextlib.suppress(OSError):  # Without hard links, the shard is written.
                if not path.exists():
                    os.link(found[0], path)
                    os.link(found[1], self.receipt_file(shard))
                    count += 1
        return count

    def _scratch(self, shard: int) -> Path:
        # Only one job writes a shard, so a fixed name is safe, and a kill leaves no litter.
        return self.receipt_file(shard).with_suffix(".part")

    def write(self, shard: int) -> Receipt:
        """The shard counts only after `finish`."""
        archive, sharding, header = self.archive, self.survey.sharding, self.survey.header
        member, number = self.survey.shards[shard]
        scratch, span = self._scratch(shard), sharding.span(number)
        present: list[bool] = []
        ends: list[list[Edge]] = [[[], []] for _ in header.channels]
        suspects: set[tuple[int, int]] = set()
        self.frames.clipped.clear()

        def examined(blocks: Iterator[tuple[np.ndarray, np.ndarray]]) -> Iterator[np.ndarray]:
            for values, complete in blocks:
                highest = np.fmax.reduce(values, axis=(2, 3))
                lowest = np.fmin.reduce(values, axis=(2, 3))
                present.extend((complete & ~np.isnan(highest).all(axis=1)).tolist())
                for n, name in enumerate(header.channels):
                    units = header.units[name]
                    ends[n] = edges(values[:, n], lowest[:, n], highest[:, n], units, ends[n])
                suspects.update(find_suspects(self.survey, values))
                yield values

        files = np.flatnonzero(self.survey.hashed_by == shard).tolist()
        checksums = {archive.sources[file].name: self._checksum(file) for file in files}
        blocks = self.frames.blocks(member, span, max(1, _BUFFER_BYTES // sharding.step_bytes))
        with contextlib.closing(blocks):
            sha256 = write_shard(scratch, sharding, number, examined(blocks))
        # A Zarr source can take minutes to stat, so the job does that once and not for each shard.
        self.require_unchanged([f for f in self.files(shard) if not archive.path(f).is_dir()])
        flags = "".join("01"[step] for step in present)
        return Receipt(
            sha256=sha256,
            present=flags,
            recipe=self.recipe(shard),
            edges=ends,
            clipped=sorted(self.frames.clipped),
            suspects=sorted(suspects),
            sources=checksums,
        )

    def finish(self, shard: int, receipt: Receipt) -> None:
        path = self.store / self.name(shard)
        place_shard(self._scratch(shard), path)
        done = receipt.model_copy(update={"stamp": path.stat().st_mtime_ns})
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
