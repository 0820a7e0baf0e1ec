"""One call of a trainer: what a worker is sent, and what it sends back."""

from dataclasses import dataclass, field
from pathlib import Path

from firnline.freezing.frozen import FrozenCode
from firnline.lineage.models import Metrics
from firnline.training.settings import RunSettings
from firnline.training.trial import Trial


@dataclass(frozen=True)
class Context:
    """What all calls of one job share."""

    settings: RunSettings
    code: FrozenCode
    links: dict[str, Path]
    """Live files that appear in a working folder, by their relative names: inputs, environments."""
    windows: Path | None
    prepared: bool
    libraries: list[str]
    stage: bool
    threads: int
    device: str


@dataclass(frozen=True)
class Call:
    trial: Trial
    """Without what the worker loads for itself: `data`, `device` and `rllib`."""
    log: Path
    evaluating: bool = False
    source_files: dict[str, str] = field(default_factory=dict)
    """The checksums that the ledger has for the source."""


@dataclass(frozen=True)
class Result:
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
    host: str = ""
    node: str | None = None
    start: str = ""
    seconds: float = 0.0


class CallFailed(Exception):
    """A failure whose message says all, with no traceback worth showing."""

    def __init__(self, message: str, *, killed: bool = False) -> None:
        super().__init__(message)
        self.killed = killed
