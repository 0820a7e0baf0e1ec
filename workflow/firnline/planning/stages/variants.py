"""What a stage of the section `windows:` adds to its declaration: how a run trains on it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.core.checks.windows import OTHER_TASK
from firnline.core.records.models import Plan
from firnline.planning.stages.stage import Planning, S, Stage

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

ADAPTED = "adapted"
"""The stored setting of an entry whose model may bring other statistics or another order."""


@dataclass(frozen=True)
class Likeness:
    """Of two entries' variants, as a trainer finds them."""

    open_steps: bool = False
    """All that training may read has the same content."""
    all_steps: bool = False
    """So has all that `evaluate` may read."""
    differing: frozenset[str] = frozenset()
    """The attributes of `trial.data` that differ all the same."""


class VariantStage(Stage[S]):
    section = "windows"
    has_windows = False
    """Whether trainers get `trial.data`."""

    def variants(self, settings: S) -> list[dict[str, Any]]:
        raise NotImplementedError

    def data(
        self, folder: Path, variant: dict[str, Any], *, test: bool, is_local: bool, seed: int
    ) -> "Windows | None":
        """`trial.data`"""
        return None

    def data_dir(self, folder: Path, variant: dict[str, Any]) -> Path | None:
        """`trial.data_dir`"""
        return None

    def likeness(self, new: Path, old: Path, variants: list[dict[str, Any]]) -> Likeness:
        """Of two finished results of this stage, which both have these variants."""
        return Likeness()


def other_task(tasks: Sequence[dict[str, Any]], learnt: Sequence[dict[str, Any]]) -> str | None:
    """A finding if a task has a value that none of those which the model has learnt had."""
    for task in tasks:
        for name, value in task.items():
            known = [each[name] for each in learnt if name in each]
            if known and value not in known:
                return (
                    f"The model was trained with the {name} {known[0]}, and these windows have "
                    f"{value}. Its weights would take one for the other. Make them the same."
                )
    return None


def adapted_settings(
    planning: Planning, run: str, variants: Sequence[dict[str, Any]]
) -> dict[str, Any]:
    """What to add to the key of an entry whose windows are adapted to the weights of `run`.

    That is nothing if they have the weights' statistics and order anyway. It refuses another lead
    here, since the settings tell that; the job compares all the rest.
    """
    model, new = planning.input_plan(run), planning.input_plan("windows")
    old = planning.input_plan("windows", model) if model else None
    if not (model and new and old and "dataset" in new.inputs and "dataset" in old.inputs):
        return {}
    leads = [{"lead": variant["lead"]} for variant in variants]
    if finding := other_task(leads, model.settings["variants"]):
        planning.refuse(OTHER_TASK, ("windows",), finding)
    is_alike = _layout(planning, new) == _layout(planning, old) and (
        new.settings.get("own_statistics") or _measured(planning, new) == _measured(planning, old)
    )
    return {} if is_alike and not model.settings.get(ADAPTED) else {ADAPTED: True}


def _measured(planning: Planning, windows: Plan) -> list[Any]:
    """What its statistics follow from."""
    if lender := planning.input_plan("statistics_from", windows):
        return _measured(planning, lender)
    datasets = [windows.inputs.get(name) for name in ("dataset", "target_dataset")]
    return [*datasets, windows.settings["split"], bool(windows.settings.get("per_station"))]


def _layout(planning: Planning, windows: Plan) -> str:
    """What the order of its channels follows from."""
    facts = [windows.settings.get(name) or None for name in ("inputs", "targets", "forcings")]
    for name in ("dataset", "target_dataset"):
        if dataset := planning.input_plan(name, windows):
            listed = [dataset.settings.get(each) or None for each in ("variables", "static")]
            facts.append(dataset.key if "derive" in dataset.settings else listed)
    return json.dumps(facts)
