"""Finding the stages, which nothing else has to list."""

from collections.abc import Mapping
from functools import cache
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.core.records.models import Plan
from firnline.planning.stages.stage import Stage
from firnline.planning.stages.variants import VariantStage


@cache
def all_stages() -> list[Stage[Any]]:
    here = Path(__file__).parent
    files = sorted(here.parents[1].glob("*/*/stage.py"))
    packages = (file.parent for file in files if file.parent != here)
    stages = (import_module(f"firnline.{p.parent.name}.{p.name}.stage").STAGE for p in packages)
    return sorted(stages, key=lambda stage: stage.marker is not None)


@cache
def sections() -> tuple[str, ...]:
    """Each after those that its entries are made from."""
    needs: dict[str, list[str]] = {}
    for stage in all_stages():
        others = (section for section in stage.inputs.values() if section != stage.section)
        needs.setdefault(stage.section, []).extend(others)
    return tuple(TopologicalSorter(needs).static_order())


def stages_in(section: str) -> list[Stage[Any]]:
    """The usual one first."""
    return [stage for stage in all_stages() if stage.section == section]


def stage_for(section: str, settings: Mapping[str, Any]) -> Stage[Any]:
    if not (stages := stages_in(section)):
        raise FirnlineError(f"This Firnline has no section `{section}:`. Upgrade Firnline.")
    return next((stage for stage in stages if stage.marker in settings), stages[0])


def stage_of(plan: Plan) -> Stage[Any]:
    return stage_for(plan.section, plan.settings)


def variant_stage_of(windows: Plan) -> VariantStage[Any]:
    stage = stage_of(windows)
    assert isinstance(stage, VariantStage)
    return stage
