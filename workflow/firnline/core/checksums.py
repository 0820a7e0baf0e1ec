"""The SHA-256 of values, files and folders."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from firnline.core.files import walk_files


def digest(value: Any) -> str:
    """The SHA-256 of a JSON value, whatever the order of its keys."""
    text = json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()


def file_sha256(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def tree_checksums(folder: Path, *, follow_links: bool = False) -> dict[str, str]:
    names = walk_files(folder, follow_links=follow_links)
    return {name: file_sha256(folder / name) for name in names}


def tree_sha256(checksums: Mapping[str, str]) -> str:
    """One checksum for a folder: that of its `sha256sum` listing, sorted by name."""
    listing = "".join(f"{checksums[name]}  {name}\n" for name in sorted(checksums))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()
