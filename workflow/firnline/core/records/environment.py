"""The installed packages, which are recorded but not frozen."""

import os
import platform
import re
import sys
from collections.abc import Mapping
from typing import Any


def describe_environment() -> dict[str, Any]:
    # Folder names hold all that is needed; opening each package's metadata is slow on NFS.
    packages: dict[str, str] = {}
    # Importing Ray puts the copies that it bundles on the path, and those are not installed.
    for folder in (path for path in sys.path if not re.search(r"(site|dist)-packages/.", path)):
        for entry in os.listdir(folder) if os.path.isdir(folder) else ():
            if match := re.fullmatch(r"([^-]+)-([^-]+).*\.(dist|egg)-info", entry):
                packages.setdefault(re.sub(r"[_.]+", "-", match[1]).lower(), match[2])
    return {"python": platform.python_version(), "packages": dict(sorted(packages.items()))}


def changed_packages(
    before: Mapping[str, Any], after: Mapping[str, Any]
) -> dict[str, list[str | None]]:
    old, new = ({"python": side["python"], **side["packages"]} for side in (before, after))
    return {
        name: [old.get(name), new.get(name)]
        for name in sorted(old | new)
        if old.get(name) != new.get(name)
    }
