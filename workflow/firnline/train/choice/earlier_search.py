"""What a launch says of `start: {from: NAME}`, and what a job reads of that earlier search."""

from collections.abc import Iterator, Mapping, Sequence

from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Plan
from firnline.train.choice.best import best_setting
from firnline.train.lineage.models import StartedFrom
from firnline.train.search.schedulers import SCHEDULERS
from firnline.train.search.warm_start import differences, overlap, warmed
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import START


def settings_with_start(folder: KeyFolder, plan: Plan) -> RunSettings:
    """Once the earlier search has finished."""
    settings = RunSettings.of(plan)
    if not plan.gathered(START):
        return settings
    winners = [run.best for run in best_setting(folder, START)]
    return warmed(settings, winners, _rivals(folder, plan))


def started_from(folder: KeyFolder, plan: Plan) -> StartedFrom | None:
    if not plan.gathered(START):
        return None
    return StartedFrom(
        runs=[KeyFolder(run.folder).relative for run in best_setting(folder, START)],
        changes=list(differences(RunSettings.of(plan), _rivals(folder, plan))),
    )


def _rivals(folder: KeyFolder, plan: Plan) -> list[RunSettings]:
    return [RunSettings.of(folder.input(edge).plan()) for edge in plan.gathered(START)]


def changes_of_space(plan: Plan, plans: Mapping[str, Plan]) -> Iterator[str]:
    """`plans` are those of the launch, which lacks the inputs if it is only a rehearsal."""
    if rivals := [plans[edge.folder] for edge in plan.gathered(START) if edge.folder in plans]:
        settings = [RunSettings.of(each) for each in rivals]
        for change in differences(RunSettings.of(plan), settings):
            yield f"{plan.name} starts from {rivals[0].name}: {change}."


def offer(new: Sequence[Plan], stored: Sequence[tuple[Plan, KeyFolder]]) -> Iterator[str]:
    """The line that starts an edited search from its latest finished run. Give the oldest first."""
    searches = sorted(filter(_is_search, new), key=_is_control)
    for plan in searches[:1]:
        alike = [(old, folder) for old, folder in stored if old.label == plan.label]
        for old, folder in reversed(alike or ([] if plan.label else stored)):
            if _is_search(old) and _has_finished(folder):
                # Another `start` is no edit of the search, but the user's answer to this.
                is_edit = old.gathered(START) == plan.gathered(START)
                if is_edit and overlap(RunSettings.of(plan), RunSettings.of(old)):
                    line = f"start: {{from: {old.name}/{old.key}}}"
                    # Only its job can tell whether it will take the earlier training over.
                    yield (
                        f"If the edit changes what {plan.name} trains, `{line}` would search "
                        "around the earlier best settings."
                    )
                return


def _is_search(plan: Plan) -> bool:
    return SCHEDULERS[plan.settings.get("scheduler")].is_search


def _is_control(plan: Plan) -> bool:
    return SCHEDULERS[plan.settings["scheduler"]].is_control


def _has_finished(folder: KeyFolder) -> bool:
    """With the length that was last asked of it, which is what NAME/KEY means."""
    if not folder.request_file.exists():
        return False
    return committed(folder.manifest(generations=folder.request().generations)).exists()
