"""One call of a trainer: what a worker is sent, and what it sends back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from firnline.code.dependencies.usage import Usage
from firnline.code.freezing.frozen import FrozenCode
from firnline.train.calls.trial import Trial
from firnline.train.lineage.models import CallRecord, Findings, Metrics, OptimizerRecord, SourceRead
from firnline.train.lineage.origin import Origin
from firnline.train.lineage.packages import Versions
from firnline.train.settings.runs import RunSettings

if TYPE_CHECKING:
    from firnline.planning.stages.variants import VariantStage


@dataclass(frozen=True)
class WindowsInput:
    """The entry of `windows:` that a run trains on."""

    stage: "VariantStage[Any]"
    folder: Path


@dataclass(frozen=True)
class Context:
    """What all calls of one job share."""

    settings: RunSettings
    code: FrozenCode
    links: dict[str, Path]
    """Live files that appear in a working folder, by their relative names: inputs, environments."""
    windows: WindowsInput | None
    is_population: bool
    """Whether the run has a scheduler, and so several calls."""
    libraries: list[str]
    local_copy: bool
    threads: int
    device: str
    campaign: Path
    """Where relative names of inputs start. No code is read from there."""
    environments: list[str]
    call_seconds: float | None = None
    origin: Origin | None = None
    """What a call starts from if it has no parent in its own run."""
    bundles: list[dict[str, float]] = field(default_factory=lambda: [{"CPU": 1}])
    """What one trial reserves."""
    workers: int = 0
    """How many workers of Ray Train a trial may start. They then have the bundles."""
    is_on_ray: bool = False
    has_peers: bool = False
    """Whether hosts may come and go. A trial then keeps to one."""
    packages: dict[str, Any] = field(default_factory=dict)
    """The orders for the watch over installed packages."""
    varied_params: list[str] = field(default_factory=list)
    params_in_doubt: list[str] = field(default_factory=list)
    """Those of them that each call must be seen to read."""
    params_due: list[str] = field(default_factory=list)
    """Those of them that some call must be seen to read."""
    accept: list[str] = field(default_factory=list)
    is_rehearsal: bool = False


@dataclass(frozen=True)
class Call:
    trial: Trial
    """Without what the worker loads for itself: `data`, `device` and `rllib`."""
    log: Path
    run: Path
    evaluating: bool = False
    source_record: CallRecord | None = None
    is_retry: bool = False
    """Whether an earlier attempt has used its working folder."""

    @property
    def source_metrics(self) -> Metrics:
        return self.source_record.metrics if self.source_record else {}

    @property
    def trial_file(self) -> Path:
        """What a program finds under $FIRNLINE_TRIAL."""
        return self.log.with_suffix(".json")

    @property
    def watch_file(self) -> Path:
        """While the call runs: the orders for the watch over its processes, and their reports."""
        return self.log.with_suffix(".watch")


@dataclass(frozen=True)
class CallOutcome:
    metrics: Metrics = field(default_factory=dict)
    error: str | None = None
    """Why the call failed, in a line. Its log has the rest."""
    killed: bool = False
    """It failed by a signal, which says more about the machine than about its settings."""
    fatal: bool = False
    """The job is at fault, not the trial, as when the disk is full."""
    files: dict[str, str] = field(default_factory=dict)
    work_files: dict[str, str] = field(default_factory=dict)
    """What the call made in its working folder, if that is kept."""
    stamps: dict[str, list[int]] = field(default_factory=dict)
    carried: list[str] = field(default_factory=list)
    optimizers: list[OptimizerRecord] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    findings: Findings = field(default_factory=dict)
    source_read: SourceRead | None = None
    read_params: list[str] = field(default_factory=list)
    """Known in a rehearsal, and for params that are due or in doubt."""
    usage: Usage = field(default_factory=Usage)
    imported: Versions = field(default_factory=dict)
    changed_packages: list[dict[str, Any]] = field(default_factory=list)
    host: str = ""
    node: str | None = None
    start: str = ""
    seconds: float = 0.0


class CallFailed(Exception):
    """A failure whose message says all, with no traceback worth showing."""

    def __init__(self, message: str, *, killed: bool = False) -> None:
        super().__init__(message)
        self.killed = killed


class JobFault(Exception):
    """It stops the job and marks no trial as failed."""


class Caller(Protocol):
    """A way to call a trainer."""

    metrics_hint: str
    """Where its metrics come from, for a message that one is missing."""

    def __call__(self, context: Context, call: Call) -> Any:
        """What the trainer reported. Its output goes to the call's log."""


def log_tail(log: Path, lines: int) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 16_000))
        return "\n".join(file.read().decode(errors="replace").rstrip().splitlines()[-lines:])
