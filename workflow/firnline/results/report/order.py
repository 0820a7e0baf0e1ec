"""Which runs get a page and figures, and in which order the menu lists them."""

from collections.abc import Mapping
from dataclasses import dataclass

from firnline.results.ranking.board import Ranking, Table
from firnline.results.ranking.groups import Group
from firnline.results.ranking.runs import ScoredRun
from firnline.results.report.digits import ScoreTexts
from firnline.results.status.survey import KeyStatus

MOST_DRAWN = 200
"""A run's figures add about 300 KB to a page that is meant to be sent."""
MOST_PAGES = 2000
"""Beside those of `MOST_DRAWN` failures, which rank last and are asked about first."""


@dataclass(frozen=True)
class Standing:
    table_number: int
    place: int
    table: Table
    group: Group
    run: ScoredRun
    means: ScoreTexts
    scores: ScoreTexts
    """Of the table's single runs, as `means` is of its settings."""


def standings_of(ranking: Ranking) -> dict[str, Standing]:
    """By each run's `relative`, in the leaderboard's order."""
    found = {}
    for number, table in enumerate(ranking.tables):
        means, scores = ScoreTexts.of_settings(table), ScoreTexts.of_runs(table)
        for place, group in enumerate(table.groups):
            for run in group.runs:
                found[run.status.relative] = Standing(
                    number, place, table, group, run, means, scores
                )
    return found


def chosen(
    runs: list[KeyStatus], standings: Mapping[str, Standing]
) -> tuple[list[KeyStatus], set[str]]:
    """Those with a page, the leaders first, and the `relative` of those with figures."""
    by_run = {relative: number for number, relative in enumerate(standings)}

    def by_merit(key: KeyStatus) -> tuple[bool, int]:
        own = standings.get(key.relative)
        return key.current is False, own.place if own else len(standings)

    def in_menu(key: KeyStatus) -> tuple[bool, bool, int]:
        own = standings.get(key.relative)
        is_leader = bool(own and own.group.rank and own.group.rank == leaders[own.table_number])
        return key.current is False, not is_leader, by_run.get(key.relative, len(by_run))

    tables = {own.table_number: own.table for own in standings.values()}
    leaders = {n: table.leader.rank if table.leader else None for n, table in tables.items()}
    ordered = sorted(runs, key=by_merit)
    failed = [key for key in ordered[MOST_PAGES:] if key.state == "failed"][:MOST_DRAWN]
    drawn = {key.relative for key in ordered[:MOST_DRAWN]}
    return sorted(ordered[:MOST_PAGES] + failed, key=in_menu), drawn
