"""Scores rounded for people, but never so far that two different ones read the same."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Self

from firnline.results.ranking.board import Table
from firnline.results.ranking.groups import Spread


def told_apart(fewest: Mapping[float, int]) -> dict[float, str]:
    """A text for each value, with the digits asked for. Only those that clash get more."""
    digits = dict(fewest)
    while True:
        texts = {value: f"{value:.{count}g}" for value, count in digits.items()}
        uses = Counter(texts.values())
        clashing = [value for value, text in texts.items() if uses[text] > 1]
        if not clashing:
            return texts
        for value in clashing:
            digits[value] += 1


class ScoreTexts:
    """For scores that are shown together."""

    def __init__(self, spreads: Iterable[Spread]) -> None:
        fewest: dict[float, int] = {}
        for spread in spreads:
            if spread.mean is not None:
                fewest[spread.mean] = max(spread.digits, fewest.get(spread.mean, 0))
        self._texts = told_apart(fewest)

    @classmethod
    def of_settings(cls, table: Table) -> Self:
        return cls(group.best for group in table.groups)

    @classmethod
    def of_runs(cls, table: Table) -> Self:
        return cls(Spread(run.value, None) for group in table.groups for run in group.runs)

    def score(self, value: float | None) -> str:
        return "-" if value is None else self._texts[value]

    def spread(self, spread: Spread) -> str:
        deviation = "" if spread.std is None else f"\xa0±\xa0{spread.std:.2g}"
        return self.score(spread.mean) + deviation
