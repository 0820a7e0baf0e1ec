"""Which variants of its windows each run of a sweep trains on."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from firnline.core.records.folds import FOLD
from firnline.planning.stages.stage import Planning
from firnline.train.settings.sweeps import SweepConfig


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


def of_parents_fold(
    runs: list[RunVariants], sweep: SweepConfig, planning: Planning
) -> list[RunVariants]:
    """If `init_from` names a sweep on folds, each of its runs is the parent of the same fold."""
    parent = planning.input_plan("init_from")
    if not parent or FOLD not in parent.label or "/" in (sweep.init_from or ""):
        return runs
    windows = planning.input_plan("windows", parent)
    folds = windows.settings.get("split", {}).get("folds") if windows else None
    if len({run.label[FOLD] for run in runs if FOLD in run.label}) != folds:
        fault = (
            f"'{parent.name}' has a run for each fold. Train on the same folds, or name one of its "
            "runs as NAME/KEY."
        )
        planning.complain([(("init_from",), fault)])
    return [run for run in runs if run.label.get(FOLD) == parent.label[FOLD]]
