"""The stage that makes window variants over a dataset."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from firnline.code.freezing.freezer import Frozen, NamedCode
from firnline.core.config.document import Problem
from firnline.core.records.sources import SourceFile
from firnline.data.windows.settings import CLOCK_FORCINGS, LEAK, WindowsConfig
from firnline.planning.stages.stage import Draft, Link, Planning, names_in
from firnline.planning.stages.variants import Likeness, VariantStage

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows


class OverDataset(VariantStage[WindowsConfig]):
    name = "windows"
    model = WindowsConfig
    inputs = {"dataset": "datasets", "target_dataset": "datasets", "statistics_from": "windows"}
    references = ("transform",)
    has_windows = True

    def links(self, written: Mapping[str, Any]) -> dict[str, Link]:
        series = (name for name in names_in(written.get("forcings")) if name not in CLOCK_FORCINGS)
        forcings = {f"forcings.{name}": Link.of("forcings", "datasets", name) for name in series}
        return super().links(written) | forcings

    def problems(self, settings: WindowsConfig) -> Iterator[Problem]:
        unnamed = [] if settings.inputs else ["its targets"]
        if leaked := settings.leaks(unnamed):
            yield ("lead",), LEAK.format(", ".join(leaked))
        if settings.split.divides_stations and not settings.per_station:
            yield ("split",), "a window holds all stations. To split them, add `per_station: true`."

    def drafts(
        self, settings: WindowsConfig, code: Frozen, sources: list[SourceFile], planning: Planning
    ) -> list[Draft[WindowsConfig]]:
        other = planning.input_settings("statistics_from")
        if other and other[0] is not self:
            fault = "that entry has no statistics. Name windows over a dataset."
            planning.complain([(("statistics_from",), fault)])
        elif other and (folds := other[1].split.folds) not in (None, settings.split.folds):
            fault = f"that entry has statistics for each of {folds} folds. Give this one as many."
            planning.complain([(("statistics_from",), fault)])
        return [Draft(settings)]

    def code(self, settings: WindowsConfig) -> NamedCode:
        return NamedCode(references=tuple((("transform",), n) for n in settings.references()))

    def variants(self, settings: WindowsConfig) -> list[dict[str, Any]]:
        return settings.variants()

    def data(
        self, folder: Path, variant: dict[str, Any], *, test: bool, is_local: bool, seed: int
    ) -> "Windows":
        from firnline.data.windows.reader import open_variant

        return open_variant(folder, variant, test=test, is_local=is_local, seed=seed)

    def likeness(self, new: Path, old: Path, variants: list[dict[str, Any]]) -> Likeness:
        from firnline.data.windows.likeness import likeness

        return likeness(new, old, variants)


STAGE = OverDataset()
