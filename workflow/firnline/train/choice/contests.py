"""At launch: which runs of a sweep are pooled, and which compete."""

from typing import Any

from firnline.core.checksums import digest
from firnline.core.errors import FirnlineError
from firnline.core.records.models import Plan, Request
from firnline.planning.stages.stage import Contest
from firnline.train.choice.axes import Axes
from firnline.train.choice.entrant import Entrant, entrants_of


def contests(runs: list[tuple[Plan, Request]]) -> list[Contest]:
    """One for each table that these runs will have."""
    entrants = entrants_of([(plan, Axes.of(request.rivalry)) for plan, request in runs])
    varying = _varying_data(entrants)
    by_task: dict[str, dict[str, list[int]]] = {}
    for place, entrant in enumerate(entrants):
        settings = by_task.setdefault(digest(_task(entrant, varying)), {})
        settings.setdefault(entrant.setting, []).append(place)
    found = []
    for settings in by_task.values():
        rivals = [entrants[place] for pool in settings.values() for place in pool]
        first = rivals[0].shared
        if len(settings) > 1 and not first.settings.get("mode"):
            raise FirnlineError(
                f"'{first.name}' has no `mode:`, so none of its settings is the best. Give it a "
                "`metric:` and a `mode:`, or name one run as NAME/KEY."
            )
        label = {
            name: value
            for name, value in first.label.items()
            if all(each.plan.label.get(name) == value for each in rivals)
            and any(each.plan.label.get(name) != value for each in entrants)
        }
        found.append(Contest(list(settings.values()), label))
    return found


def _varying_data(entrants: list[Entrant]) -> set[str]:
    values: dict[str, set[str]] = {}
    for entrant in entrants:
        for name, own in entrant.terms.data.items():
            values.setdefault(name, set()).add(digest(own))
    return {name for name in values if len(values[name]) > 1}


def _task(entrant: Entrant, varying: set[str]) -> list[Any]:
    """Whether cases on other windows have the same targets shows only once those are made."""
    plan, terms = entrant.shared, entrant.terms
    data = {name: values for name, values in terms.data.items() if name in varying}
    targets = dict(terms.targets)
    task = [plan.settings.get("metric"), plan.settings.get("mode"), terms.terms, data, targets]
    if entrant.case is not None:
        if "targets" not in plan.label and "windows" in plan.inputs:
            targets.pop("targets", None)
        return [*task, entrant.data_of_grid]
    windows = plan.inputs["windows"].folder if "windows" in plan.inputs else None
    return [*task, windows, plan.settings.get("inputs") or None]
