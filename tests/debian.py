"""Debian's packages, unpacked into a cache. It needs no privileges and installs nothing."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path


class Unavailable(Exception):
    """This machine cannot run the program, for the reason given."""


def unpacked(name: str, packages: Sequence[str], finish: Callable[[Path], None]) -> Path:
    """The folder that stands for `/`. The first call downloads the packages.

    `finish` is given that folder, to do what their installation would have done.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "firnline-tests"
    cache.mkdir(parents=True, exist_ok=True)
    root = cache / name
    with (cache / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                for archive in _download(Path(work), packages):
                    _run("dpkg-deb", "--extract", archive, f"{work}/root")
                finish(Path(work, "root"))
                os.rename(f"{work}/root", root)
    return root


def _download(work: Path, packages: Sequence[str]) -> list[Path]:
    """With whatever they need that this machine lacks."""
    if not shutil.which("apt-get"):
        raise Unavailable(f"{packages[0]} is fetched with apt-get, which is not here")
    # With lists of its own, apt works without root and on a machine that has no lists yet.
    for folder in ("lists", "archives"):
        (work / folder / "partial").mkdir(parents=True)
    options = (f"Dir::State::Lists={work}/lists", f"Dir::Cache={work}", "Debug::NoLocking=1")
    apt = ["apt-get", "--yes", *(f"--option={option}" for option in options)]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *packages)
    return sorted(work.glob("archives/*.deb"))


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise Unavailable(f"Debian's packages cannot be had. {command[0]} said: {done.stderr}")
