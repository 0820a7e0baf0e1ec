"""The files behind an `inputs:` setting."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.core.files import walk_files
from firnline.core.records.layout import KeyFolder
from firnline.core.records.sources import (
    SourceFile,
    checksum,
    locate,
    measure,
    portable,
    read_checksums,
    read_listing,
    require_unchanged,
    write_checksums,
)

MOST_LINKS = 1000
"""Up to this many files get a link each in a working folder. Beyond it their folders are linked."""


def list_inputs(entries: Sequence[str], campaign: Path, results: Path) -> list[SourceFile]:
    names: set[str] = set()
    for entry in entries:
        exists = locate(entry, campaign).exists()
        matches = [entry] if exists else glob.glob(entry, root_dir=campaign, recursive=True)
        if not matches:
            raise FirnlineError(
                f"{entry} does not exist. Relative paths start at the campaign folder."
            )
        for match in matches:
            path = locate(match, campaign)
            if results.is_relative_to(path.resolve()):
                raise FirnlineError(f"{entry} holds the results folder. Name the data inside it.")
            if path.is_dir():
                below = walk_files(path, follow_links=True)
                names.update(os.path.join(match, n) for n in below if "__pycache__/" not in n)
            else:
                names.add(match)
    listed = sorted({portable(name, campaign) for name in names})
    return [SourceFile(name, *measure(locate(name, campaign))) for name in listed]


def check_inputs(folder: KeyFolder, campaign: Path, entries: Sequence[str] = ()) -> None:
    """Refuse sources that changed since launch, and record their checksums the first time."""
    listing, known = read_listing(folder), read_checksums(folder)
    # A link per file hides what was added since launch. Other folders are seen as they are now.
    seen_live = [entry for entry in entries if os.path.isabs(entry) or len(listing) > MOST_LINKS]
    names = {source.name for source in listing}
    for source in list_inputs(seen_live, campaign, folder.results):
        if source.name not in names:
            raise FirnlineError(
                f"{source.name} was added to the inputs after this job was launched. Remove it to "
                "continue this key, or launch again for a new one. A trainer must not write there."
            )
    fresh = {}
    for source in listing:
        require_unchanged(source, campaign, known.get(source.name))
        if not known:
            fresh[source.name] = checksum(locate(source.name, campaign))
            require_unchanged(source, campaign)
    if fresh:
        write_checksums(folder, fresh)
