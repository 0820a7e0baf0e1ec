"""Choosing among the variables that could be a coordinate of another."""

from collections.abc import Callable, Mapping
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.data.ingest.settings import DatasetConfig
from firnline.data.ingest.variables import Variable


class Coordinates:
    def __init__(self, data: Variable, file: Mapping[str, Variable], config: DatasetConfig) -> None:
        self.data, self.file, self.config = data, file, config
        self.listed = [name.rpartition("/")[2] for name in data.text("coordinates").split()]
        dims = set(data.dims)
        self.fitting = [v for v in file.values() if v is not data and dims >= set(v.long_dims)]
        self.warnings: list[str] = []
        self.doubts: list[str] = []
        """About the dates of the steps."""

    def attached(self, variable: Variable) -> bool:
        return variable.name in self.listed or variable.name in self.data.dims

    def best(self, axis: str, rank: Callable[[Variable], Any]) -> Variable | None:
        """The variable that the config names, or else the one with the highest true rank."""
        named = getattr(self.config.axes, axis, None)
        if found := [v for v in self.fitting if v.name == named]:
            if axis not in ("member", "time") and not found[0].numeric:
                raise FirnlineError(f"{named} holds text, and the {axis} needs numbers. Mend it.")
            return found[0]
        # Surface fields lie beside those on levels, and positions may be in another file.
        elsewhere = axis == "level" or (axis in ("lat", "lon") and self.config.static_files)
        if named and not elsewhere and named not in self.data.dims:
            self.warnings.append(f"`axes` names '{named}', which is no axis of {self.data.name}.")
        ranked = [(score, v) for v in self.fitting if (score := rank(v))]
        top = max((score for score, _ in ranked), default=None)
        best = [v for score, v in ranked if score == top]
        if axis != "station" and any(v.labels() != best[0].labels() for v in best[1:]):
            raise FirnlineError(
                f"Both {best[0].name} and {best[1].name} could be the {axis} of {self.data.name}. "
                f"Choose as in `axes: {{{axis}: {best[0].name}}}`."
            )
        return best[0] if best else None
