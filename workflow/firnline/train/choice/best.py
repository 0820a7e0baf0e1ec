"""The best setting of a sweep. A table orders its rows by the same functions."""

import statistics
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Edge, Pools
from firnline.train.choice.axes import fixed_params
from firnline.train.choice.targets import ScoredTargets
from firnline.train.lineage.packages import Versions, differing
from firnline.train.lineage.run import Run, load_run
from firnline.train.lineage.scores import best_score

T = TypeVar("T")


def mean_of(scores: Iterable[float | None]) -> float | None:
    """One run without a finite score leaves its setting without a mean."""
    given = list(scores)
    values = [value for value in given if value is not None]
    return statistics.mean(values) if values and len(values) == len(given) else None


def best_first(score: float | None, mode: str | None) -> tuple[bool, float]:
    """A key to sort by. Without a mode, all scores are level."""
    return score is None, {"min": 1, "max": -1}.get(mode or "", 0) * (score or 0)


def split_by_packages(runs: list[T], imported: Callable[[T], Versions]) -> list[list[T]]:
    """Runs that imported different versions of a package share no mean. Give the oldest first."""
    parts: list[tuple[Versions, list[T]]] = []
    for run in runs:
        own = dict(imported(run))
        alike = (part for part in reversed(parts) if not differing(part[0], own))
        if part := next(alike, None):
            part[0].update(own)
            part[1].append(run)
        else:
            parts.append((own, [run]))
    return [part for _, part in parts]


def best_setting(folder: KeyFolder, name: str) -> list[Run]:
    """The runs of the best setting among a result's input `name`, best first."""
    pools = folder.plan().pools(name)
    _require_same_targets([folder.input(pool[0]) for pool in pools])
    edges = choose(pools, folder.results)
    runs = [load_run(folder.input_manifest(edge)) for edge in edges]
    if len(pools) > 1 and mean_of(_facts(folder.results, edge).score for edge in edges) is None:
        lineage = runs[0].lineage
        raise FirnlineError(
            f"No setting of '{lineage.name}' has a finite score on all its runs, so none is the "
            f"best. See `firnline results {lineage.name}`."
        )
    return runs


def pooled_values(folder: KeyFolder, name: str) -> set[str]:
    """The params, named as in `optimizer.beta`, in which the best setting's runs differ."""
    edges = choose(folder.plan().pools(name), folder.results)
    first, *others = (fixed_params(folder.input(edge).plan()) for edge in edges)
    return {own for own, value in first.items() if any(o.get(own) != value for o in others)}


def choose(pools: Pools, results: Path) -> list[Edge]:
    """The runs of the best pool, best first. Of equal pools, the one that the config has first."""
    facts = {edge.folder: _facts(results, edge) for pool in pools for edge in pool}
    mode = next(iter(facts.values())).mode
    settings = []
    for pool in pools:
        by_age = sorted(pool, key=lambda edge: facts[edge.folder].created)
        parts = split_by_packages(by_age, lambda edge: facts[edge.folder].imported)
        settings += parts if len(parts) > 1 else [pool]
    best = min(settings, key=lambda s: best_first(mean_of(facts[e.folder].score for e in s), mode))
    return sorted(best, key=lambda edge: best_first(facts[edge.folder].score, mode))


@dataclass(frozen=True)
class _Facts:
    score: float | None
    mode: str | None
    created: str
    imported: Versions


def _facts(results: Path, edge: Edge) -> _Facts:
    lineage = committed(KeyFolder(results / edge.folder).manifest(generations=edge.generations))
    return _read_facts(lineage, lineage.stat().st_mtime_ns)


@lru_cache(maxsize=10_000)
def _read_facts(lineage: Path, stamp: int) -> _Facts:
    """A launch asks once for each run that is made from this one."""
    run, plan = load_run(lineage), KeyFolder(lineage.parent).plan()
    score = best_score(run)
    mode = plan.settings.get("mode")
    return _Facts(score.value if score else None, mode, plan.created, run.lineage.imported)


def _require_same_targets(rivals: list[KeyFolder]) -> None:
    """Only cases compete on different windows, and the launch could not yet compare those."""
    first, *others = ((folder, folder.plan()) for folder in rivals)
    targets = ScoredTargets()
    for other in others:
        if reason := targets.difference(first, other):
            raise FirnlineError(
                f"The cases of '{first[1].name}' do not compare, so none is the best: {reason}. "
                "Name one run as NAME/KEY."
            )
