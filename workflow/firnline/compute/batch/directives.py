"""What an existing job script asks of its batch system."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from firnline.compute.batch.site import load_site
from firnline.compute.batch.systems import every_system
from firnline.core.config.resources import Resources
from firnline.core.errors import FirnlineError


@dataclass
class Directives:
    cpus: int | None = None
    gpus: int | None = None
    megabytes: int | None = None
    minutes: int | None = None
    settings: dict[str, str] = field(default_factory=dict)
    """For the system's own part of `resources`, such as its queue."""
    ignored: list[str] = field(default_factory=list)
    """As they are written."""
    changing_work: list[str] = field(default_factory=list)
    """Those of `ignored` that decide what the script reads or how often it runs."""
    unread: list[str] = field(default_factory=list)
    """Lines that look like directives, but are not written as such."""
    doubts: list[str] = field(default_factory=list)
    """Warnings, where an amount could not be worked out for sure."""


def read_directives(script: str, campaign: Path, resources: Resources) -> dict[str, Directives]:
    """By profile, for each system that the script has lines for, whichever the launch uses."""
    found = {}
    for system in every_system():
        site = system.site_model()()
        if system.read_directives(script, site) == Directives():
            continue
        with suppress(FirnlineError):  # It may be missing. The executor tells of a faulty one.
            site = load_site(system, campaign / "profiles" / system.profile / "site.yaml")
        site = site.overridden(getattr(resources, system.profile).model_dump())
        found[system.profile] = system.read_directives(script, site)
    return found
