"""One key that a launch wants, and the jobs that make it."""

import sys
from dataclasses import dataclass, field
from pathlib import Path

from firnline.freezing.snapshot import Snapshot
from firnline.jobs.spec import JobSpec
from firnline.records.layout import MAIN, KeyFolder, committed
from firnline.records.models import Plan, Request
from firnline.records.sources import SourceFile


@dataclass(frozen=True)
class Task:
    folder: KeyFolder
    plan: Plan
    request: Request
    snapshot: Snapshot | None = None
    """Today's code for this key. None if the task comes from a stored plan alone."""
    sources: list[SourceFile] = field(default_factory=list)

    @property
    def tracked(self) -> Path:
        return self.folder.tracked(MAIN, self.request.generations)

    @property
    def finished(self) -> bool:
        return committed(self.tracked).exists()

    @property
    def blocks(self) -> list[str]:
        return [f"block-{i}" for i in range(self.plan.blocks)] if self.plan.blocks > 1 else []

    def job_spec(self, part: str = MAIN) -> JobSpec:
        frozen = self.folder.results / "frozen" / self.plan.code.frozen
        request = self.request.model_dump_json(exclude_defaults=True)
        arguments = (str(self.folder.path), "--part", part, "--request", request)
        return JobSpec(
            title=self.folder.relative if part == MAIN else f"{self.folder.relative} {part}",
            folder=self.folder.job(part),
            tracked=self.folder.tracked(part, self.request.generations),
            request=self.request,
            command=(sys.executable, "-B", str(frozen), *arguments),
        )

    def job_specs(self) -> list[JobSpec]:
        """In an order in which they can run."""
        parts = ["scan", *self.blocks, MAIN] if self.blocks else [MAIN]
        return [self.job_spec(part) for part in parts]
