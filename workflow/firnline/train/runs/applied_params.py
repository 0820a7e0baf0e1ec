"""Whether a searched setting reached the optimizer, from what the calls' optimizers had."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from firnline.core.config.params import dotted
from firnline.train.lineage.models import Checkpoint
from firnline.train.settings.runs import RunSettings

_NAMES = {
    "lr": r"(\w+_)?(lr|learning_?rate)|lr_[gd]",
    "momentum": r"momentum",
    "weight_decay": r"weight_?decay|wd",
    "betas": r"(adam_)?beta_?[12]|betas",
}


def unused_settings(by_id: Mapping[str, Checkpoint], settings: RunSettings) -> Iterator[str]:
    observed = [each for each in by_id.values() if each.optimizers]
    firsts = [each for each in observed if each.generation == 1]
    pairs = [(by_id[each.parent_id], each) for each in observed if each.parent_id]
    told = set()
    for other, checkpoint in (*((firsts[0], each) for each in firsts[1:]), *pairs):
        for name in not_arrived(other, checkpoint):
            if name not in told:
                told.add(name)
                fix = "Build the optimizer with it, or set it after loading"
                if not settings.reapply:
                    fix = "Set it after loading, or remove `reapply: false`"
                yield (
                    f"{name} did not reach the optimizer in {checkpoint.id}, which trained with "
                    f"the {name} of {other.id}. {fix}."
                )


def not_arrived(other: Checkpoint, checkpoint: Checkpoint) -> Iterator[str]:
    """The params that differ from those of its source, or of a peer, to no effect."""
    before = dotted(other.params)
    for name, value in dotted(checkpoint.params).items():
        if not isinstance(value, float) or before.get(name, value) == value:
            continue
        key = optimizer_key(name, before[name], other) or optimizer_key(name, value, checkpoint)
        if not key or has_value(checkpoint, key, value):
            continue
        used = _values(checkpoint, "groups", key)
        if checkpoint.parent_id == other.id and _values(checkpoint, "loaded", key):
            is_stale = used == _values(checkpoint, "loaded", key)
        else:  # A warm-up may start at one rate, whatever it rises to.
            built = _values(checkpoint, "built", key)  # An unpickled one was never built.
            is_built_alike = key != "lr" or built in ([], _values(other, "built", key))
            is_stale = is_built_alike and used == _values(other, "groups", key)
        if used and is_stale:
            yield name


def optimizer_key(name: str, value: Any, checkpoint: Checkpoint) -> str | None:
    """The optimizer's setting that a param is, by its name or by a value too odd for chance."""
    word = name.rpartition(".")[2].lower().replace("-", "_")
    for key, pattern in _NAMES.items():
        if re.fullmatch(pattern, word) and not re.match(r"(min|end|final|warmup)_", word):
            return key
    built = (key for key in _NAMES if value in _values(checkpoint, "built", key))
    return next(built, None) if is_odd(value) else None


def is_odd(value: Any) -> bool:
    return isinstance(value, float) and value != float(f"{value:.4g}")


def has_value(checkpoint: Checkpoint, key: str, value: float) -> bool:
    groups = (group for optimizer in checkpoint.optimizers for group in optimizer.groups)
    keys = ("lr", "initial_lr", "max_lr") if key == "lr" else (key,)
    found = _flat([group[each] for group in groups for each in keys if each in group])
    return any(math.isclose(each, value, rel_tol=1e-6) for each in found)


def _values(checkpoint: Checkpoint, when: str, key: str) -> list[float]:
    """For the rate, a schedule's base rate if there is one."""
    groups = [g for optimizer in checkpoint.optimizers for g in getattr(optimizer, when) or ()]
    return _flat(
        [g.get("initial_lr", g[key]) if key == "lr" else g[key] for g in groups if key in g]
    )


def _flat(values: list[Any]) -> list[float]:
    return [each for value in values for each in (value if isinstance(value, list) else [value])]
