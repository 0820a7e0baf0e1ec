"""The batch systems. Each is a package beside this one, whose system.py has a `SYSTEM`."""

import importlib

from firnline.compute.batch.system import BatchSystem
from firnline.core.errors import FirnlineError, suggest

PROFILES = ("lsf", "slurm")
DEFAULT = PROFILES[0]


def system_named(profile: str) -> BatchSystem:
    if profile not in PROFILES:
        raise FirnlineError(f"There is no batch system `{profile}`. {suggest(profile, PROFILES)}")
    system: BatchSystem = importlib.import_module(f"firnline.compute.{profile}.system").SYSTEM
    return system


def every_system() -> list[BatchSystem]:
    return [system_named(profile) for profile in PROFILES]


def batch_system() -> BatchSystem:
    """The one that this process runs under. Outside a job, the default."""
    systems = every_system()
    ours = [system for system in systems if system.grant()]
    return (ours or [system for system in systems if system.job_id()] or systems)[0]
