"""What a dataset takes over from its earlier keys, and from its own killed attempts."""

import contextlib
import os
import pickle
import uuid
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.files import replace_file
from firnline.core.records import sources
from firnline.core.records.layout import KeyFolder, key_folders
from firnline.core.records.models import Plan
from firnline.data.ingest.archive import Archive, FileScan
from firnline.data.ingest.grids import Grid

WORK = "ingest"
"""The folder, beside the store, of what lets a killed job go on and a later key take over."""
_KEYS = 3
_AFTER_THE_SCAN = {"files", "static_files", "period", "members", "region", "overlap", "leads"}
"""Settings that change nothing in what a scan finds in a file."""


def load(path: Path) -> Any:
    """Only the frozen code that wrote these pickles reads them."""
    try:
        with path.open("rb") as file:
            return pickle.load(file)
    except (FileNotFoundError, EOFError, pickle.UnpicklingError):
        return None


def earlier_keys(folder: KeyFolder) -> list[KeyFolder]:
    """The entry's latest finished keys."""
    found = []
    for other in key_folders(folder.results, folder.section, folder.path.parent.name):
        with contextlib.suppress(FileNotFoundError):  # It is unfinished, or `gc` is at it.
            found.append(((other.path / "checksums.json").stat().st_mtime_ns, other))
    found.sort(key=lambda pair: -pair[0])
    return [other for _, other in found if other != folder][:_KEYS]


def known_checksums(earlier: Sequence[KeyFolder], archive: Archive) -> Iterator[tuple[int, str]]:
    """Of the files that an earlier key read, and that have the same size and time now."""
    unknown = {source[:3]: file for file, source in enumerate(archive.sources)}
    for other in earlier:
        with contextlib.suppress(OSError, ValueError, FirnlineError):
            checksums = sources.read_checksums(other)
            for source in sources.read_listing(other):
                if source.name in checksums and (file := unknown.pop(source[:3], None)) is not None:
                    yield file, checksums[source.name]


class Scans:
    """What was found in each file, for one frozen code and the settings that bear on it."""

    def __init__(self, archive: Archive, folder: KeyFolder, plan: Plan) -> None:
        settings = {k: v for k, v in plan.settings.items() if k not in _AFTER_THE_SCAN}
        self._name = f"{WORK}/scans-{digest([plan.code.frozen, settings])[:16]}"
        self._archive, self._path = archive, folder.path / self._name
        self._new: dict[Hashable, bytes] = {}
        self._grids: dict[bytes, Grid] = {}
        self._found: dict[int, bytes] = {}

    def take_over(self, earlier: Sequence[KeyFolder]) -> None:
        self._path.mkdir(parents=True, exist_ok=True)
        for other in earlier:
            for path in (other.path / self._name).glob("*.pickle"):
                with contextlib.suppress(OSError):
                    os.link(path, self._path / path.name)
        for path in self._path.glob("grid-*.pickle"):
            if grid := load(path):
                self._grids[bytes.fromhex(path.stem.removeprefix("grid-"))] = grid
        known: dict[Hashable, bytes] = {}
        for path in self._path.glob("files-*.pickle"):
            known |= load(path) or {}
        files = range(len(self._archive.sources)) if known else ()
        self._found = {file: found for file in files if (found := known.get(self._key(file)))}

    def _key(self, file: int) -> Hashable:
        wanted = self._archive.wanted(file)
        asked = (tuple(wanted.variables), tuple(wanted.static), wanted.positions, wanted.date)
        return self._archive.sources[file][:3], asked

    def get(self, file: int) -> FileScan | None:
        if not (content := self._found.pop(file, None)):
            return None
        scan: FileScan = pickle.loads(content)
        try:
            for contents in scan.parts.values():
                grids: Any = self._grids  # A stored series has its grid's key in that place.
                contents.series = [s._replace(grid=grids[s.grid]) for s in contents.series]
        except KeyError:
            return None
        return scan

    def unknown(self) -> list[int]:
        return [file for file in range(len(self._archive.sources)) if file not in self._found]

    def add(self, file: int, scan: FileScan) -> None:
        # A problem may be mended without a new key, as by `chmod`, so none is remembered.
        # Nor are readings, whose spool is deleted when the job ends.
        if any(contents.problems or contents.spooled for contents in scan.parts.values()):
            return
        whole = [contents.series for contents in scan.parts.values()]
        for contents in scan.parts.values():
            for grid in (s.grid for s in contents.series if s.grid.key not in self._grids):
                self._grids[grid.key] = grid
                name = f"grid-{grid.key.hex()}.pickle"
                replace_file(self._path / name, pickle.dumps(grid), durable=False)
            keys: list[Any] = [series.grid.key for series in contents.series]
            contents.series = [
                s._replace(grid=k) for s, k in zip(contents.series, keys, strict=True)
            ]
        self._new[self._key(file)] = pickle.dumps(scan)
        for contents, series in zip(scan.parts.values(), whole, strict=True):
            contents.series = series

    def save(self, at_least: int = 1) -> bool:
        if len(self._new) < at_least:
            return False
        replace_file(self._path / f"files-{uuid.uuid4().hex}.pickle", pickle.dumps(self._new))
        self._new = {}
        return True
