"""What is refused when a model meets other windows than those that it was trained on."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from firnline.core.checks.acceptance import Checks
from firnline.core.checks.windows import (
    MISSING_PARENT_DATA,
    OTHER_TASK,
    SEEN_TEST_STEPS,
    UNSEEN_SEASONS,
)
from firnline.data.store.calendars import step_text
from firnline.data.store.units import canonical
from firnline.data.windows.entry import OpenEntry, open_if_stored
from firnline.data.windows.leaks import seen_steps, statistics_lender
from firnline.data.windows.measuring import months_unseen
from firnline.data.windows.settings import is_reference
from firnline.data.windows.transforms import steps_of
from firnline.planning.stages.variants import other_task

Variants = Sequence[dict[str, Any]]


class _Units:
    """Equal however they are spelt, and shown as they were."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Units) and canonical(self._text) == canonical(other._text)

    def __str__(self) -> str:
        return f"'{self._text}'"


def require_same_task(
    checks: Checks, new: OpenEntry, variants: Variants, trained_on: Path, learnt: Variants
) -> None:
    """Each of `variants` must be a task that the model has `learnt` in the folder `trained_on`."""
    if not (old := _opened(checks, trained_on)):
        return
    if finding := other_task([_task(new, v) for v in variants], [_task(old, v) for v in learnt]):
        checks.refuse(OTHER_TASK, finding)
    if not new.config.own_statistics and (finding := months_unseen(old, "the model", new)):
        checks.refuse(UNSEEN_SEASONS, finding)


def require_unseen_test(
    checks: Checks, new: OpenEntry, trained_on: Path, run: str, taken: str
) -> None:
    """The run of this name must have neither trained on the test steps, nor chosen by them.

    `taken` is what comes from it: weights or params.
    """
    if not (old := _opened(checks, trained_on)) or old.folder == new.folder:
        return
    for other, split, verb in _uses(checks, old):
        if seen := seen_steps(new, "test", other, split):
            checks.refuse(
                SEEN_TEST_STEPS,
                f"The {taken} come from {run}, which {verb} {seen}. So test scores would flatter. "
                "Keep those steps out of the training and validation splits of "
                f"`{old.folder.plan().name}`, or test on another period.",
            )


def require_unseen_fold(checks: Checks, new: OpenEntry, trained_on: Path, run: str) -> None:
    """The weights of the run of this name must not have learnt what a fold holds out."""
    if new.fold is None or not (old := _opened(checks, trained_on)):
        return
    for other, split, verb in _uses(checks, old):
        if split == "train" and (seen := seen_steps(new, "val", other, split)):
            checks.refuse(
                SEEN_TEST_STEPS,
                f"The weights come from {run}, which {verb} {seen}. So that fold's score would "
                "flatter. Train that sweep on the same folds, or on other data.",
            )


def _uses(checks: Checks, old: OpenEntry) -> Iterator[tuple[OpenEntry, str, str]]:
    """Each split that has shaped a run on these windows, with its entry, and how in words."""
    yield old, "train", "was trained on"
    yield old, "val", "was validated on"
    if (lender := statistics_lender(old)) and (entry := _opened(checks, lender)):
        yield entry, "train", "has statistics that were taken on"


def _opened(checks: Checks, trained_on: Path) -> OpenEntry | None:
    if not (entry := open_if_stored(trained_on)):
        checks.refuse(
            MISSING_PARENT_DATA,
            f"The dataset of {trained_on} is gone. The model's means, spreads and order of "
            "channels are known, but not its climatology, its step or the dates that it saw. "
            "Restore it.",
        )
    return entry


def _task(entry: OpenEntry, variant: dict[str, Any]) -> dict[str, Any]:
    """What a model's weights take for granted. The order of channels is adapted to them."""
    names, transform = entry.names(variant), variant["transform"]
    task: dict[str, Any] = {"lead": variant["lead"], "step": step_text(entry.header.step_seconds)}
    task |= {role: sorted(names[role]) for role in names}
    for role, side in (("inputs", entry.inputs), ("targets", entry.targets)):
        header = side.store.header
        for name in names[role]:
            first, is_scaled = steps_of(transform, name, name in header.static_channels)
            steps = f"{first}+standardize".removeprefix("none+") if is_scaled else first
            task[f"transform of {name}"] = transform if is_reference(transform) else steps
            task[f"units of {name} in the {role}"] = _Units(header.units[name])
    return task
