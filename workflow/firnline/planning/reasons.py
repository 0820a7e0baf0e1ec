"""Why a launch runs something that has run before. A dry run says the same."""

from collections import Counter
from collections.abc import Iterator

from firnline.core.errors import FirnlineError
from firnline.core.records import releases, sources
from firnline.core.records.layout import KeyFolder, key_folders
from firnline.core.records.models import Attempt, Plan
from firnline.planning.campaign import Campaign
from firnline.planning.changes import changes_since, differences
from firnline.planning.planned import PlannedResult

_EXPLAINED = 5
_COMPARED = 100  # Each comparison reads a listing of source files.


def reasons(campaign: Campaign) -> Iterator[str]:
    plans = {each.folder.relative: each.plan for each in campaign.planned}
    for (section, name), made in campaign.entries.items():
        if new := [each for each in made if not each.folder.plan_file.exists()]:
            folders = key_folders(campaign.results, section, name)
            earlier = sorted(((f.plan(), f) for f in folders), key=lambda pair: pair[0].created)
            yield from _new_keys(f"{section}/{name}", new, earlier)
            yield from new[0].stage.advice([each.plan for each in new[:_COMPARED]], plans, earlier)
        yield from _unfinished(f"{section}/{name}", made)
        yield from _outdated(f"{section}/{name}", made)


def _new_keys(
    entry: str, new: list[PlannedResult], earlier: list[tuple[Plan, KeyFolder]]
) -> Iterator[str]:
    """Keys that have the same causes are explained together."""
    if not earlier:
        return
    groups: dict[tuple[str, ...], list[tuple[PlannedResult, str]]] = {}
    for result in new[:_COMPARED]:
        alike = [pair for pair in earlier if pair[0].label == result.plan.label]
        plan, folder = (alike or earlier)[-1]
        causes = differences(plan, result.plan, sources.read_listing(folder), result.sources)
        if flaw := releases.flaw_of(folder.path, plan.model_extra or {}):
            causes.append(flaw)
        if not causes and plan.code.frozen != result.plan.code.frozen:
            causes = ["another release of Firnline failed on it"]
        if alike or not result.plan.label:
            groups.setdefault(tuple(causes), []).append((result, plan.key))
        else:
            # It is compared with another point of the grid, so its own label is bound to differ.
            own = tuple(f"{prefix}{n}: " for n in result.plan.label for prefix in ("", "params."))
            others = (cause for cause in causes if not cause.startswith(own))
            groups.setdefault(("not in the sweep before", *others), []).append((result, plan.key))
    left = len(new)
    for found, group in list(groups.items())[:_EXPLAINED]:
        left -= len(group)
        result, before = group[0]
        if len(group) == 1:
            yield f"{result.title} gets the new key {result.plan.key}. Since {before}:"
        else:
            yield f"{entry} gets {len(group)} new keys, as for {result.title}:"
        yield from (f"  {cause}" for cause in found)
    if left:
        yield f"{entry} gets {left:,} more new keys."


def _unfinished(entry: str, made: list[PlannedResult]) -> Iterator[str]:
    due = [each for each in made if not each.finished and each.folder.plan_file.exists()]
    causes = {each.title: cause for each in due if (cause := _why_again(each))}
    for cause, count in Counter(causes.values()).items():
        if count == 1:
            yield f"{next(title for title in causes if causes[title] == cause)} is due: {cause}."
        else:
            yield f"{count:,} runs of {entry} are due: {cause}."


def _why_again(result: PlannedResult) -> str | None:
    if "sample" in result.plan.label and result.folder.job().cancel_mark.exists():
        return "a cancelled draw goes on unless its number is in the sweep's `drop_samples:`"
    records = sorted(result.folder.job().path.glob("attempt-*.json"))
    try:
        last = Attempt.read(records[-1]) if records else None
    except FirnlineError:  # Its job will report that, and the other jobs can run.
        return None
    if last is None or last.exit == 0:
        done = result.finished_generations
        return f"generations: {max(done)} -> {result.request.generations}" if done else None
    if last.exit is None:
        return "the last attempt is under way, or was killed"
    return "the last attempt failed" if last.exit < 128 else "the last attempt was stopped"


def _outdated(entry: str, made: list[PlannedResult]) -> Iterator[str]:
    """Only a key that is pinned or resumed can be, since the config's own keys are today's."""
    stored = (each.plan for each in made if not each.snapshot)
    if changes := dict.fromkeys(change for plan in stored for change in changes_since(plan)):
        yield f"{entry} is the work of an earlier Firnline. Since then: {'; '.join(changes)}."
