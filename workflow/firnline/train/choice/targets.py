"""Whether runs on different windows are scored on the same targets."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.core.records.layout import ASKED_FOR_PHYSICAL, KeyFolder
from firnline.core.records.models import Plan
from firnline.train.lineage.run import taken_over
from firnline.train.settings.sweeps import BUILT_IN

if TYPE_CHECKING:
    from firnline.data.windows.targets import Targets

StoredRun = tuple[KeyFolder, Plan]


class ScoredTargets:
    """Opens each windows entry once."""

    def __init__(self) -> None:
        self._read = cache(_read)

    def difference(self, first: StoredRun, second: StoredRun) -> str | None:
        """What sets the second run's targets apart. None if they are the same.

        Where both bring their own data, nothing shows the targets, and `cases:` is believed.
        """
        if first[1].inputs.get("windows") == second[1].inputs.get("windows"):
            return None
        if _is_prepared(*first) and _is_prepared(*second):
            return None
        ours, theirs = self._of(*first), self._of(*second)
        if not (ours and theirs):
            return "only finished windows over a dataset show which targets are scored"
        if ours.dataset != theirs.dataset:
            return "the targets come from another dataset; `target_dataset:` names one for both"
        names = [targets.names(_variant(run)) for targets, run in ((ours, first), (theirs, second))]
        if names[0] != names[1]:
            return "the windows have other `targets`"
        if ours.steps != theirs.steps:
            return (
                "the windows have other validation or test targets. The variants of one entry "
                "share theirs, and a case can name one as in `variant.length: 3`"
            )
        is_scaled_alike = ours.scaling(_variant(first)) == theirs.scaling(_variant(second))
        if is_scaled_alike or (_is_physical(first, ours) and _is_physical(second, theirs)):
            return None
        return (
            "the targets have another transform or other statistics, and a trainer was not seen "
            "to ask for physical values"
        )

    def _of(self, folder: KeyFolder, plan: Plan) -> "Targets | None":
        edge = plan.inputs.get("windows")
        return self._read(folder.input(edge).path) if edge else None


def _read(windows: Path) -> "Targets | None":
    from firnline.data.windows.targets import targets_of

    return targets_of(windows)


def _is_prepared(folder: KeyFolder, plan: Plan) -> bool:
    """Whether its windows are the work of the user's `prepare:`."""
    if not (edge := plan.inputs.get("windows")):
        return False
    windows = folder.input(edge)
    return windows.plan_file.exists() and "dataset" not in windows.plan().inputs


def _variant(run: StoredRun) -> dict[str, Any]:
    return dict(run[1].settings["variants"][0])


def _is_physical(run: StoredRun, targets: "Targets") -> bool:
    """Whether its scores are in the dataset's units, on all cells."""
    from firnline.data.windows.settings import is_reference

    (folder, plan), variant = run, _variant(run)
    if is_reference(variant["transform"]):  # It may mask cells.
        return False
    if plan.settings.get("trainer") in BUILT_IN:  # `forecast` standardizes targets of mixed units.
        return len({targets.units[name] or name for name in targets.names(variant)}) == 1
    taken = taken_over(folder.path)
    trained_in = [folder.path, *([folder.results / taken.run] if taken else [])]
    has_asked = any((each / ASKED_FOR_PHYSICAL).exists() for each in trained_in)
    return has_asked or variant["transform"] == "none"
