"""The stage that makes a dataset of other datasets."""

from collections.abc import Mapping
from typing import Any

from firnline.code.freezing.freezer import NamedCode
from firnline.core.records.sources import SourceFile
from firnline.data.derive.settings import DerivedConfig
from firnline.planning.stages.stage import Change, Link, Planning, Stage, names_in


class Derive(Stage[DerivedConfig]):
    name = "derive"
    section = "datasets"
    marker = "derive"
    model = DerivedConfig
    changes = (
        Change(3, "a grid keeps its areas, and the latitudes that the function has renamed"),
    )
    inputs = {"from": "datasets"}
    paths = ("inputs", "code")
    references = ("derive",)
    whole_folders = 1

    def links(self, written: Mapping[str, Any]) -> dict[str, Link]:
        names = enumerate(names_in(written.get("from")))
        return {f"from.{number}": Link.of("from", "datasets", name) for number, name in names}

    def code(self, settings: DerivedConfig) -> NamedCode:
        return NamedCode(
            references=((("derive",), settings.derive),),
            code=tuple(settings.code),
            inputs=tuple(settings.inputs),
        )

    def sources(self, settings: DerivedConfig, planning: Planning) -> list[SourceFile]:
        return planning.list_inputs(settings.inputs)


STAGE = Derive()
