"""Warnings that follow from a run's records."""

from collections.abc import Mapping

from firnline.train.lineage.family import changes
from firnline.train.lineage.models import CallRecord, Checkpoint
from firnline.train.runs.judging import stood_still

_MOST_TOLD = 20


def diagnose(by_id: Mapping[str, CallRecord]) -> list[str]:
    healthy = [entry for entry in by_id.values() if entry.status == "ok"]
    warnings = _blame_settings(by_id) if len(healthy) < len(by_id) else []
    if any(
        entry.parent_id and stood_still(entry, by_id)
        for entry in healthy
        if not entry.metrics.get("done")
    ):
        warnings.append(
            "A trial stopped early: it took no step from its source, so its params had no effect "
            "from then on."
        )
    told = (warning for entry in by_id.values() for warning in entry.warnings)
    return [*warnings, *list(dict.fromkeys(told))[:_MOST_TOLD]]


def _blame_settings(by_id: Mapping[str, Checkpoint]) -> list[str]:
    """A warning for each setting whose every change was followed by a failure."""
    steps = [
        (changes(by_id[child.parent_id], child), child.status == "failed")
        for child in by_id.values()
        if child.parent_id
    ]
    survived = {name for changed, failed in steps if not failed for name in changed}
    suspects = [changed.keys() - survived for changed, failed in steps if failed]
    counts = {name: sum(name in each for each in suspects) for each in suspects for name in each}
    most = max(counts.values(), default=0)
    names = sorted(name for name, count in counts.items() if count == most)
    # A rate changes at every exploit, so a setting with steps is the likelier cause.
    stepped = [
        name
        for name in names
        if not any(isinstance(changed[name][1], float) for changed, _ in steps if name in changed)
    ]
    return [
        f"All {most} change(s) of {name} were followed by a failure. If the weights depend on it, "
        f"set `{'variant: inherit' if name.startswith('variant.') else 'mutate: false'}`"
        + (", which is `mutate: false` for variants." if name.startswith("variant.") else " on it.")
        for name in stepped or names
    ]
