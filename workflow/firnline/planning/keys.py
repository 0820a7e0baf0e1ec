"""A key names a cause: settings, code, the inputs' keys and the source files."""

import math
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from firnline.code.freezing.frozen import FrozenCode
from firnline.code.freezing.library import Library
from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.files import json_bytes, read_json, replace_file
from firnline.core.records import releases, sources
from firnline.core.records.layout import KeyFolder, committed, key_folders
from firnline.core.records.models import Edge, PlannedCode
from firnline.core.records.sources import SourceFile

KEY_LENGTH = 12


@dataclass(frozen=True)
class Cause:
    """All that determines a result."""

    section: str
    version: int
    settings: dict[str, Any]
    code: PlannedCode
    inputs: dict[str, Edge]
    listing: list[SourceFile]

    @cached_property
    def identity(self) -> str:
        return self.hashed_with(self.version, self.code.fingerprints)

    def hashed_with(self, version: int, fingerprints: dict[str, str]) -> str:
        files = [(source.name, source.size, source.member) for source in self.listing]
        others = {name: [edge.folder, edge.generations] for name, edge in self.inputs.items()}
        main, _ = others.pop(releases.MAIN_INPUT.get(self.section, ""), (None, None))
        parts = [self.section, version, self.settings, fingerprints, self.code.roots, main, files]
        return digest([*parts, others] if others else parts)


class _StoredKeys:
    """The keys of one entry that a launch may use again."""

    def __init__(self, results: Path, section: str, name: str) -> None:
        self._folders: dict[tuple[str, int], list[KeyFolder]] = {}
        self._hashings: set[releases.Hashing] = set()
        for folder in key_folders(results, section, name):
            plan = folder.plan()
            if releases.flaw_of(folder.path, plan.model_extra or {}):
                continue
            self._folders.setdefault((plan.identity, plan.version), []).append(folder)
            if hashing := releases.hashing_of(plan.model_extra or {}):
                self._hashings.add(hashing)

    def of(self, cause: Cause) -> list[KeyFolder]:
        """Those with this cause, but perhaps other modification times of the source files."""
        identities = [cause.identity]
        for hashing in sorted(self._hashings):
            identities += hashing.identities(cause.hashed_with, cause.code.fingerprints)
        return [f for each in identities for f in self._folders.get((each, cause.version), [])]


class Keys:
    """Gives each cause its key, which is a stored one wherever that is the same computation."""

    def __init__(self, campaign: Path, results: Path, library: Library) -> None:
        self.readable_bytes = math.inf
        """How much of touched files may still be read, for a caller that must be quick."""
        self._campaign = campaign
        self._results = results
        self._library = library
        self._cache_file = results / "touched.json"
        self._cache: dict[str, list[Any]] | None = None
        self._learnt = False
        self._stored = cache(lambda section, name: _StoredKeys(results, section, name))

    def folder(self, name: str, cause: Cause) -> KeyFolder:
        def hashed(*more: str) -> KeyFolder:
            key = digest([cause.identity, [source.stamp for source in cause.listing], *more])
            return KeyFolder(self._results / cause.section / name / key[:KEY_LENGTH])

        usual = hashed()
        is_stored = usual.plan_file.exists()
        if is_stored and not self._failed_in_other_release(usual):
            return usual
        for earlier in self._stored(cause.section, name).of(cause):
            is_usable = not self._failed_in_other_release(earlier)
            if is_usable and self._only_touched(earlier, cause.listing):
                return earlier
        return hashed(cause.code.frozen) if is_stored else usual

    def save(self) -> None:
        """Keep the checksums of touched files, so that the next launch need not read them."""
        if self._learnt:
            replace_file(self._cache_file, json_bytes(self._cache), durable=False)

    def _failed_in_other_release(self, folder: KeyFolder) -> bool:
        """And has nothing to show. Its frozen code might fail for ever where today's does not."""
        if committed(folder.manifest()).exists() or any(folder.path.glob("ledger/*.json")):
            return False
        with suppress(FirnlineError, OSError, ValueError):  # Its job reports damaged records.
            attempts = (job.attempts() for job in folder.jobs())
            if any(each[-1].exit == 1 for each in attempts if each):
                frozen = FrozenCode.of(self._results, folder.plan()).checksums()
                return not self._library.checksums.items() <= frozen.items()
        return False

    def _only_touched(self, earlier: KeyFolder, listing: list[SourceFile]) -> bool:
        known = sources.read_checksums(earlier)
        return all(
            now.stamp == then.stamp or (bool(known) and self._checksum(now) == known[now.name])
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
