"""The stored records of a run. docs/lineage.md describes them."""

from typing import Any, Literal

from pydantic import Field

from firnline.core.records.models import FORMAT, Edge, Manifest, Record
from firnline.train.lineage.packages import Versions

Metrics = dict[str, float | None]
"""None stands for NaN or infinity, which JSON cannot hold."""
Findings = dict[str, str]
"""For each check that a call failed, by its name, what was seen and how to mend that."""
SourceRead = Literal["own", "on host"]
"""A read of the source was surely the call's own, or may have been another call's on its host."""


class Assignment(Record):
    """What one trial is to do in one generation."""

    trial_id: str
    generation: int
    parent_id: str | None
    params: dict[str, Any]
    variant: dict[str, Any]
    seed: int
    undecayed: dict[str, Any] = Field({}, exclude_if=lambda values: not values)
    """For each param with a `decay`, its value before that. `params` has what the call got."""

    @property
    def checkpoint_id(self) -> str:
        return f"{self.trial_id}-g{self.generation:04}"


class Decision(Record):
    """The assignments of one generation, stored before any of them starts."""

    format: int = FORMAT
    assignments: list[Assignment]


class OptimizerRecord(Record):
    """An optimizer that took a step in a call. Each list has an item for each group."""

    name: str
    script: str
    place: int
    """How many optimizers its process had built before it."""
    built: list[dict[str, Any]]
    loaded: list[dict[str, Any]] | None
    """The settings in the state that it loaded, if any."""
    groups: list[dict[str, Any]]
    """The settings at its first step."""
    rates: list[list[float]] = Field(default=[], exclude_if=lambda rates: not rates)
    """The distinct rates of its groups at steps 2, 4, 8 and so on."""


class Checkpoint(Assignment):
    id: str
    status: Literal["ok", "failed"]
    metrics: Metrics
    path: str | None
    sha256: str | None
    error: str | None = None
    optimizers: list[OptimizerRecord] = Field(default=[], exclude_if=lambda found: not found)

    def assignment(self) -> Assignment:
        return Assignment(**{name: getattr(self, name) for name in Assignment.model_fields})


class CallRecord(Checkpoint):
    """The ledger's record of one call: its checkpoint, and where and when it was made."""

    format: int = FORMAT
    files: dict[str, str]
    log: str
    work_dir: str | None = None
    """Kept for a sweep without a scheduler, and for a call that wrote nowhere else."""
    work_files: dict[str, str] = {}
    stamps: dict[str, list[int]] = {}
    """Each file's size and time when it was hashed."""
    carried: list[str] = []
    """The files that are hard links to the source's."""
    removed: list[str] | None = Field(default=None, exclude_if=lambda names: names is None)
    """Set if the stored record leaves out its parent's files: those that it does not have."""
    links: dict[str, str] = Field(default={}, exclude_if=lambda links: not links)
    """The symbolic links in the checkpoint, each with its target."""
    imported: Versions = Field(default={}, exclude_if=lambda versions: not versions)
    warnings: list[str] = []
    findings: Findings = Field(default={}, exclude_if=lambda found: not found)
    source_read: SourceRead | None = Field(default=None, exclude_if=lambda read: not read)
    """Known for a trainer that is a function."""
    unread_params: list[str] = Field(default=[], exclude_if=lambda names: not names)
    """Of those that some call of the run must read."""
    host: str
    node: str | None = None
    start: str
    seconds: float
    slot_seconds: float | None = None
    """The job's slots times the time since its last record. What no call used of it was idle."""

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(**{name: getattr(self, name) for name in Checkpoint.model_fields})


class Exploit(Record):
    generation: int
    """The first generation that trains on the weights taken."""
    trial_id: str
    source_trial_id: str
    source_checkpoint_id: str
    params_before: dict[str, Any]
    """The source's: what the weights were last trained with."""
    params_after: dict[str, Any]
    variant_before: dict[str, Any]
    variant_after: dict[str, Any]


class Best(Record):
    checkpoint_id: str
    schedule: list[dict[str, Any]]
    variants: list[dict[str, Any]]
    test: Metrics | None


class TakenOver(Record):
    """The records that a run did not make itself."""

    run: str
    """The folder of the run that they come from, relative to results/. It may be gone."""
    calls: int
    evaluations: int
    windows: list[str] = Field(default=[], exclude_if=lambda folders: not folders)
    """The folders of earlier windows that pickles in its checkpoints open, which must stay."""

    @property
    def in_words(self) -> str:
        what = f"{self.calls:,} call(s)" + (" and the evaluation" if self.evaluations else "")
        return f"took over {what} from {self.run}, whose training is the same"


class StartedFrom(Record):
    """The earlier search around whose best settings a run drew its first trials."""

    runs: list[str]
    """The folders of its best setting's runs, relative to results/."""
    changes: list[str]
    """How the two spaces differ, and what followed."""

    @property
    def in_words(self) -> str:
        more = f" and {len(self.runs) - 1} more run(s)" if self.runs[1:] else ""
        began = f"began around the best settings of {self.runs[0]}{more}"
        return "; ".join([f"{began}, whose calls are not counted here", *self.changes])


class Lineage(Manifest):
    generations: int
    checkpoints: list[Checkpoint]
    exploits: list[Exploit]
    best: Best
    evaluation: str | None = None
    """The folder that `evaluate` wrote into."""
    taken_over: TakenOver | None = None
    params_from: Edge | None = Field(default=None, exclude_if=lambda run: not run)
    """The run whose winner gave this one its params."""
    started_from: StartedFrom | None = Field(default=None, exclude_if=lambda search: not search)
    imported: Versions = {}
    """What its calls imported of the installed packages."""
    synthetic: bool = False
    warnings: list[str] = []
    idle_share: float | None = None
    """Of the time that a population's slots could have trained."""
