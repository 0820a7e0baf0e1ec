"""Debian's Slurm, unpacked into a cache. It needs no privileges and installs nothing."""

import fcntl
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

_PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "iproute2")


class Unavailable(Exception):
    """This machine cannot run the cluster, for the reason given."""


def unpacked() -> Path:
    """The folder that stands for `/`. The first call downloads the packages."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "firnline-tests"
    cache.mkdir(parents=True, exist_ok=True)
    root = cache / "slurm"
    with (cache / "slurm.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not root.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                for archive in _download(Path(work)):
                    _run("dpkg-deb", "--extract", archive, f"{work}/root")
                # Installing makes these links. Slurm's daemons know themselves by these names.
                for program in Path(work).glob("root/usr/sbin/*-wlm"):
                    program.with_name(program.name.removesuffix("-wlm")).symlink_to(program.name)
                os.rename(f"{work}/root", root)
    return root


def _download(work: Path) -> list[Path]:
    """Slurm, and whatever it needs that this machine lacks."""
    if not shutil.which("apt-get"):
        raise Unavailable("Slurm's packages are fetched with apt-get, which is not here")
    # With lists of its own, apt works without root and on a machine that has no lists yet.
    for folder in ("lists", "archives"):
        (work / folder / "partial").mkdir(parents=True)
    options = (f"Dir::State::Lists={work}/lists", f"Dir::Cache={work}", "Debug::NoLocking=1")
    apt = ["apt-get", "--yes", *(f"--option={option}" for option in options)]
    _run(*apt, "update")
    _run(*apt, "install", "--download-only", "--reinstall", "--no-install-recommends", *_PACKAGES)
    return sorted(work.glob("archives/*.deb"))


def _run(*command: str | Path) -> None:
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        raise Unavailable(f"Slurm's packages cannot be had. {command[0]} said: {done.stderr}")
