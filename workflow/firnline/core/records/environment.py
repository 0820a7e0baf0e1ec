"""The installed packages and their versions."""

import os
import platform
import re
import sys
from collections.abc import Mapping
from typing import Any


def describe_environment() -> dict[str, Any]:
    packages: dict[str, str] = {}
    for installed in reversed(packages_by_folder().values()):  # The first on the path counts.
        packages |= installed
    return {"python": platform.python_version(), "packages": dict(sorted(packages.items()))}


def packages_by_folder() -> dict[str, dict[str, str]]:
    """The version of each package, in each folder of the import path that has any."""
    # Folder names hold all that is needed; opening each package's metadata is slow on NFS.
    found: dict[str, dict[str, str]] = {}
    # Importing Ray puts the copies that it bundles on the path, and those are not installed.
    for folder in (path for path in sys.path if not re.search(r"(site|dist)-packages/.", path)):
        for entry in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            if match := re.fullmatch(r"([^-]+)-([^-]+).*\.(dist|egg)-info", entry):
                name = re.sub(r"[_.]+", "-", match[1]).lower()
                found.setdefault(os.path.realpath(folder), {})[name] = match[2]
    return found


def changed_packages(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> dict[str, list[str | None]]:
    old, new = ({"python": side["python"], **side["packages"]} for side in (before, after))
    return {
        name: [old.get(name), new.get(name)]
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    }
