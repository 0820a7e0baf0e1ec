"""The listed files of a dataset, and a look at what each holds."""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.records.sources import SourceFile, locate, require_unchanged
from firnline.data.ingest.arrays import ArrayReader
from firnline.data.ingest.crashes import reading
from firnline.data.ingest.formats import FileReaders
from firnline.data.ingest.grids import Grid
from firnline.data.ingest.layout import Layout
from firnline.data.ingest.listing import captures, covers
from firnline.data.ingest.readings import SPOOLED, Spool, SpoolReader
from firnline.data.ingest.series import Contents, Reader, Sought
from firnline.data.ingest.settings import DATE, STATION, DatasetConfig
from firnline.data.ingest.written_dates import first_day_of_part, parts_of_month


class FileScan(NamedTuple):
    parts: dict[str, Contents]
    sha256: str | None
    """Known if the file was small enough to be read whole."""


@dataclass(frozen=True)
class Archive:
    config: DatasetConfig
    sources: Sequence[SourceFile]
    campaign: Path
    unpacked: Path
    """Where files from inside zips, and gzipped ones, are put, and the readings of tables."""

    def path(self, file: int) -> Path:
        return locate(self.sources[file].name, self.campaign)

    def name(self, file: int, part: str = "") -> str:
        return self.sources[file].name + (f" ({part})" if part not in ("", SPOOLED) else "")

    def _source(self, file: int) -> FileReaders:
        return FileReaders(self.path(file), self.sources[file].size, self.unpacked)

    @contextmanager
    def open(self, file: int, part: str) -> Iterator[Reader]:
        if part == SPOOLED:
            yield SpoolReader(self.unpacked)
            return
        try:
            with reading(self.name(file, part)), self._source(file).open(part) as reader:
                yield reader
        except FirnlineError as error:
            require_unchanged(self.sources[file], self.campaign)  # The likelier cause.
            raise FirnlineError(f"{self.name(file, part)}: {error}") from None

    def gather(
        self, layout: Layout, rows: np.ndarray, steps: np.ndarray
    ) -> tuple[np.ndarray, float]:
        """These steps of these series, and how far packing may have moved a value."""
        parts, rough = [], 0.0
        for number in np.unique(rows):
            row = layout.rows[number]
            part, address = layout.addresses[row["address"]]
            with self.open(row["file"], part) as reader:
                selection = layout.selections[row["selection"]]
                parts.append(reader.read(address, steps[rows == number], selection))
                rough = max(rough, reader.precision(address))
        return np.concatenate(parts)[np.argsort(np.argsort(rows, kind="stable"))], rough

    def scan(self, files: Sequence[int]) -> list[FileScan]:
        # Named by all that its content follows from, since a shard's recipe relies on the name.
        settings = self.config.model_dump_json(exclude={"resources", "jobs", "accept"})
        name = digest([[self.sources[file][:3] for file in files], settings])[:24]
        with Spool(self.unpacked / name) as spool:
            scans = [self._scan(file, spool) for file in files]
        grids: dict[bytes, Grid] = {}  # Equal grids travel between processes as one.
        for contents in (part for scan in scans for part in scan.parts.values()):
            contents.series = [
                s._replace(grid=grids.setdefault(s.grid.key, s.grid)) for s in contents.series
            ]
        return scans

    def _scan(self, file: int, spool: Spool) -> FileScan:
        scan, wanted = FileScan({}, None), self.wanted(file)
        try:
            source = self._source(file)
            if source.content is not None:
                scan = FileScan({}, hashlib.sha256(source.content).hexdigest())
            for part in source.parts():
                with reading(self.name(file, part)):
                    scan.parts[part] = contents = source.scan(part, wanted)
                contents.spooled, contents.readings = list(map(spool.add, contents.readings)), []
        except FirnlineError as error:
            scan.parts[""] = Contents(problems=[str(error)], unreadable=True)
        except Exception as error:
            error.add_note(f"This happened while scanning {self.name(file)}.")
            raise
        try:
            require_unchanged(self.sources[file], self.campaign)
        except FirnlineError as error:
            return FileScan({"": Contents(problems=[str(error)], unreadable=True)}, None)
        return scan

    def areas(self, file: int, lat: np.ndarray, lon: np.ndarray) -> np.ndarray | None:
        """Apart from `scan`, since all files have the same and they take long to read."""
        source = self._source(file)
        for part in source.parts():
            # A table cannot be opened.
            with (
                suppress(FirnlineError),
                reading(self.name(file, part)),
                source.open(part) as reader,
            ):
                if not isinstance(reader, ArrayReader):
                    continue
                if (found := reader.areas(self.config, lat, lon)) is not None:
                    return found
        return None

    def named(self, file: int, token: str) -> str | None:
        """What {station} or {date} matched in a file's name."""
        for pattern in (*self.config.files, *self.config.static_files):
            if token in pattern and (
                found := captures(pattern, self.sources[file].name, self.campaign)
            ):
                return found[token.strip("{}")]
        return None

    @functools.cached_property
    def dates_in_names(self) -> list[str]:
        return [date for file in range(len(self.sources)) if (date := self.named(file, DATE))]

    @functools.cached_property
    def parts_of_month(self) -> int | None:
        return parts_of_month(self.dates_in_names)

    def station(self, file: int) -> str:
        name, config = self.sources[file].name, self.config
        if STATION not in config.files[0]:
            return ""
        # A table of attributes may lie among the stations' files, and so match their pattern.
        if any(STATION not in p and covers(p, name, self.campaign) for p in config.static_files):
            return ""
        return self.named(file, STATION) or ""

    def is_static(self, file: int) -> bool:
        name = self.sources[file].name
        return any(covers(pattern, name, self.campaign) for pattern in self.config.static_files)

    def wanted(self, file: int) -> Sought:
        config, name, date = self.config, self.sources[file].name, self.named(file, DATE)
        if date and self.parts_of_month:
            date = first_day_of_part(date, self.parts_of_month)
        has_station = bool(self.station(file))
        if self.is_static(file):
            both = any(covers(pattern, name, self.campaign) for pattern in config.files)
            moving = [v for v in config.variables if both and v not in config.static]
            return Sought(config, moving, config.static, True, date, has_station, name)
        static = [v for v in config.static if v not in config.variables]
        return Sought(config, config.variables, static, False, date, has_station, name)
