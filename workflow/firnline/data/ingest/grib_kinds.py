"""Telling apart GRIB messages that share a name, such as an instant and a mean of `prate`."""

from collections.abc import Mapping, Sequence
from typing import Any

from firnline.core.errors import FirnlineError
from firnline.data.ingest.grib_grids import optional

_KEYS = (
    *("paramId", "scaledValueOfFirstFixedSurface", "scaledValueOfSecondFixedSurface"),
    *("derivedForecast", "percentileValue", "probabilityType"),
    *("scaledValueOfLowerLimit", "scaledValueOfUpperLimit"),
    *("constituentType", "aerosolType", "directionNumber", "frequencyNumber"),
)
"""Those in which messages of one name, level and member may hold different quantities.
The `stepType` is another, which the catalogue compares across all files."""
_OF_LAYERS = _KEYS[1:3]

Kind = tuple[str, ...]


def kind_of(handle: Any) -> Kind:
    """Soil layers have one whole `level`, and differ in their surfaces."""
    is_layer = "Layer" in (optional(handle, "typeOfLevel", str) or "")
    return tuple(_text(handle, k) if is_layer or k not in _OF_LAYERS else "" for k in _KEYS)


def _text(handle: Any, key: str) -> str:
    return optional(handle, key, str) or "absent"


def has_keys(handle: Any, chosen: Mapping[str, str]) -> bool:
    return all(_text(handle, key) == value for key, value in chosen.items())


def require_one_kind(name: str, kinds: Sequence[Kind]) -> None:
    for key, values in zip(_KEYS, zip(*kinds, strict=True), strict=True):
        if len(found := list(dict.fromkeys(values))) > 1:
            raise FirnlineError(
                f"The messages called {name} hold different quantities: their {key} is "
                f"{', '.join(found)}. Choose as in `grib_keys: {{{name}: {{{key}: {found[0]}}}}}`."
            )
