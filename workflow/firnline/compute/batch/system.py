"""All that the rest of Firnline asks of a batch system."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from firnline.compute.batch.job import BatchJob
from firnline.compute.batch.submission import Submission
from firnline.compute.batch.submitted import SubmittedFolder


@dataclass(frozen=True)
class Grant:
    """What the batch system gave a job that Firnline submitted."""

    name: str
    """That of its submission."""
    hosts: dict[str, int]
    """CPUs by host name, this host first. Empty if the batch system does not say."""


@dataclass(frozen=True)
class Workload:
    """The jobs of a campaign, finished or not."""

    campaign: Path
    results: Path
    jobs: Sequence[BatchJob]


class BatchSystem(Protocol):
    name: str
    profile: str
    """The Snakemake profile that submits to it."""

    def job_id(self) -> str | None:
        """Of the job that this process runs in, whoever submitted it."""

    def grant(self) -> Grant | None:
        """None unless Firnline submitted this job. Its signals then reach all its processes."""

    def on_host(self, host: str, command: Sequence[str]) -> list[str]:
        """A command that runs `command` on another host of this job."""

    def gpu_lines(self, host: str) -> str:
        """Shell code for another host of this job, which limits it to the GPUs granted there."""

    def sets_per_host(self, variable: str) -> bool:
        """Whether an environment variable must not be carried from host to host."""

    def ended(self, submissions: Sequence[Submission]) -> set[str]:
        """The names of those that are certain to be over."""

    def kill(self, submissions: Sequence[Submission]) -> dict[str, str]:
        """End these, and no other element of their arrays. By name, why any of them may go on."""

    def profile_files(self, profile: Path) -> dict[str, bytes]:
        """What a controller that is a job needs of a profile, by name in its frozen copy."""

    def submit_launch(self, folder: SubmittedFolder) -> None:
        """Submit its first controller. Raises if that is known to have failed."""

    def examine(
        self, profile: Path, workload: Callable[[], Workload], *, probe: bool, gpus: int | None
    ) -> bool:
        """Print what `firnline doctor` shows. True if all is well."""


def current_job(system: BatchSystem) -> str | None:
    """As a guard names it."""
    return f"{system.name} job {job_id}" if (job_id := system.job_id()) else None
