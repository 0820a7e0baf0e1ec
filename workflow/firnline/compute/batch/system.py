"""What the driver needs to know of a batch system. Its commands are run by its `Client`.

Every job loads this, so what only a launch needs is imported where it is used.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from firnline.compute.batch.answers import Account
from firnline.compute.batch.submission import Ending
from firnline.core.records.models import Request

if TYPE_CHECKING:
    from firnline.compute.batch.client import Client
    from firnline.compute.batch.directives import Directives
    from firnline.compute.batch.site import Site


class Commands(NamedTuple):
    submit: str
    list: str
    kill: str
    history: str
    parameters: str
    launch: str
    """It starts a task on another host of a job."""


@dataclass(frozen=True)
class Grant:
    """What the batch system gave a job that Firnline submitted."""

    name: str
    """That of its submission."""
    hosts: dict[str, int]
    """CPUs by host name, this host first. Empty if the batch system does not say."""


class BatchSystem(ABC):
    """A `site` below is of its own `site_model`, and has the entry's overrides."""

    name: str
    profile: str
    """The name of its package, of its profile, and of its settings under `resources`."""
    commands: Commands
    queue_setting: str
    """The site's setting that `firnline submit --queue` replaces."""

    # How to ask

    index_pattern: str
    """What stands for an element's index in the path of the report."""
    id_code: str
    """A shell word that gives a job its own id, or that of its array."""
    index_code: str
    """A shell word that gives an element its index."""
    held: tuple[str, ...]
    """The arguments that keep a job from starting."""

    @abstractmethod
    def site_model(self) -> "type[Site]": ...

    @abstractmethod
    def client(self, timeout: float) -> "Client":
        """Raises FirnlineError where its commands are missing."""

    @abstractmethod
    def naming(self, name: str, report: str, size: int | None = None) -> list[str]:
        """The arguments that name a job and its report, or an array with the indices 1 to size."""

    @abstractmethod
    def arguments(self, request: Request, site: Any) -> list[str]:
        """Those that ask for resources."""

    def controller_arguments(self, request: Request) -> list[str]:
        """More for a controller, which may be cut short since it has a successor."""
        return []

    @abstractmethod
    def after(self, job_id: str) -> list[str]:
        """The arguments that make a job wait until that one has ended, in whatever way."""

    def not_before(self, time: datetime) -> list[str]:
        """The arguments that make a job wait until then. Needed only with `out_of_touch`."""
        raise NotImplementedError

    @abstractmethod
    def element_id(self, job_id: str, index: int) -> str:
        """It begins with the array's id."""

    @abstractmethod
    def read_directives(self, script: str, site: Any) -> "Directives":
        """What an existing job script asks of this system."""

    # How to read the answer

    pending_lasts: float = 0
    """If a job was seen pending within so many seconds, and is gone unstarted, it was killed."""
    lists_at_once: bool = False
    """Whether a job is in the list as soon as it is taken, which then counts as seen pending."""
    waiting_states: tuple[str, ...] = ("PEND",)
    out_of_touch: Mapping[str, str] = {}
    """Advice, by the states in which it does not know whether a job runs. {0} is the id."""
    cures: Mapping[str, str] = {}
    """For `firnline doctor`: a line for site.yaml, by a pattern for the words of a refusal."""

    @abstractmethod
    def read_report(self, text: str) -> Account | None:
        """From what it wrote to a job's output file."""

    @abstractmethod
    def ending_of(self, reason: str) -> Ending | None:
        """None leaves it to the exit status."""

    def other_limit(self, detail: str) -> str | None:
        """Advice, if that ending is from a limit which neither `mem` nor `walltime` raises."""
        return None

    def counts_mapped_files(self) -> bool:
        """Whether a mapped file counts against a job's memory, once for each reader."""
        return False

    # Inside a job

    submission_folder: tuple[str, ...]
    """The variables by which a script changes to the folder that it was submitted from."""

    @property
    def name_variable(self) -> str:
        """A submission sets this to its name. Only then does a job trust the system's variables."""
        return f"FIRNLINE_{self.profile.upper()}_NAME"

    def grant(self) -> Grant | None:
        """None unless Firnline submitted this job. Its signals then reach all its processes."""
        name = os.environ.get(self.name_variable)
        return None if name is None else Grant(name, self.hosts())

    def first_lines(self, request: Request) -> list[str]:
        """Bash code that a job runs before its set-up. `$id` is the job's id."""
        return []

    def call_code(self, scripts: Iterable[str]) -> str:
        """Bash code for a call whose command names these scripts, under any profile."""
        return ""

    def is_out_of_memory(self) -> bool:
        """Whether one of this job's processes was killed for memory, and the job left running."""
        return False

    @abstractmethod
    def job_id(self) -> str | None:
        """Of the job that this process runs in, whoever submitted it."""

    @abstractmethod
    def hosts(self) -> dict[str, int]:
        """As in `Grant`."""

    @abstractmethod
    def on_host(self, host: str, command: Sequence[str]) -> list[str]:
        """A command that runs `command` on another host of this job."""

    @abstractmethod
    def gpu_lines(self, host: str) -> str:
        """Shell code for another host of this job, which limits it to the GPUs granted there."""

    @abstractmethod
    def sets_per_host(self, variable: str) -> bool:
        """Whether an environment variable must not be carried from host to host."""


def current_job(system: BatchSystem) -> str | None:
    """As a guard names it."""
    return f"{system.name} job {job_id}" if (job_id := system.job_id()) else None
