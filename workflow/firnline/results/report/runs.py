"""A run as the report sees it: its lineage or, while it has none, its ledger."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from firnline.core.records.labels import run_name
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Plan
from firnline.results.status.survey import KeyStatus
from firnline.train.lineage import family
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import Checkpoint, Lineage
from firnline.train.lineage.run import Run, finished_lineages, load_run
from firnline.train.lineage.scores import Score, best_score, held_out_score, score_of
from firnline.train.search.scheduler import Scheduler
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.runs import RunSettings


def name_of(status: KeyStatus) -> str:
    return run_name(status.name, status.label)


def title_of(status: KeyStatus) -> str:
    return f"{name_of(status)} ({status.key})"


@dataclass(frozen=True)
class RunView:
    status: KeyStatus
    plan: Plan
    checkpoints: list[Checkpoint]
    """By generation, then trial. At least one is healthy."""
    lineage: Lineage | None

    @classmethod
    def of(cls, status: KeyStatus) -> Self | None:
        """None until the run has a healthy checkpoint."""
        folder = KeyFolder(Path(status.folder))
        if finished_lineages(folder.path):
            asked = committed(folder.manifest(generations=status.generations))
            lineage = load_run(asked if asked.exists() else folder.path).lineage
            return cls(status, folder.plan(), lineage.checkpoints, lineage)
        checkpoints = [entry.checkpoint() for entry in Ledger(folder.path).entries()]
        if not any(checkpoint.status == "ok" for checkpoint in checkpoints):
            return None
        return cls(status, folder.plan(), checkpoints, None)

    @property
    def folder(self) -> Path:
        return Path(self.status.folder)

    @property
    def title(self) -> str:
        return title_of(self.status) + (", unfinished" if self.lineage is None else "")

    @property
    def scheduler(self) -> Scheduler:
        return scheduler_of(RunSettings.of(self.plan))

    @property
    def is_fresh(self) -> bool:
        """Whether each generation is a round of new trials."""
        return bool(self.plan.settings.get("fresh"))

    @property
    def metric(self) -> str | None:
        return self.plan.settings.get("metric")

    @property
    def mode(self) -> str | None:
        return self.plan.settings.get("mode")

    @property
    def generations(self) -> int:
        return self.checkpoints[-1].generation

    @property
    def population(self) -> int:
        return self.scheduler.width(RunSettings.of(self.plan), 1)

    @property
    def cut(self) -> list[Checkpoint]:
        """The last checkpoint of each trial that did not survive."""
        if self.is_fresh:
            return []
        settings, scheduler = RunSettings.of(self.plan), self.scheduler
        last = {checkpoint.trial_id: checkpoint for checkpoint in self.checkpoints}
        complete = scheduler.complete_generations(settings, self.checkpoints)
        return [checkpoint for checkpoint in last.values() if checkpoint.generation < complete]

    @property
    def by_id(self) -> dict[str, Checkpoint]:
        return {checkpoint.id: checkpoint for checkpoint in self.checkpoints}

    @property
    def ancestry(self) -> list[Checkpoint]:
        """The winner's, which it ends."""
        return family.ancestry(family.winner(self.checkpoints, self.metric, self.mode), self.by_id)

    @property
    def best(self) -> Score | None:
        if self.lineage:
            return best_score(Run(self.folder, self.lineage))
        return score_of(self.metric, self.ancestry[-1].metrics) if self.metric else None

    @property
    def test(self) -> Score | None:
        return held_out_score(Run(self.folder, self.lineage)) if self.lineage else None
