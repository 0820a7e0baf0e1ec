"""What a stage of the section `windows:` adds to its declaration: how a run trains on it."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.records.layout import KeyFolder
from firnline.stages.stage import S, Stage

if TYPE_CHECKING:
    from firnline.windows.reader import Windows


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

    def likeness(self, new: KeyFolder, old: KeyFolder, variants: list[dict[str, Any]]) -> Likeness:
        """Of two finished results of this stage, which both have these variants."""
        return Likeness()
