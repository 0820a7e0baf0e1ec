"""What the campaign cost, in all and by each entry of the config."""

from collections.abc import Collection, Iterator, Mapping

from firnline.core.records.layout import RUNS
from firnline.results.cost.amounts import Cost
from firnline.results.report.pages import (
    Markup,
    aside,
    capped_table,
    link,
    link_if_shown,
    page,
    tag,
    tiles,
)
from firnline.results.report.runs import title_of
from firnline.results.status.survey import KeyStatus, Status

_MOST_RUNS = 20
_HOW = (
    "Hours are those that jobs held, over all attempts, with those of results that the config no "
    "longer asks for. Training that was taken over counts once. Peak memory is that of one host."
)


def total(cost: Cost) -> Iterator[Markup]:
    """For the first page."""
    if cost.facts:
        yield tiles(cost.facts)
        yield aside("The whole campaign's cost. ", link("Where it went", "cost"))


def cost_page(status: Status, with_page: Collection[str]) -> bytes:
    if not status.cost.facts:
        return page("Cost", tag("p", "No job has recorded a cost yet."))
    by_entry: dict[str, list[KeyStatus]] = {}
    for key in status.keys:
        by_entry.setdefault(f"{key.section}/{key.name}", []).append(key)
    entries = {name: Cost.total(key.cost for key in keys) for name, keys in by_entry.items()}
    parts = [tiles(status.cost.facts), aside(_HOW), *_table("By entry", entries, len(entries))]
    runs = {
        link_if_shown(title_of(key), key.relative, with_page): key.cost
        for key in status.keys
        if key.section == RUNS
    }
    return page("Cost", *parts, *_table("The costliest runs", runs, _MOST_RUNS))


def _table(title: str, costs: Mapping[str, Cost], most: int) -> Iterator[Markup]:
    known = [(name, cost) for name, cost in costs.items() if cost.facts]
    known.sort(key=lambda pair: (pair[1].gpu_hours or 0, pair[1].cpu_hours or 0), reverse=True)
    columns = list(Cost.total(costs.values()).facts)
    rows = [(name, *(cost.facts.get(c) for c in columns)) for name, cost in known[:most]]
    if rows:
        yield tag("h2", title)
        yield from capped_table(("", *columns), rows)
