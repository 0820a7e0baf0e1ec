"""Whether the weights of `init_from` find each channel in the place where they learnt it."""

from typing import Any

from firnline.calls.call import Context
from firnline.errors import FirnlineError
from firnline.records.layout import KeyFolder
from firnline.stages.registry import stage_of
from firnline.stages.variants import VariantStage


def moved_channels(context: Context) -> list[str]:
    """Other names are no sign of a fault, since two archives seldom use the same."""
    # `forecast` refuses such weights by itself.
    if not (context.origin and context.windows) or context.settings.trainer == "forecast":
        return []
    parent = KeyFolder(context.origin.run)
    if not (edge := parent.plan().inputs.get("windows")):
        return []
    try:
        learnt = _names(parent.input(edge), context.origin.winner.variant)
    except (FirnlineError, OSError):
        return []  # Its data was removed, and only its weights are needed.
    warnings = (
        f"The weights of `init_from` were trained with the {role} {learnt[role]}, and these "
        f"windows have {names}. Unless the trainer allows for that, list them in the same order."
        for variant in context.settings.variants
        for role, names in _names(KeyFolder(context.windows.folder), variant).items()
        if any(n in names and names.index(n) != at for at, n in enumerate(learnt.get(role, [])))
    )
    return list(dict.fromkeys(warnings))


def _names(windows: KeyFolder, variant: dict[str, Any]) -> dict[str, list[str]]:
    stage = stage_of(windows.plan())
    assert isinstance(stage, VariantStage)
    return stage.names(windows.path, variant)
