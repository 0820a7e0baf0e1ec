"""What the report's lists show of a result, and what its search box finds it by."""

from typing import Any

from firnline.core.records.labels import short_names, value_text
from firnline.core.text import printable
from firnline.results.report.order import Standing
from firnline.results.report.runs import name_of
from firnline.results.status.survey import KeyStatus


def tags_of(key: KeyStatus, standing: Standing | None) -> list[str]:
    tags: list[str] = []
    if key.state != "finished":
        tags.append(key.state)
    elif standing and standing.group.rank:
        tags.append(f"rank {standing.group.rank}")
    if key.current is False:
        tags.append("earlier")
    if key.synthetic:
        tags.append("synthetic")
    return tags


def listing(key: KeyStatus, standing: Standing | None) -> dict[str, Any]:
    values = key.label | (standing.run.values if standing else {})
    found = {
        "name": printable(name_of(key)),
        "key": key.key,
        "state": key.state,
        "tags": tags_of(key, standing),
        "settings": [(short, value_text(values[n])) for n, short in short_names(values).items()],
        "hours": key.cost.whole.facts.get("CPU hours"),
        "cost": key.cost.in_words,
    }
    if standing and (best := standing.run.best):
        found |= {"metric": best.metric, "score": standing.scores.score(best.value)}
    return found
