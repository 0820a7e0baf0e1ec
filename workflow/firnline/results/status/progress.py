"""How far a run has come, and what it ended with."""

from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError

from firnline.code.freezing.frozen import FrozenCode
from firnline.code.freezing.imports import imports_of
from firnline.code.watching.packages import packages_of
from firnline.core.records.models import FORMAT
from firnline.planning.planned import PlannedResult
from firnline.train.lineage import family
from firnline.train.lineage.ledger import Ledger
from firnline.train.lineage.models import Checkpoint, Lineage, Metrics
from firnline.train.lineage.packages import Versions
from firnline.train.lineage.run import Run, finished_lineages, load_run
from firnline.train.lineage.scores import Score, best_score, held_out_score
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import BUILT_IN


@dataclass(frozen=True)
class Finish:
    """What is kept of a lineage, so that ten thousand fit in memory."""

    generations: int
    winner: Checkpoint
    best: Score | None
    test: Score | None
    tests: Metrics
    """All that the evaluation returned."""
    calls: int
    failed_calls: int
    exploits: int
    winner_exploits: int
    """Those that the winner's weights went through."""
    warnings: list[str]
    imported: Versions
    has_taken_over: bool

    @classmethod
    def of(cls, run: Run) -> Self:
        lineage, line = run.lineage, run.ancestry()
        return cls(
            generations=lineage.generations,
            winner=line[-1],
            best=best_score(run),
            test=held_out_score(run),
            tests=lineage.best.test or {},
            calls=len(lineage.checkpoints),
            failed_calls=sum(each.status != "ok" for each in lineage.checkpoints),
            exploits=len(lineage.exploits),
            winner_exploits=sum(a.trial_id != b.trial_id for a, b in pairwise(line)),
            warnings=lineage.warnings,
            imported=lineage.imported,
            has_taken_over=lineage.taken_over is not None,
        )


class _Unread(BaseModel):
    """Stands for the checksums of the code and the packages, which are most of a lineage."""


class _Skimmed(Lineage):
    format: int = Field(FORMAT, le=FORMAT)
    code: _Unread  # type: ignore[assignment]
    environment: _Unread  # type: ignore[assignment]


def _skim(planned: PlannedResult) -> Run:
    try:
        text = planned.committed.read_bytes()
        return Run(planned.folder.path, _Skimmed.model_validate_json(text))
    except ValidationError:  # The usual reader takes odd text, and explains real damage.
        return load_run(planned.manifest)


def finish_of(planned: PlannedResult) -> Finish | None:
    """Of the lineage that is asked for or, while there is none, of another length."""
    folder = planned.folder.path
    if not (planned.finished or finished_lineages(folder)):
        return None
    run = _skim(planned) if planned.finished else load_run(folder)
    if "imported" in run.lineage.model_fields_set:
        return Finish.of(run)
    return replace(Finish.of(run), imported=_presumed_imports(planned))


def _presumed_imports(planned: PlannedResult) -> Versions:
    """Earlier releases recorded all that was installed. What the run's code names counts."""
    plan, folder = planned.plan, planned.folder
    names = {
        *_named_packages(FrozenCode.of(folder.results, plan).user_folder),
        *plan.code.libraries,
    }
    if plan.settings.get("trainer") in BUILT_IN or plan.settings.get("rllib"):
        names |= {"numpy", "torch"}
    lineage = load_run(planned.manifest if planned.finished else folder.path).lineage
    installed = lineage.environment.get("packages", {})
    return {name: [installed[name]] for name in sorted(names & installed.keys())}


@lru_cache(maxsize=100)
def _named_packages(code: Path) -> set[str]:
    imports = (each for file in code.rglob("*.py") for each in imports_of(file.read_bytes()))
    return packages_of({each.module.partition(".")[0] for each in imports if not each.level})


def progress(planned: PlannedResult, finish: Finish | None) -> dict[str, Any]:
    """The fields that only a run's `KeyStatus` has."""
    settings, asked = planned.plan.settings, planned.request.generations
    metric, best = settings.get("metric"), None
    if finish and finish.generations == asked:
        score = finish.best
        metric, best, complete = score and score.metric, score and score.value, finish.generations
    else:
        entries = Ledger(planned.folder.path).entries(asked)
        sweep = RunSettings.of(planned.plan)
        complete = scheduler_of(sweep).complete_generations(sweep, entries)
        if metric and any(entry.status == "ok" for entry in entries):
            best = family.winner(entries, metric, settings.get("mode")).metrics[metric]
    return {"generation": complete, "generations": asked, "metric": metric, "best": best}
