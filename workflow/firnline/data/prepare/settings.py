"""An entry of `windows:` that the user's own function builds."""

import itertools
import math
from typing import Any, Self

from pydantic import ConfigDict, model_validator

from firnline.core.config.resources import Resources
from firnline.core.config.values import Many, Plain, Reference, Settings, UserPath
from firnline.core.config.variables import Variables

MAX_VARIANTS = 1000


class PreparedConfig(Settings):
    """Any other key is a setting for `prepare`. A list makes one variant per value."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, Plain]

    prepare: Reference
    """build(settings, out_dir), called once per variant."""
    inputs: Many[UserPath] = []
    """Files and folders that it reads. They are fingerprinted, not copied."""
    code: Many[UserPath] = []
    """More files to freeze, beyond what it imports."""
    environment: Variables = None
    """Variables whose values at launch reach the job, are stored, and are part of the key."""
    resources: Resources = Resources()

    def _axes(self) -> dict[str, list[Any]]:
        settings = sorted((self.model_extra or {}).items())
        return {name: value if isinstance(value, list) else [value] for name, value in settings}

    @model_validator(mode="after")
    def _bounded(self) -> Self:
        axes = self._axes()
        if math.prod(map(len, axes.values())) > MAX_VARIANTS:
            raise ValueError(f"this makes over {MAX_VARIANTS} variants. List fewer values.")
        for name, values in axes.items():
            if not values or any(values.count(value) > 1 for value in values):
                raise ValueError(
                    f"`{name}` must list at least one value, each once. A setting that is itself "
                    "a list goes inside another, as in [[64, 64]]."
                )
        if "dataset" in axes:
            raise ValueError("`prepare` reads its `inputs:`, not a `dataset:`. Keep one of them.")
        return self

    def variants(self) -> list[dict[str, Any]]:
        axes = self._axes()
        return [dict(zip(axes, each, strict=True)) for each in itertools.product(*axes.values())]
