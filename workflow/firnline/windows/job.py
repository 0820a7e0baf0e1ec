"""The job that makes all variants of a windows entry: an index and statistics, never a copy."""

import os
from typing import Any

import numpy as np

from firnline.config.windows import WindowsConfig
from firnline.errors import FirnlineError, suggest
from firnline.jobs.job import Job, Outcome
from firnline.storage.checksums import file_sha256
from firnline.storage.files import replace_file
from firnline.store.layout import STORE, Header
from firnline.store.reader import Store
from firnline.windows.index import CLIMATOLOGY, INDEX, SEASONS, Index, Moments, Stretches, Variant
from firnline.windows.splits import assign_steps, describe_steps, find_targets
from firnline.windows.statistics import choose_seasons, measure
from firnline.windows.transforms import Function, steps_of, users_function

_SAMPLED_STEPS = 1000


def run(job: Job) -> Outcome:
    dataset = job.input("dataset").path
    config, folder = WindowsConfig.model_validate(job.plan.settings), job.folder.path
    store = Store(dataset / STORE)
    header, present = store.header, store.present
    _check_names(config, header)
    steps = assign_steps(config.split, header, present)
    longest = max(config.length) + max(config.lead)
    val, test = (find_targets(name, steps, header, present, longest) for name in ("val", "test"))
    variants = []
    for settings in config.variants():
        lead = settings["lead"]
        targets = find_targets("train", steps, header, present, settings["length"] + lead)
        variants.append(
            Variant(settings=settings, train=[(a - lead, b - lead) for a, b in targets])
        )
    train = np.flatnonzero(steps["train"])
    for reference in config.references():
        function = users_function(job.code.load(reference), reference, header.channels)
        _check_stepwise(function, reference, store.read(train[[0, len(train) // 2, -1]])[:, 0])

    job.say(f"measuring {len(train):,} training steps")
    used = np.any([mask.any(axis=0) for mask in steps.values()], axis=0)
    cycle, seasons = choose_seasons(header, steps["train"].sum(axis=0), used)
    firsts = {steps_of(t, name)[0] for t in config.transform for name in header.units}
    shape = (int(seasons.max()) + 1, *header.shape[2:])
    means = np.lib.format.open_memmap(folder / CLIMATOLOGY, "w+", np.float32, shape)
    # Claims the space now: a full disk would kill a process that writes through a mapping.
    with (folder / CLIMATOLOGY).open("r+b") as file:
        file.seek(means.offset)
        for row in means:
            file.write(bytes(row.nbytes))
    statistics = measure(store, train, seasons, means, "log1p" in firsts, job.allocation.cpus)
    means.flush()
    np.save(folder / SEASONS, seasons)
    index = Index(
        identity=job.plan.key,
        dataset=os.path.relpath(dataset, folder),
        variants=variants,
        val=val,
        test=test,
        statistics=statistics,
    )
    replace_file(folder / INDEX, index.to_bytes())

    warnings = _twins(store, steps) + _check_logs(config, store, train, statistics["none"])
    if "anomaly" in firsts and cycle in ("none", "time of day") and len(seasons) > 1:
        warnings += _no_seasons(header)
    for warning in warnings:
        job.say(f"warning: {warning}")
    held_out = {"val": _count(val), "test": _count(test)}
    job.say(
        f"{len(variants)} variant(s) share {_count(val):,} val and {_count(test):,} test targets"
    )
    details: dict[str, Any] = {
        "variants": [
            {
                "settings": v.settings,
                "samples": {"train": _count(v.train, v.settings["stride"]), **held_out},
            }
            for v in variants
        ],
        "split": {name: describe_steps(mask, header) for name, mask in steps.items()},
        "climatology": cycle,
        "warnings": warnings,
        "synthetic": header.synthetic,
    }
    return Outcome({n: file_sha256(folder / n) for n in (INDEX, CLIMATOLOGY, SEASONS)}, details)


def _count(stretches: Stretches, stride: int = 1) -> int:
    return sum(len(range(first, stop, stride)) for first, stop in stretches)


def _check_names(config: WindowsConfig, header: Header) -> None:
    named = {
        "inputs": [name for choice in config.inputs or () for name in choice],
        "targets": [name for choice in config.targets or () for name in choice],
        "transform": [name for t in config.transform if isinstance(t, dict) for name in t],
    }
    problems = []
    for setting, names in named.items():
        for name in dict.fromkeys(names):
            if name not in header.units:
                hint = suggest(name, header.units)
                problems.append(f"`{setting}` names '{name}', which the dataset lacks. {hint}")
            elif setting == "targets" and name in header.static_channels:
                problems.append(f"`targets` names the static field {name}. Make it an input.")
    if problems:
        raise FirnlineError("\n".join(problems))


def _check_stepwise(function: Function, reference: str, frames: np.ndarray) -> None:
    together = function(frames.copy())
    alone = np.concatenate([function(frame[None].copy()) for frame in frames])
    scale = np.abs(together[np.isfinite(together)]).max(initial=0)
    if not np.allclose(together, alone, rtol=1e-4, atol=1e-6 * scale, equal_nan=True):
        raise FirnlineError(
            f"{reference} gives a step other values alone than among others, so its results would "
            "depend on how steps are read. Treat each step by itself, with fixed constants."
        )


def _check_logs(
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


def _twins(store: Store, steps: dict[str, np.ndarray]) -> list[str]:
    """Scenarios that branch from one history make a split by member a test on training data."""
    members, n_times = store.header.members, len(store.header.times)
    for name in ("val", "test"):
        shared = np.flatnonzero(steps["train"].any(axis=0) & steps[name].any(axis=0))
        samples = shared[np.linspace(0, len(shared) - 1, 9).astype(int)] if shared.size else ()
        for time in np.unique(samples)[1:]:  # Members often start from one state.
            seen = {}
            for split in ("train", name):
                for member in np.flatnonzero(steps[split][:, time]):
                    frame = store.read([member * n_times + time])
                    if np.fmax.reduce(frame, axis=None) == np.fmin.reduce(frame, axis=None):
                        continue  # Two dry days are equal by chance.
                    if split == "train":
                        seen[hash(frame.tobytes())] = member
                    elif (twin := seen.get(hash(frame.tobytes()))) is not None:
                        return [
                            f"Member {members[member]} ({name}) repeats steps of member "
                            f"{members[twin]} (train), so its scores flatter. Split by time."
                        ]
    return []


def _no_seasons(header: Header) -> list[str]:
    if header.step_seconds >= 360 * 86400:
        return []
    return [
        "Training sees some month of the year less than twice, so anomalies keep the seasonal "
        "cycle. Give it a longer period."
    ]
