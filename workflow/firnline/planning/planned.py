"""One key that a launch wants, and the jobs that make it."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from firnline.code.freezing.frozen import FrozenCode
from firnline.code.freezing.snapshot import Snapshot
from firnline.compute.batch.job import BatchJob
from firnline.core.config.resources import Resources
from firnline.core.records.labels import run_name
from firnline.core.records.layout import MAIN, RUNS, KeyFolder, committed
from firnline.core.records.models import Edge, Plan, Request
from firnline.core.records.sources import SourceFile
from firnline.core.text import printable
from firnline.planning.stages.registry import stage_of
from firnline.planning.stages.stage import Stage


@dataclass(frozen=True)
class PlannedResult:
    folder: KeyFolder
    plan: Plan
    request: Request
    snapshot: Snapshot | None = None
    """Today's code for this key. None if it comes from a stored plan alone."""
    sources: list[SourceFile] = field(default_factory=list)
    resources: Resources | None = None
    """As the config has them."""
    accepted: dict[str, str] = field(default_factory=dict)
    """By check, the refusals of this launch that the entry overrules."""
    is_only_input: bool = False
    """Nothing but another result asks for it, so its own last request stands."""

    @property
    def stage(self) -> Stage[Any]:
        return stage_of(self.plan)

    @property
    def title(self) -> str:
        """For people: a run's label, or else the entry."""
        plan = self.plan
        name = run_name(plan.name, plan.label)
        return printable(name if plan.section == RUNS else f"{plan.section}/{name}")

    @property
    def edge(self) -> Edge:
        """This result as another's input."""
        return Edge(folder=self.folder.relative, generations=self.request.generations)

    @cached_property
    def manifest(self) -> Path:
        return self.folder.manifest(MAIN, self.request.generations)

    @cached_property
    def committed(self) -> Path:
        return committed(self.manifest)

    @property
    def finished(self) -> bool:
        return self.committed.exists()

    @property
    def finished_generations(self) -> list[int]:
        """Of each lineage that its run has, whatever this launch asks for."""
        lineages = self.folder.path.glob("committed.lineage-g*.json")
        return [int(file.stem.rpartition("-g")[2]) for file in lineages]

    @property
    def blocks(self) -> list[str]:
        return [f"block-{i}" for i in range(self.plan.blocks)] if self.plan.blocks > 1 else []

    @property
    def code(self) -> Path:
        return FrozenCode.of(self.folder.results, self.plan).path

    def batch_job(self, part: str = MAIN) -> BatchJob:
        arguments = (str(self.folder.path), "--part", part, "--request", self.request.as_argument)
        return BatchJob(
            title=self.folder.relative if part == MAIN else f"{self.folder.relative} {part}",
            folder=self.folder.job(part),
            manifest=self.folder.manifest(part, self.request.generations),
            request=self.request,
            command=(self.request.python, "-B", str(self.code), *arguments),
            arrays=self.folder.results / "launches" / "arrays",
        )

    def batch_jobs(self) -> list[BatchJob]:
        """In an order in which they can run."""
        parts = ["scan", *self.blocks, MAIN] if self.blocks else [MAIN]
        return [self.batch_job(part) for part in parts]
