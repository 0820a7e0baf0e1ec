"""For each result that is due, the others whose work its job should look at first."""

from contextlib import suppress
from dataclasses import replace

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import key_folders
from firnline.core.records.models import Plan
from firnline.planning.campaign import Campaign
from firnline.planning.planned import PlannedResult
from firnline.planning.stages.registry import stage_of

_MOST = 20


def with_alike(campaign: Campaign) -> list[PlannedResult]:
    """Done once for a launch, so that a thousand jobs do not each read a thousand plans."""
    due = (each for each in campaign.planned if not each.finished)
    recipes = {each.folder: recipe for each in due if (recipe := each.stage.recipe(each.plan))}
    by_recipe: dict[str | None, dict[str, Plan]] = {}
    for each in campaign.planned:
        if each.folder in recipes:
            by_recipe.setdefault(recipes[each.folder], {})[each.folder.relative] = each.plan
    for section in {folder.section for folder in recipes}:
        for folder in set(key_folders(campaign.results, section)) - recipes.keys():
            with suppress(FirnlineError, OSError, ValueError):  # That is for `verify` to tell.
                plan = folder.plan()
                by_recipe.setdefault(stage_of(plan).recipe(plan), {})[folder.relative] = plan

    called_later = _called_later(campaign)

    def told(result: PlannedResult) -> PlannedResult:
        plans, own = by_recipe[recipes[result.folder]], result.plan
        others = sorted(
            plans.keys() - {result.folder.relative},
            key=lambda name: (plans[name].label == own.label, plans[name].created),
            reverse=True,
        )
        others = [] if result.manifest in campaign.unshared else others
        later = sorted(called_later.get(result.folder.relative, ()))
        update = {"alike": others[:_MOST], "called_later": later}
        return replace(result, request=result.request.model_copy(update=update))

    return [told(each) if each.folder in recipes else each for each in campaign.planned]


def _called_later(campaign: Campaign) -> dict[str, set[str]]:
    """By result, the functions that entries of other sections call on it, as a predictor."""
    found: dict[str, set[str]] = {}
    for each in campaign.planned:
        named = [each.plan.settings.get(setting) for setting in each.stage.references]
        for edge in each.plan.inputs.values():
            if each.folder.input(edge).section != each.plan.section:
                found.setdefault(edge.folder, set()).update(n for n in named if isinstance(n, str))
    return found
