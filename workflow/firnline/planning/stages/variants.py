"""What a stage of the section `windows:` adds to its declaration: how a run trains on it."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.core.config.document import Problem
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Plan
from firnline.planning.stages.stage import Planning, S, Stage

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows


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

    def names(self, folder: Path, variant: dict[str, Any]) -> dict[str, list[str]]:
        """What a model gets and gives, in order and by role. Runs none of the user's code."""
        return {}

    def data_dir(self, folder: Path, variant: dict[str, Any]) -> Path | None:
        """`trial.data_dir`"""
        return None

    def likeness(self, new: KeyFolder, old: KeyFolder, variants: list[dict[str, Any]]) -> Likeness:
        """Of two finished results of this stage, which both have these variants."""
        return Likeness()


def other_statistics(planning: Planning, run: str) -> Iterator[Problem]:
    """A doubt if the weights of the input `run` are to see windows that are scaled otherwise."""

    def measured_by(windows: Plan) -> Plan:
        lender = planning.input_plan("statistics_from", windows)
        return measured_by(lender) if lender else windows

    model, new = planning.input_plan(run), planning.input_plan("windows")
    old = planning.input_plan("windows", model) if model else None
    if not (new and old and "dataset" in new.inputs and "dataset" in old.inputs):
        return
    first, second = measured_by(new), measured_by(old)
    if (first.inputs, first.settings["split"]) != (second.inputs, second.settings["split"]):
        yield (
            ("windows",),
            f"the weights were trained on `{old.name}`, and `{new.name}` has other statistics and "
            f"another climatology. To keep their scale, give it `statistics_from: {old.name}`.",
        )
