"""Which variants of its windows each run of a sweep trains on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from firnline.core.records.folds import FOLD
from firnline.planning.stages.registry import variant_stage_of
from firnline.planning.stages.stage import Planning
from firnline.train.settings.sweeps import SweepConfig
from firnline.train.settings.variants import variant_axes


@dataclass(frozen=True)
class RunVariants:
    label: dict[str, Any]
    variants: list[dict[str, Any]] = field(default_factory=list)


def divided(variants: list[dict[str, Any]], axes: Iterable[str]) -> list[RunVariants]:
    """A run for each combination of these axes. It may choose along the others."""
    runs: dict[str, RunVariants] = {}
    for variant in variants:
        label = {axis: variant[axis] for axis in sorted(axes)}
        runs.setdefault(json.dumps(label), RunVariants(label)).variants.append(variant)
    return list(runs.values()) or [RunVariants({})]


def of_case(
    variants: list[dict[str, Any]], axes: set[str], sweep: SweepConfig, planning: Planning
) -> list[RunVariants]:
    """As `divided`, after a case has kept some variants, as with `variant.length: 3`."""
    if sweep.windows and not variants:  # The windows have a fault of their own.
        return divided(variants, axes)
    kept, choices = variants, variant_axes(variants)
    for name, case in (sweep.cases or {}).items():
        for path, given in (case or {}).items():
            axis = path.removeprefix("variant.")
            fitting = [each for each in kept if each.get(axis) in (given, [given])]
            if axis in choices and axis != FOLD and fitting:
                kept, axes = fitting, axes | {axis}
            else:
                listed = (f"{n} {v}" for n, v in choices.items() if n != FOLD)
                fault = f"no variant fits. The windows offer: {'; '.join(listed) or 'no choice'}."
                planning.complain([(("cases", name, path), fault)])
    return divided(kept, axes)


def of_parents_fold(
    runs: list[RunVariants], sweep: SweepConfig, planning: Planning
) -> list[RunVariants]:
    """If `init_from` names a sweep on folds, each of its runs is the parent of the same fold."""
    parent = planning.input_plan("init_from")
    if not parent or FOLD not in parent.label or "/" in (sweep.init_from or ""):
        return runs
    windows = planning.input_plan("windows", parent)
    assert windows
    stage = variant_stage_of(windows)
    folds = variant_axes(stage.variants(stage.settings_of(windows))).get(FOLD)
    if variant_axes([run.label for run in runs]).get(FOLD) != folds:
        fault = (
            f"'{parent.name}' has a run for each fold. Train on the same folds, or name one of its "
            "runs as NAME/KEY."
        )
        planning.complain([(("init_from",), fault)])
    return [run for run in runs if run.label.get(FOLD) == parent.label[FOLD]]
