"""The variants of a windows entry."""

from collections.abc import Mapping, Sequence
from typing import Any

from firnline.core.config.params import is_number
from firnline.core.records.folds import FOLD
from firnline.core.records.models import Plan

SHAPE_FORECAST = ("inputs", "targets", "horizon")
"""The settings that shape the weights of `forecast`. They travel with them, and never mutate."""


def fold_of(run: Plan) -> int | None:
    """None unless its windows have folds."""
    variants = run.settings.get("variants") or [{}]
    fold: int | None = variants[0].get(FOLD)
    return fold


def is_same_setting(own: Any, trained: Any) -> bool:
    """Channels may be listed in another order."""
    are_names = isinstance(own, list) and isinstance(trained, list)
    return sorted(own) == sorted(trained) if are_names else bool(own == trained)


def variant_axes(variants: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The settings in which variants differ, each with its values."""
    axes: dict[str, list[Any]] = {}
    for variant in variants:
        for name, value in variant.items():
            if value not in axes.setdefault(name, []):
                axes[name].append(value)
    return {
        name: sorted(values) if all(map(is_number, values)) else values
        for name, values in sorted(axes.items())
        if len(values) > 1
    }
