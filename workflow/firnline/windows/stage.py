"""The stage that makes window variants over a dataset."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.config.windows import WindowsConfig
from firnline.freezing.freezer import NamedCode
from firnline.records.layout import KeyFolder
from firnline.stages.variants import Likeness, VariantStage

if TYPE_CHECKING:
    from firnline.windows.reader import Windows


class OverDataset(VariantStage[WindowsConfig]):
    name = "windows"
    model = WindowsConfig
    version = 1
    inputs = {"dataset": "datasets"}
    references = ("transform",)
    has_windows = True

    def code(self, settings: WindowsConfig) -> NamedCode:
        return NamedCode(references=tuple((("transform",), n) for n in settings.references()))

    def variants(self, settings: WindowsConfig) -> list[dict[str, Any]]:
        return settings.variants()

    def data(
        self, folder: Path, variant: dict[str, Any], *, test: bool, is_local: bool, seed: int
    ) -> "Windows":
        from firnline.windows.reader import open_variant

        return open_variant(folder, variant, test=test, is_local=is_local, seed=seed)

    def likeness(self, new: KeyFolder, old: KeyFolder, variants: list[dict[str, Any]]) -> Likeness:
        from firnline.windows.likeness import likeness

        return likeness(new, old, variants)


STAGE = OverDataset()
