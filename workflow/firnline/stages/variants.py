"""What a stage of the section `windows:` adds to its declaration: how a run trains on it."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.stages.stage import S, Stage

if TYPE_CHECKING:
    from firnline.windows.reader import Windows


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
