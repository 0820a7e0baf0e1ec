"""Which windows a model is to forecast."""

from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.windows.entry import OpenEntry
from firnline.data.windows.index import INDEX, Index
from firnline.data.windows.reader import Windows, open_variant
from firnline.data.windows.splits import Reach
from firnline.train.settings.variants import variant_axes


def windows_for(folder: Path, trained: dict[str, Any], seed: int) -> Windows:
    """The variant that agrees with the winner's wherever the entry leaves a choice."""
    variants = [variant.settings for variant in Index.read(folder / INDEX).variants]
    axes = variant_axes(variants).keys() - {"stride"}
    for variant in variants:
        if all(variant[axis] == trained.get(axis) for axis in axes):
            return open_variant(folder, variant, test=True, seed=seed)
    wanted = ", ".join(f"{axis} {trained.get(axis)}" for axis in sorted(axes))
    raise FirnlineError(
        f"The winner was trained with {wanted}, and {folder.parent.name} has no such variant. Add "
        "it, or give that entry a single variant."
    )


def doubts(data: Windows, trained: dict[str, Any], pointers: np.ndarray) -> list[str]:
    """Where these forecasts are another task than the one that the winner learnt."""
    found = [
        f"The winner was trained with `{name}: {trained[name]}`, and these windows have "
        f"`{name}: {data.variant[name]}`. Unless the predictor allows for that, {harm}."
        for name, harm in (("lead", "the dates are wrong"), ("transform", "the values are wrong"))
        if trained.get(name, data.variant[name]) != data.variant[name]
    ]
    if months := data._entry.config.months:
        firsts = data.target_dates(pointers).reshape(len(pointers), -1)[:, 0]
        found += [
            f"{date} is forecast, though not in `months`."
            for date in sorted(set(firsts))
            if date.month not in months
        ]
    return found


def mismatches(data: Windows, trained: Windows) -> list[str]:
    """Where a model would take one thing for another, since it knows them only by their place."""
    named = {"inputs": "inputs", "targets": "targets", "forcing_names": "forcings", "step": "step"}
    return [
        f"The winner was trained with the {word} {getattr(trained, name)}, and these windows have "
        f"{getattr(data, name)}. Unless the predictor allows for that, the values are wrong."
        for name, word in named.items()
        if getattr(trained, name) != getattr(data, name)
    ]


def pointers_for(data: Windows, split: str) -> np.ndarray:
    if split in ("val", "test"):
        return np.asarray(getattr(data, split).pointers)
    entry: OpenEntry = data._entry
    if split == "latest":
        fits = entry.inputs.store.unbroken >= data.length
        members = np.flatnonzero(fits.any(axis=1))
        return np.asarray((members + 1) * data.n_times - 1 - fits[members, ::-1].argmax(axis=1))
    # A `target_dataset` need not cover these: filling its gaps is a use for them.
    horizon, present = data.horizon or 1, entry.present
    reach = Reach(data.length + data.lead + horizon - 1, horizon, present, entry.config.months)
    return reach.first_targets(present, present, entry.header) - data.lead
