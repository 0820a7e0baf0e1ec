"""Settings of a windows entry that can be judged only beside its data."""

from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError, suggest
from firnline.data.store.layout import Header
from firnline.data.store.reader import Store
from firnline.data.windows.entry import OpenEntry
from firnline.data.windows.index import Moments
from firnline.data.windows.settings import LEAK, WindowsConfig
from firnline.data.windows.transforms import Function, steps_of

_SAMPLED_STEPS = 1000


def check_names(config: WindowsConfig, inputs: Header, targets: Header) -> None:
    named = {
        "inputs": [name for choice in config.inputs or () for name in choice],
        "targets": [name for choice in config.targets or () for name in choice],
        "transform": [name for t in config.transform if isinstance(t, dict) for name in t],
    }
    problems = []
    for setting, names in named.items():
        header = targets if setting == "targets" else inputs
        known = header.units | (targets.units if setting == "transform" else {})
        for name in dict.fromkeys(names):
            if name not in known:
                hint = suggest(name, known)
                problems.append(f"`{setting}` names '{name}', which the dataset lacks. {hint}")
            elif setting == "targets" and name in header.static_channels:
                problems.append(f"`targets` names the static field {name}. Make it an input.")
    if leaked := config.leaks(inputs.channels):
        problems.append(LEAK.format(", ".join(leaked)).replace("with", "With", 1))
    if problems:
        raise FirnlineError("\n".join(problems))


def check_stepwise(function: Function, reference: str, frames: np.ndarray) -> None:
    together = function(frames.copy())
    alone = np.concatenate([function(frame[None].copy()) for frame in frames])
    scale = np.abs(together[np.isfinite(together)]).max(initial=0)
    if not np.allclose(together, alone, rtol=1e-4, atol=1e-6 * scale, equal_nan=True):
        raise FirnlineError(
            f"{reference} gives a step other values alone than among others, so its results would "
            "depend on how steps are read. Treat each step by itself, with fixed constants."
        )


def check_logs(
    config: WindowsConfig, store: Store, train: np.ndarray, physical: dict[str, Moments]
) -> list[str]:
    """log1p counts negative values as zero, which is right only for noise around it."""
    warnings = []
    samples = np.unique(train[np.linspace(0, len(train) - 1, _SAMPLED_STEPS).astype(int)])
    for place, name in enumerate(store.header.channels):
        if not any(
            _uses(v, name) and steps_of(v["transform"], name)[0] == "log1p"
            for v in config.variants()
        ):
            continue
        frames = (store.pieces(pointer, 1)[0][0, place] for pointer in samples.tolist())
        lowest = np.fmin.reduce([np.fmin.reduce(frame, axis=None) for frame in frames])
        if lowest < -0.1 * physical[name].std:
            raise FirnlineError(
                f"log1p is for amounts such as rain, and {name} goes down to {lowest:.4g}. Name "
                "the channels that it is for, as in `transform: {pr: log1p}`."
            )
        if physical[name].mean + physical[name].std < 0.05:
            warnings.append(
                f"{name} is so small in {store.header.units[name]} that log1p hardly changes it. "
                "Scale it in a transform of your own."
            )
    return warnings


def _uses(variant: dict[str, Any], channel: str) -> bool:
    return any(channel in variant.get(role, [channel]) for role in ("inputs", "targets"))


def no_seasons(header: Header, cycle: str) -> str | None:
    """A finding if anomalies would keep the seasonal cycle."""
    if cycle not in ("none", "time of day") or not 0 < header.step_seconds < 360 * 86400:
        return None
    return (
        "Training sees some month of the year less than twice, so the climatology has no seasons "
        "and anomalies would keep them. Train on a longer period, or use `transform: standardize`."
    )


def unknown_areas(targets: Header) -> str | None:
    """A finding if scores would weigh a mesh's small cells like its large ones."""
    if targets.area is None or targets.area.size == 1 or np.isfinite(targets.area).any():
        return None
    return (
        f"The targets lie on a mesh of {targets.area.size:,} cells whose areas are unknown, so "
        "scores cannot be weighted by area. Name the model's grid file in the dataset's "
        "`static_files`. In `derive`, keep `lat` and `lon`, or set the coordinate `cell_area`."
    )


def station_gaps(entry: OpenEntry) -> list[str]:
    """Warnings of stations that have no window, or that lack a static input."""
    if not entry.stations:
        return []
    index, header, stations = entry.index, entry.inputs.dataset.header, np.array(entry.stations)

    def some(chosen: np.ndarray) -> str:
        return f"{chosen.sum()} station(s), first {', '.join(stations[chosen][:5])},"

    stretches = [*index.val, *index.test, *(run for v in index.variants for run in v.train)]
    per_station = len(header.members) * len(header.times)
    unused = ~np.isin(np.arange(len(stations)), [first // per_station for first, _ in stretches])
    split = entry.config.split
    named = [share.stations or stations for share in split.shares]
    if split.folds:
        named.append(stations)
    missed = unused & np.isin(stations, np.concatenate(named))
    warnings = [f"{some(missed)} have no window in any split."] if missed.any() else []
    inputs = {name for v in index.variants for name in entry.names(v.settings)["inputs"]}
    for name, field in zip(header.static_channels, header.static, strict=True):
        if name in inputs and (lacking := np.isnan(field).ravel() & ~unused).any():
            warnings.append(f"{some(lacking)} have no {name}. A model gets NaN for it.")
    return warnings
