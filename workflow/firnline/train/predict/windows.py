"""Which windows a model is to forecast."""

from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.store.layout import unbroken_steps
from firnline.data.windows.entry import OpenEntry, entry_folder
from firnline.data.windows.index import INDEX, Index
from firnline.data.windows.reader import Windows, open_variant
from firnline.data.windows.splits import Reach
from firnline.train.settings.variants import is_same_setting, variant_axes


def winners_variant(folder: Path, trained: dict[str, Any], seed: int) -> Windows:
    """The variant that agrees with the winner's wherever the entry leaves a choice."""
    variants = [variant.settings for variant in Index.read(folder / INDEX).variants]
    axes = variant_axes(variants).keys() - {"stride"}
    for variant in variants:
        if all(is_same_setting(variant[axis], trained.get(axis)) for axis in axes):
            return open_variant(folder, variant, test=True, seed=seed)
    wanted = ", ".join(f"{axis} {trained.get(axis)}" for axis in sorted(axes))
    name = entry_folder(folder).plan().name
    raise FirnlineError(
        f"The winner was trained with {wanted}, and {name} has no such variant. Add "
        "it, or give that entry a single variant."
    )


def other_month(data: Windows, pointers: np.ndarray, months: list[int] | None) -> str | None:
    """A finding if a first target lies outside the `months` that the model was trained on."""
    if not months:
        return None
    one_of_each_date = pointers[np.unique(pointers % data.n_times, return_index=True)[1]]
    for date in data.target_dates(one_of_each_date).reshape(len(one_of_each_date), -1)[:, 0]:
        if date.month not in months:
            return (
                f"{date} is to be forecast, and the model was trained with `months: {months}`. "
                "Forecast only those months, or train it on this one too."
            )
    return None


def shared_pointers(windows: list[Windows], split: str) -> np.ndarray:
    """Those that lie in this split for every member, so that none has trained on a held-out one."""
    first = _forecast_task(windows[0])
    for other in map(_forecast_task, windows[1:]):
        if differing := [name for name in first if first[name] != other[name]]:
            raise FirnlineError(
                f"The members of the ensemble differ in their {differing[0]}, so their forecasts "
                "cannot be averaged. Name `windows` that suit them all, or give each its own sweep."
            )
    if split == "latest":  # Where the longest window fits, the others do.
        return pointers_for(max(windows, key=lambda data: data.length), split)
    pointers = reduce(np.intersect1d, (pointers_for(data, split) for data in windows))
    if not len(pointers):
        raise FirnlineError(
            f"No window lies in the {split} split of every member. Use another `split`, or name "
            "other `windows`."
        )
    return np.asarray(pointers)


def _forecast_task(data: Windows) -> dict[str, Any]:
    return {
        "lead": data.lead,
        "horizon": data.horizon,
        "targets": sorted(data.targets),
        "dataset of targets": data._entry.target_store.path,
        "members or stations": (data.members, data.per_station),
        "dates": data._entry.header.times.tobytes(),
    }


def pointers_for(data: Windows, split: str) -> np.ndarray:
    if split in ("val", "test"):
        return np.asarray(getattr(data, split).pointers)
    entry: OpenEntry = data._entry
    present, has_inputs = entry.present, entry.has_inputs
    if split == "latest":
        usable = present if has_inputs is None else has_inputs
        fits = unbroken_steps(usable, entry.header.breaks) >= data.length
        members = np.flatnonzero(fits.any(axis=1))
        return np.asarray((members + 1) * data.n_times - 1 - fits[members, ::-1].argmax(axis=1))
    # The targets need no values here: filling their gaps is a use for these forecasts.
    horizon, months = data.horizon or 1, entry.config.months
    span = data.length + data.lead + horizon - 1
    reach = Reach(span, horizon, present, months, has_inputs, data.length)
    return reach.first_targets(present, present, entry.header) - data.lead
