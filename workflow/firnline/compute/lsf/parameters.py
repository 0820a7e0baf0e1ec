"""What LSF itself says about the site: `bparams`, and lsf.conf."""

import functools
import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from firnline.compute.batch.client import Client
from firnline.compute.batch.systems import system_named
from firnline.compute.lsf.replies import is_outage
from firnline.core.errors import FirnlineError


@dataclass(frozen=True)
class Parameters:
    per_task: bool = False
    """Whether memory and GPUs are reserved for each task, and not for each host."""
    max_array: int = 1000


def read_parameters(client: Client) -> Parameters | None:
    """None while LSF is out. Without a `bparams`, LSF's defaults."""
    for option in ("-a", "-l"):  # Relatives of LSF have only the second.
        reply = client.ask("bparams", [option])
        if values := dict(re.findall(r"(?m)^\s*([A-Z_]+)\s*=[ \t]*(\w+)", reply.out)):
            said = (values.get(f"RESOURCE_RESERVE_PER_{each}", "") for each in ("TASK", "SLOT"))
            size = values.get("MAX_JOB_ARRAY_SIZE", "")
            return Parameters(
                any(map(_is_yes, said)), int(size) if size.isdecimal() else Parameters.max_array
            )
        if reply.status is None or is_outage(reply):
            return None
    return Parameters()


def reserves_per_task(timeout: float) -> bool | None:
    """None while LSF is out. A process asks once, however many scripts it plans."""
    return _reserves_per_task(shutil.which("bparams"), timeout)


@functools.cache
def _reserves_per_task(command: str | None, timeout: float) -> bool | None:
    try:
        client = system_named("lsf").client(timeout)
    except FirnlineError:
        return False
    parameters = read_parameters(client) or read_parameters(client)
    return parameters.per_task if parameters else None


def configured_unit() -> str | None:
    """LSF_UNIT_FOR_LIMITS, if the cluster sets it."""
    unit = os.environ.get("LSF_UNIT_FOR_LIMITS") or _configured().get("LSF_UNIT_FOR_LIMITS")
    return f"{unit[0].upper()}B" if unit else None


def has_memory_cgroups() -> bool:
    return "memory" in _configured().get("LSB_RESOURCE_ENFORCE", "").lower()


def counts_mapped_files() -> bool:
    """Whether a mapped file counts against a job's memory, once for each process that reads it."""
    return not (has_memory_cgroups() or _is_yes(_configured().get("LSF_PIM_LINUX_ENHANCE", "")))


def _is_yes(value: str) -> bool:
    return value[:1] in ("Y", "y")


def _configured() -> dict[str, str]:
    return _settings_in(os.environ.get("LSF_ENVDIR", "/etc"))


@functools.cache
def _settings_in(folder: str) -> dict[str, str]:
    # volclava, a relative of LSF, has a default of its own.
    settings = {"LSF_UNIT_FOR_LIMITS": "MB"} if os.path.exists(f"{folder}/volclava.sh") else {}
    with suppress(OSError):
        text = Path(folder, "lsf.conf").read_text("latin-1")
        settings.update(re.findall(r"(?m)^\s*(\w+)[ \t]*=[ \t]*[\"']?(\w[\w ]*)", text))
    return settings
