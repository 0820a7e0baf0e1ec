"""Checking a crate with nothing but itself. Writes nothing."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

from firnline.core.errors import FirnlineError
from firnline.core.files import read_json
from firnline.results.export.contents import METADATA, RECORDS, WEIGHTS, Contents
from firnline.results.export.pages import ANCESTRY
from firnline.results.verify.checksums import Checksums, Finding, added_files

_TYPICAL_FILES = (METADATA, ANCESTRY, WEIGHTS, f"{RECORDS}/frozen", f"{RECORDS}/sweeps")
_HARMLESS = ("__pycache__", ".DS_Store", "ro-crate-preview.html")


def crate_at(path: Path) -> Path | None:
    """The crate that is or holds `path`, even if it has lost its description."""
    path = path.resolve()
    for folder in (path, *path.parents):
        # A campaign may lie in somebody's own RO-Crate, so that file alone says nothing.
        if sum((folder / name).exists() for name in _TYPICAL_FILES) >= 3:
            return folder
    return None


def check_crate(crate: Path, checksums: Checksums) -> Iterator[Finding]:
    """Each file against the description, and against the records that the run itself wrote."""
    try:
        lineage, described = _described(crate)
    except FileNotFoundError:
        yield Finding("lost", crate / METADATA)
        return
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        yield Finding("unreadable", crate / METADATA, f"{type(error).__name__}: {error}")
        return
    faults = list(checksums.compare(described))
    yield from faults
    try:
        contents = Contents.of(lineage)
    except (FirnlineError, OSError) as error:
        yield Finding("unreadable", crate / RECORDS, f"so the code is not checked: {error}")
        return
    recorded = {crate / n: item.sha256 for n, item in contents.items.items() if item.sha256}
    yield from (f for f in checksums.compare(recorded) if f not in faults)
    for step in contents.ancestry:
        if step.record.checkpoint() not in step.run.checkpoints:
            yield Finding("changed", crate / step.name, "or the lineage, which it contradicts")
    known = {METADATA, *contents.items, *(str(file.relative_to(crate)) for file in described)}
    for finding in added_files(crate, known, follow_links=True):
        if not {*_HARMLESS} & {*finding.path.relative_to(crate).parts}:
            yield finding


def _described(crate: Path) -> tuple[Path, dict[Path, str]]:
    def locate(identifier: str) -> Path:
        path = Path(os.path.normpath(crate / unquote(identifier)))
        if not path.is_relative_to(crate):
            raise ValueError(f"{identifier} is outside the crate")
        return path

    entities = {each["@id"]: each for each in read_json(crate / METADATA)["@graph"]}
    files = {locate(name): each["sha256"] for name, each in entities.items() if "sha256" in each}
    return locate(entities["./"]["isBasedOn"]["@id"]), files
