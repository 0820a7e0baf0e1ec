"""Inputs among which a job chooses, as it does among the runs of a sweep.

The edges' names say which results are pooled, so the key names all that the choice rests on.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from firnline.core.records.models import Edge, Plan, Pools
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.stage import Contest


@dataclass(frozen=True)
class Input:
    """What one setting of an entry is made from: a single result, or rivals to choose among."""

    results: list[PlannedResult]
    pools: Pools
    label: dict[str, Any]

    @classmethod
    def single(cls, result: PlannedResult) -> Self:
        return cls([result], [[result.edge]], result.plan.label)

    @classmethod
    def of(cls, contest: Contest, results: list[PlannedResult]) -> Self:
        pools = [[results[place].edge for place in pool] for pool in contest.pools]
        rivals = [results[place] for pool in contest.pools for place in pool]
        return cls(rivals, pools, contest.label)

    def edges(self, name: str, stored: Iterable[Plan], results: Path) -> dict[str, Edge]:
        """With the pools of one of the entry's `stored` plans, if those lead to the same choice.

        So another way to pool the same results makes nothing again unless another winner follows.
        """
        if len(self.results) == 1:
            return {name: self.results[0].edge}
        return {
            f"{name}.{number}.{place}": edge
            for number, pool in enumerate(self._kept_pools(name, stored, results))
            for place, edge in enumerate(pool)
        }

    def _kept_pools(self, name: str, stored: Iterable[Plan], results: Path) -> Pools:
        earlier: list[Pools] = []
        for plan in sorted(stored, key=lambda plan: plan.created, reverse=True):
            pools = plan.pools(name)
            if _names(*pools) == _names(*self.pools) and pools not in earlier:
                earlier.append(pools)
        if earlier in ([], [self.pools]) or not all(each.finished for each in self.results):
            return self.pools
        choose = self.results[0].stage.choose
        best = _names(choose(self.pools, results))
        return next((p for p in earlier if _names(choose(p, results)) == best), self.pools)


def _names(*pools: list[Edge]) -> set[tuple[str, int | None]]:
    return {(edge.folder, edge.generations) for pool in pools for edge in pool}
