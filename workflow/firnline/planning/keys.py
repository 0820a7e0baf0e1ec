"""A key names a cause: settings, code, the inputs' keys and the source files."""

import math
from pathlib import Path
from typing import Any

from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.files import json_bytes, read_json, replace_file
from firnline.core.records import sources
from firnline.core.records.layout import KeyFolder, key_folders
from firnline.core.records.models import UPSTREAM_INPUT, Edge, PlannedCode
from firnline.core.records.sources import SourceFile
from firnline.planning.stages.stage import Stage

KEY_LENGTH = 12


def identity_of(
    stage: Stage[Any],
    settings: dict[str, Any],
    code: PlannedCode,
    inputs: dict[str, Edge],
    listing: list[SourceFile],
) -> str:
    files = [(source.name, source.size, source.member) for source in listing]
    # Users' keys were made with one input at most, so any other is hashed only if there is one.
    others = {name: [edge.folder, edge.generations] for name, edge in inputs.items()}
    upstream, _ = others.pop(UPSTREAM_INPUT.get(stage.section, ""), (None, None))
    own = [stage.section, stage.version, settings, code.fingerprints, code.roots]
    return digest([*own, upstream, files, *filter(None, [others])])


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
        self._earlier: dict[tuple[str, str], dict[str, list[KeyFolder]]] = {}

    def folder(
        self, section: str, name: str, identity: str, listing: list[SourceFile]
    ) -> KeyFolder:
        key = digest([identity, [source.stamp for source in listing]])[:KEY_LENGTH]
        folder = KeyFolder(self._results / section / name / key)
        if listing and not folder.plan_file.exists():
            for earlier in self._by_identity(section, name).get(identity, []):
                if self._only_touched(earlier, listing):
                    return earlier
        return folder

    def save(self) -> None:
        """Keep the checksums of touched files, so that the next launch need not read them."""
        if self._learnt:
            replace_file(self._cache_file, json_bytes(self._cache), durable=False)

    def _by_identity(self, section: str, name: str) -> dict[str, list[KeyFolder]]:
        if (section, name) not in self._earlier:
            found = self._earlier[section, name] = {}
            for folder in key_folders(self._results, section, name):
                found.setdefault(folder.plan().identity, []).append(folder)
        return self._earlier[section, name]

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
