"""Which installed packages a process imports, and whether they are still those of its launch."""

from __future__ import annotations

import os
import re
import sys
import time
from contextlib import suppress
from functools import lru_cache
from typing import Any, Callable, Iterable, NamedTuple

_METADATA = re.compile(r"([^-]+)-([^-]+).*\.(?:dist|egg)-info")
# Ray puts the copies that it bundles on the import path, and those are part of Ray.
_BUNDLED = re.compile(r"(site|dist)-packages/.")


class Package(NamedTuple):
    name: str
    version: str
    metadata: str
    """The name of the folder that its installer made to describe it."""


class PackageChanged(BaseException):
    """Not an Exception, so that a program does not take it for a missing optional package."""


class PackageWatch:
    """`expected` is made by `expected_packages` in compute/jobs/packages.py."""

    def __init__(self, expected: dict[str, Any], report: Callable[..., None]) -> None:
        self._expected = expected
        self._report = report
        self._seen: set[str] = set()
        self._listings: dict[str, tuple[str, ...]] = {}

    def note_loaded(self, modules: Iterable[str]) -> None:
        """They have run already, so a change is only reported."""
        for module in modules:
            # Not `getattr`, which makes some libraries load a module that they had put off.
            with suppress(KeyError, AttributeError, TypeError, PackageChanged):
                self.note(object.__getattribute__(sys.modules[module], "__dict__")["__file__"])

    def note(self, file: str) -> None:
        """The code in this file is about to run."""
        found = _top_level(file) if os.path.isabs(file) else None
        if not found or (place := os.path.join(*found)) in self._seen:
            return
        self._seen.add(place)
        folder, module = found
        if folder not in self._listings:
            self._listings[folder] = _listing(folder)
        for package in _providers(folder, self._listings[folder], module):
            self._report("package", name=package.name, version=package.version)
            if change := self._change(folder, package):
                self._report("changed package", **change)
                if self._expected["stops"]:
                    raise PackageChanged(f"{package.name} has changed")

    def _change(self, folder: str, package: Package) -> dict[str, Any] | None:
        expected, now = self._expected, {"name": package.name, "version": package.version}
        began = expected["began"].get(package.name)
        if began and package.version not in began:
            return {**now, "before": began[0], "since": "run"}
        at_launch = expected["folders"].get(os.path.realpath(folder))
        if at_launch is None:
            # An environment that a script activates. What the job installs itself is no change.
            installed = os.stat(os.path.join(folder, package.metadata)).st_ctime
            has_changed = expected["launched"] < installed < expected["started"]
            return {**now, "before": None, "since": "launch"} if has_changed else None
        before = at_launch.get(package.name)
        return None if before == package.version else {**now, "before": before, "since": "launch"}


def _listing(folder: str) -> tuple[str, ...]:
    """A warm worker lists a folder again only if it has changed."""
    if not os.path.isdir(folder):
        return ()
    changed = os.stat(folder).st_ctime
    is_settled = time.time() - changed > 2  # A second change within one tick would not show.
    return _names(folder, changed if is_settled else time.time())


@lru_cache(maxsize=16)
def _names(folder: str, as_of: float) -> tuple[str, ...]:
    return tuple(sorted(os.listdir(folder)))


def packages_of(modules: set[str]) -> set[str]:
    """Their own names, and those of the installed packages that provide them."""
    names = set(map(_normal, modules))
    for folder in _import_folders(tuple(map(str, sys.path))):
        listing = _listing(folder)
        names.update(each.name for name in modules for each in _providers(folder, listing, name))
    return names


def _top_level(file: str) -> tuple[str, str] | None:
    """The folder of the import path that holds the file, and the module there."""
    folders = _import_folders(tuple(entry for entry in sys.path if isinstance(entry, str)))
    file = os.path.normpath(file)
    for folder in folders:
        if file.startswith(folder):
            return folder, re.split(r"[/.]", file[len(folder) :])[0]
    return None


@lru_cache(maxsize=8)
def _import_folders(path: tuple[str, ...]) -> list[str]:
    """The innermost first."""
    entries = (entry for entry in path if os.path.isabs(entry) and not _BUNDLED.search(entry))
    return sorted((os.path.normpath(entry) + "/" for entry in entries), key=len, reverse=True)


def _providers(folder: str, listing: tuple[str, ...], module: str) -> list[Package]:
    named = _installed(listing).get(_normal(module))
    return [named] if named else _by_other_name(folder, listing).get(module, [])


def _normal(name: str) -> str:
    return re.sub(r"[_.]+", "-", name).lower()


@lru_cache(maxsize=16)
def _installed(listing: tuple[str, ...]) -> dict[str, Package]:
    matches = filter(None, map(_METADATA.fullmatch, listing))
    return {_normal(m[1]): Package(_normal(m[1]), m[2], m[0]) for m in matches}


@lru_cache(maxsize=16)
def _by_other_name(folder: str, listing: tuple[str, ...]) -> dict[str, list[Package]]:
    """By module, the packages that are not named after one, such as scikit-learn."""
    modules = {_normal(name.partition(".")[0]) for name in listing}
    found: dict[str, list[Package]] = {}
    for package in (each for each in _installed(listing).values() if each.name not in modules):
        for name in ("top_level.txt", "RECORD"):
            file = os.path.join(folder, package.metadata, name)
            with suppress(OSError), open(file, encoding="utf-8", errors="replace") as lines:
                for module in set(re.findall(r"(?m)^\w+", lines.read())):
                    found.setdefault(module, []).append(package)
                break
    return found
