"""A run's settings, as its plan stores them."""

from dataclasses import dataclass
from typing import Any, Self

from pydantic import Field

from firnline.core.records.models import Plan
from firnline.train.settings.schedule import Schedule
from firnline.train.settings.sweeps import SweepConfig


@dataclass(frozen=True)
class WarmStart:
    """An earlier search's best settings, as points in this run's space. They may lack some."""

    first: dict[str, Any]
    """Its very best, which one trial takes as they are."""
    centres: list[dict[str, Any]]
    """What other trials are drawn around: a point for each seed or fold of that search."""
    seed: int | None = None
    """For the wide draws, if the run's own seed would only repeat those of that search."""


class RunSettings(SweepConfig):
    variants: list[dict[str, Any]] = []
    """The window variants that this run may train on."""
    adapted: bool = False
    """Whether `init_from` may bring other statistics, or another order of channels."""
    carried: list[str] = []
    """The axes of `variants` on which the winner of `params_from` decides."""
    schedule: Schedule | None = Field(None, exclude=True)
    """No plan holds it. The job reads it from that winner."""
    warm_start: WarmStart | None = Field(None, exclude=True)
    """No plan holds it. The job reads it from the run that `start: {from: NAME}` names."""

    @classmethod
    def of(cls, plan: Plan) -> Self:
        return cls.model_validate(plan.settings)

    @property
    def trial_ids(self) -> list[str]:
        """Those of generation 1."""
        return [self.trial_id(index) for index in range(self.population or 1)]

    def trial_id(self, index: int) -> str:
        digits = max(2, len(str((self.population or 1) - 1)))
        return f"t{index:0{digits}}"
