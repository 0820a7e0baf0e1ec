"""A key names a cause: settings, code, the upstream key and the source files."""

import math
from pathlib import Path
from typing import Any

from firnline.errors import FirnlineError
from firnline.records import sources
from firnline.records.files import digest, json_bytes, read_json, replace_file
from firnline.records.layout import KeyFolder, key_folders
from firnline.records.models import PlannedCode, Stage
from firnline.records.sources import SourceFile

KEY_LENGTH = 12


def identity_of(
    stage: Stage,
    version: int,
    settings: dict[str, Any],
    code: PlannedCode,
    upstream: str | None,
    listing: list[SourceFile],
) -> str:
    files = [(source.name, source.size, source.member) for source in listing]
    return digest([stage, version, settings, code.fingerprints, code.roots, upstream, files])


class Keys:
    """Gives each identity its key, seeing through a `touch` of the source files."""

    def __init__(self, campaign: Path, results: Path) -> None:
        self.readable_bytes = math.inf
        """How much of touched files may still be read, for a caller that must be quick."""
        self._campaign = campaign
        self._results = results
        self._cache_file = results / "touched.json"
        self._cache: dict[str, list[Any]] | None = None
        self._learnt = False
        self._earlier: dict[tuple[Stage, str], dict[str, list[KeyFolder]]] = {}

    def folder(
        self, stage: Stage, name: str, identity: str, listing: list[SourceFile]
    ) -> KeyFolder:
        key = digest([identity, [source.stamp for source in listing]])[:KEY_LENGTH]
        folder = KeyFolder(self._results / stage / name / key)
        if listing and not folder.plan_file.exists():
            for earlier in self._by_identity(stage, name).get(identity, []):
                if self._only_touched(earlier, listing):
                    return earlier
        return folder

    def save(self) -> None:
        """Keep the checksums of touched files, so that the next launch need not read them."""
        if self._learnt:
            replace_file(self._cache_file, json_bytes(self._cache), durable=False)

    def _by_identity(self, stage: Stage, name: str) -> dict[str, list[KeyFolder]]:
        if (stage, name) not in self._earlier:
            found = self._earlier[stage, name] = {}
            for folder in key_folders(self._results, stage, name):
                found.setdefault(folder.plan().identity, []).append(folder)
        return self._earlier[stage, name]

    def _only_touched(self, earlier: KeyFolder, listing: list[SourceFile]) -> bool:
        known = sources.read_checksums(earlier)
        return bool(known) and all(
            now.stamp == then.stamp or self._checksum(now) == known[now.name]
            for now, then in zip(listing, sources.read_listing(earlier), strict=True)
        )

    def _checksum(self, source: SourceFile) -> str:
        if self._cache is None:
            try:
                self._cache = dict(read_json(self._cache_file))
            except (OSError, ValueError):
                self._cache = {}
        if self._cache.get(source.name, [])[:2] != [source.size, source.stamp]:
            self.readable_bytes -= source.size
            if self.readable_bytes < 0:
                raise FirnlineError(
                    f"{source.name} has a new modification time. The next launch reads it, to "
                    "see whether the key stays."
                )
            try:
                sha256 = sources.checksum(sources.locate(source.name, self._campaign))
            except OSError as error:
                raise FirnlineError(f"cannot read {source.name}: {error.strerror}.") from None
            self._cache[source.name] = [source.size, source.stamp, sha256]
            self._learnt = True
        return str(self._cache[source.name][2])
