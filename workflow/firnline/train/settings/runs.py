"""A run's settings, as its plan stores them."""

from typing import Any, Self

from firnline.core.records.models import Plan
from firnline.train.settings.sweeps import SweepConfig


class RunSettings(SweepConfig):
    variants: list[dict[str, Any]] = []
    """The window variants that this run may train on."""
    adapted: bool = False
    """Whether `init_from` may bring other statistics, or another order of channels."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls.model_validate(plan.settings)

    @property
    def trial_ids(self) -> list[str]:
        size = self.population or 1
        return [f"t{index:0{max(2, len(str(size - 1)))}}" for index in range(size)]
