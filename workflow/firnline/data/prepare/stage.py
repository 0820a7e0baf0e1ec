"""The stage whose variants the user's own function builds."""

import difflib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from firnline.code.freezing.freezer import NamedCode
from firnline.core.checksums import digest
from firnline.core.config.document import Problem
from firnline.core.records.layout import KeyFolder, committed
from firnline.core.records.models import Manifest
from firnline.core.records.sources import SourceFile
from firnline.data.prepare.settings import PreparedConfig
from firnline.planning.stages.stage import Planning
from firnline.planning.stages.variants import Likeness, VariantStage


def variant_folder(windows: Path, variant: dict[str, Any]) -> Path:
    return windows / "variants" / digest(variant)[:12]


class Prepare(VariantStage[PreparedConfig]):
    name = "prepare"
    marker = "prepare"
    model = PreparedConfig
    paths = ("inputs", "code")
    references = ("prepare",)
    whole_folders = 2

    def doubts(self, settings: PreparedConfig) -> Iterator[Problem]:
        for key in settings.model_extra or {}:
            if close := difflib.get_close_matches(key, PreparedConfig.model_fields, 1, 0.85):
                yield (key,), f"this is passed to `prepare`. Did you mean '{close[0]}'?"

    def code(self, settings: PreparedConfig) -> NamedCode:
        return NamedCode(
            references=((("prepare",), settings.prepare),),
            code=tuple(settings.code),
            inputs=tuple(settings.inputs),
        )

    def sources(self, settings: PreparedConfig, planning: Planning) -> list[SourceFile]:
        return planning.list_inputs(settings.inputs)

    def variants(self, settings: PreparedConfig) -> list[dict[str, Any]]:
        return settings.variants()

    def data_dir(self, folder: Path, variant: dict[str, Any]) -> Path:
        return variant_folder(folder, variant)

    def likeness(self, new: Path, old: Path, variants: list[dict[str, Any]]) -> Likeness:
        own = tuple(f"{variant_folder(Path(), variant)}/" for variant in variants)
        outputs = (Manifest.read(committed(KeyFolder(f).manifest())).outputs for f in (new, old))
        first, second = ({n: s for n, s in made.items() if n.startswith(own)} for made in outputs)
        return Likeness(first == second, first == second)


STAGE = Prepare()
