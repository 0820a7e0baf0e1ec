"""The files behind an `inputs:` setting."""

import glob
import os
from pathlib import Path

from firnline.errors import FirnlineError
from firnline.records.files import walk_files
from firnline.records.sources import SourceFile, locate, measure, portable


def list_inputs(entries: tuple[str, ...], campaign: Path, results: Path) -> list[SourceFile]:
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
