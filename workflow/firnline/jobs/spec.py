"""What a rule tells the executor about its job, as `params.job`."""

from dataclasses import dataclass
from pathlib import Path

from firnline.records.layout import JobFolder
from firnline.records.models import Request

LSF_NAME_VARIABLE = "FIRNLINE_LSF_NAME"
"""The executor sets this to the job's unique name. Only then does a job trust LSF's variables."""


@dataclass(frozen=True)
class JobSpec:
    title: str
    """Such as `sweeps/first/3f2a9c1b04de` or `datasets/cesm/77b0c1d2e3f4 block-2`."""
    folder: JobFolder
    """Shared by every launch of this key and part, whatever number of generations it asks for."""
    tracked: Path
    request: Request
    command: tuple[str, ...]
    """The call into the frozen copy, to be run in the campaign folder."""
