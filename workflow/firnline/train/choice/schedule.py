"""In a job: the settings that `params_from` takes from a search's winner."""

from typing import Any

from firnline.core.config.params import is_searched, leaves
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Edge
from firnline.train.choice.best import best_setting
from firnline.train.lineage import family
from firnline.train.lineage.models import Checkpoint
from firnline.train.lineage.origin import PARAMS_FROM
from firnline.train.lineage.run import Run
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.schedule import Schedule, Step
from firnline.train.settings.variants import is_same_setting


def with_schedule(folder: KeyFolder, settings: RunSettings) -> RunSettings:
    """With only those variants that the schedule comes to."""
    if not settings.params_from:
        return settings
    best = best_setting(folder, PARAMS_FROM)[0]
    steps = [
        Step(each.params, each.undecayed, _carried(each.variant, settings)) for each in _line(best)
    ]
    lineage = best.lineage
    spaces = leaves(lineage.settings.get("params", {}))
    choices = {name for name, param in spaces.items() if is_searched(param)}
    choices |= {axis.removeprefix("params.") for axis in lineage.label}
    source = Edge(folder=KeyFolder(best.folder).relative, generations=lineage.generations)
    variants = [v for v in settings.variants if any(v | step.variant == v for step in steps)]
    schedule = Schedule(source, steps, frozenset(choices))
    return settings.model_copy(update={"schedule": schedule, "variants": variants})


def _line(run: Run) -> list[Checkpoint]:
    """The winner's ancestry, and how its trial went on while it kept those settings."""
    line = run.ancestry()
    for later in run.lineage.checkpoints:
        last = line[-1]
        goes_on = (later.parent_id, later.trial_id, later.status) == (last.id, last.trial_id, "ok")
        if goes_on and not family.changes(last, later):
            line.append(later)
    return line


def _carried(won: dict[str, Any], settings: RunSettings) -> dict[str, Any]:
    """The winner's value on each axis that the search chose along, as these windows spell it."""
    carried = {}
    for axis in (axis for axis in settings.carried if axis in won):
        values = (variant[axis] for variant in settings.variants)
        if not (same := [value for value in values if is_same_setting(value, won[axis])]):
            raise FirnlineError(
                f"The best of '{settings.params_from}' has the {axis} {won[axis]}, and "
                f"`windows: {settings.windows}` has no such variant. Add it, give those windows a "
                f"single {axis}, or write `variant: each`."
            )
        carried[axis] = same[0]
    return carried
