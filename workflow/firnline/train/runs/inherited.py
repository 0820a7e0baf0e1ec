"""Whether the weights of `init_from` find each channel in the place where they learnt it."""

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.planning.stages.registry import variant_stage_of
from firnline.train.calls.call import Context


def moved_channels(context: Context) -> list[str]:
    """Other names are no sign of a fault, since two archives seldom use the same."""
    # `forecast` refuses such weights by itself.
    if not (context.origin and context.windows) or context.settings.trainer == "forecast":
        return []
    parent = KeyFolder(context.origin.run)
    if not (edge := parent.plan().inputs.get("windows")):
        return []
    old, new = parent.input(edge), context.windows
    try:
        learnt = variant_stage_of(old.plan()).names(old.path, context.origin.winner.variant)
    except (FirnlineError, OSError):
        return []  # Its data was removed, and only its weights are needed.
    warnings = (
        f"The weights of `init_from` were trained with the {role} {learnt[role]}, and these "
        f"windows have {names}. Unless the trainer allows for that, list them in the same order."
        for variant in context.settings.variants
        for role, names in new.stage.names(new.folder, variant).items()
        if any(n in names and names.index(n) != at for at, n in enumerate(learnt.get(role, [])))
    )
    return list(dict.fromkeys(warnings))
