"""Debian's Slurm."""

from pathlib import Path

from tests import debian

_PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "iproute2")


def unpacked() -> Path:
    return debian.unpacked("slurm", _PACKAGES, _link_daemons)


def _link_daemons(root: Path) -> None:
    """Installing makes these links. Slurm's daemons know themselves by these names."""
    for program in root.glob("usr/sbin/*-wlm"):
        program.with_name(program.name.removesuffix("-wlm")).symlink_to(program.name)
