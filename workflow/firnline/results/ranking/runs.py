"""One run, as it is ranked."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from firnline.core.checksums import digest
from firnline.core.config.params import dotted
from firnline.core.records.labels import run_name
from firnline.core.records.models import Plan
from firnline.results.cost.amounts import Cost
from firnline.results.ranking.tasks import Task
from firnline.results.status.progress import Finish
from firnline.results.status.survey import KeyStatus
from firnline.train.choice.axes import fixed_params, is_seed
from firnline.train.choice.entrant import Entrant
from firnline.train.lineage.defaults import default_params
from firnline.train.lineage.models import Metrics
from firnline.train.lineage.scores import Score
from firnline.train.search.scheduler import Scheduler
from firnline.train.search.schedulers import SCHEDULERS
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import START


@dataclass(frozen=True)
class ScoredRun:
    results: Path
    status: KeyStatus
    """With its state and, if it failed, the cause and the log."""
    entrant: Entrant
    task: Task
    own_task: Task
    """With its own data, where as a case it has joined the table of another."""
    apart: str | None
    """Why as a case it has not joined the first one's table, if its windows are the reason."""
    unit: str
    """Of its score. Empty unless that is known."""
    inputs: str
    """A checksum of its `inputs:`."""
    finish: Finish | None
    """None unless it has finished."""
    dropped_samples: list[int]
    """The draws of its sweep that the config leaves out."""
    has_own_label: bool = True
    """False for an earlier key, and for pinned keys whose labels are the same."""

    @property
    def plan(self) -> Plan:
        return self.entrant.plan

    @property
    def name(self) -> str:
        """What every command takes for it. A label means the config's run."""
        status = self.status
        by_key = f"{status.name}/{status.key}"
        return run_name(status.name, status.label) if self.has_own_label else by_key

    @property
    def folder(self) -> Path:
        return Path(self.status.folder)

    @property
    def cost(self) -> Cost:
        return self.status.cost

    @property
    def has_failed(self) -> bool:
        return self.status.state == "failed"

    @property
    def best(self) -> Score | None:
        return self.finish.best if self.finish else None

    @property
    def test(self) -> Score | None:
        return self.finish.test if self.finish else None

    @property
    def tests(self) -> Metrics:
        """All that its evaluation returned."""
        return self.finish.tests if self.finish else {}

    @property
    def value(self) -> float | None:
        """The score that it is ranked by."""
        return self.best.value if self.best else None

    @property
    def weights(self) -> Path | None:
        """The folder of the winner's checkpoint."""
        path = self.finish.winner.path if self.finish else None
        return self.folder / path if path else None

    @property
    def scheduler(self) -> Scheduler:
        return SCHEDULERS[self.plan.settings.get("scheduler")]

    @property
    def generations(self) -> int:
        return self.finish.generations if self.finish else self.status.generations or 1

    @property
    def population(self) -> int:
        return self._widths[0]

    @property
    def calls(self) -> int:
        """All that it has made, or is to make."""
        return self.finish.calls if self.finish else sum(self._widths)

    @property
    def seed(self) -> Any:
        # Not by the label: a run that was launched alone, and joined a grid later, stores none.
        own = [v for name, v in fixed_params(self.plan).items() if is_seed(f"params.{name}")]
        seed = self.plan.settings.get("seed")
        seeds = [seed, *own] if seed or not own else own
        return seeds[0] if len(seeds) == 1 else "/".join(map(str, seeds))

    @property
    def repeat(self) -> str:
        """Equal for the runs of two settings that make a pair: the same seed on the same fold."""
        return json.dumps([self.seed, self.fold])

    @cached_property
    def fold(self) -> str:
        """Its values on the pooled axes other than seeds."""
        pooled = self.entrant.repeat
        return json.dumps([pooled[axis] for axis in sorted(pooled) if not is_seed(axis)])

    @cached_property
    def values(self) -> dict[str, Any]:
        """The winner's `params.NAME` and `variant.NAME`, and the other settings in its label."""
        defaults = default_params(self.results, self.plan)
        variants = self.plan.settings.get("variants", [])
        variant, params = variants[0] if len(variants) == 1 else {}, fixed_params(self.plan)
        if self.finish:
            variant, params = self.finish.winner.variant, dotted(self.finish.winner.params)
        else:  # A default does not apply to a param that is searched.
            defaults = {n: v for n, v in defaults.items() if n not in self.plan.settings["params"]}
        found = {n: value for n, value in self.status.label.items() if n not in variant}
        found |= {f"params.{name}": value for name, value in (defaults | params).items()}
        return found | {f"variant.{name}": value for name, value in variant.items()}

    @cached_property
    def settings(self) -> RunSettings:
        return RunSettings.of(self.plan)

    @property
    def unseeded(self) -> dict[str, Any]:
        return self.entrant.unseeded

    @property
    def earlier_search(self) -> str | None:
        """What its `start: {from: NAME}` names: NAME/KEY, or NAME for several runs."""
        first, *others = [e.folder.partition("/")[2] for e in self.plan.gathered(START)] or [""]
        return first.partition("/")[0] if others else first or None

    @property
    def given(self) -> list[Any]:
        """What determines it, apart from its settings and its version."""
        return [*self.entrant.made_from, self.inputs]

    @property
    def experiment(self) -> str:
        """Equal for runs that differ on nothing but the pooled axes."""
        return digest([self.entrant.setting, self.inputs, self.plan.name, self.status.generations])

    @property
    def _widths(self) -> list[int]:
        if not self.scheduler.is_population:
            return [1]
        return [self.scheduler.width(self.settings, g + 1) for g in range(self.generations)]
