"""Whether a varied setting reached the optimizer, from what the calls' optimizers had."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from firnline.code.watching.params import is_odd, is_same, setting_named
from firnline.core.config.params import dotted
from firnline.core.text import brief
from firnline.train.calls.call import Context
from firnline.train.lineage.models import Checkpoint

_KEYS = ("lr", "momentum", "weight_decay", "betas")
# Any other name, such as `inner_lr` or `weight_decay`, may be meant for the loss or the model.
_THE_RATE = re.compile(
    r"(?i)((opt\w*|train\w*|model)\.)?(base_|init_|initial_)?(lr|learning.?rate)"
)


def not_applied(context: Context, entry: Checkpoint, by_id: Mapping[str, Checkpoint]) -> str | None:
    """What shows that the call's optimizers stepped without one of its params."""
    if not entry.optimizers:
        return None
    if entry.parent_id:
        others = [by_id[entry.parent_id]]
    else:
        others = [each for each in by_id.values() if each.optimizers and not each.parent_id]
    fix = "Build the optimizer with it, or set it in the optimizer and its schedule after loading."
    if not context.settings.reapply:
        fix = "Set it after loading, or remove `reapply: false`."
    for name, value in dotted(entry.params).items():
        if not isinstance(value, float):
            continue
        told = f"{name} = {brief(value)} did not reach the optimizer, which stepped with"
        for other in others[:1]:
            if _is_as_in(other, entry, name):
                return f"{told} the {name} of {other.id}. {fix}"
        is_alone = name in context.varied_params and not context.is_population
        if is_alone and _has_fixed_rate(entry, name, value):
            return f"{told} a learning rate of {brief(_values(entry, 'groups', 'lr')[0])}. {fix}"
    return None


def _is_as_in(other: Checkpoint, entry: Checkpoint, name: str) -> bool:
    """Whether a param differs from that of the source, or of a peer, to no effect."""
    value = dotted(entry.params)[name]
    before = dotted(other.params).get(name, value)
    if not isinstance(before, float) or math.isclose(before, value, rel_tol=1e-5):
        return False
    key = "lr" if _THE_RATE.fullmatch(name) else optimizer_key(name, before, other)
    if not key or has_value(entry, key, value) or not (used := _values(entry, "groups", key)):
        return False
    if entry.parent_id == other.id and (loaded := _values(entry, "loaded", key)):
        return used == loaded and not (key == "lr" and _is_set_by_schedule(entry, other))
    if used != _values(other, "groups", key):
        return False
    # A warm-up may start at one rate, whatever it rises to.
    is_built_alike = _values(entry, "built", key) in ([], _values(other, "built", key))
    pairs = zip(entry.optimizers, other.optimizers, strict=False)
    goes_alike = all(a == b for x, y in pairs for a, b in zip(x.rates, y.rates, strict=False))
    return key != "lr" or (is_built_alike and goes_alike)


def _is_set_by_schedule(entry: Checkpoint, source: Checkpoint) -> bool:
    """From a fixed base rate, such as 1.0. Only `same_rates` can tell if a param took part."""
    base, built = _values(entry, "groups", "lr"), _values(entry, "built", "lr")
    is_fixed = built == _values(source, "built", "lr") and not any(map(is_odd, base))
    return is_fixed and not set(_later(entry)) <= set(base)


def same_rates(resumed: Iterable[Checkpoint], by_id: Mapping[str, Checkpoint]) -> str | None:
    """Two calls that took one source on with different rates, and came to step alike.

    A schedule of the trainer's own does so if it restores its base rate from the checkpoint.
    """
    by_source: dict[str, list[Checkpoint]] = {}
    for each in resumed:
        by_source.setdefault(each.parent_id or "", []).append(each)
    for source, calls in by_source.items():
        before = dotted(by_id[source].params)
        for name in rate_params(before):
            kept = [each for each in calls if dotted(each.params).get(name) == before[name]]
            for each in calls if kept else ():
                value = dotted(each.params).get(name, before[name])
                if not is_same(before[name], value) and _end_alike(each, kept[0], before[name]):
                    return (
                        f"{each.id} has {name} = {brief(value)}, yet stepped as {kept[0].id} did "
                        f"with {brief(before[name])}. If a schedule loads its base rate from the "
                        f"checkpoint, set that from {name} after loading."
                    )
    return None


def _end_alike(entry: Checkpoint, other: Checkpoint, old: float) -> bool:
    """At the last step that both recorded. A round rate may be a schedule's floor."""
    courses = [[optimizer.rates for optimizer in each.optimizers] for each in (entry, other)]
    if courses[0] == courses[1] and all(rates and rates[0] != rates[-1] for rates in courses[0]):
        return bool(entry.optimizers)
    mine: list[float] = []
    theirs: list[float] = []
    for own, its in zip(entry.optimizers, other.optimizers, strict=False):
        step = min(len(own.rates), len(its.rates))
        for optimizer, rates in ((own, mine), (its, theirs)):
            first = [group["lr"] for group in optimizer.groups if "lr" in group]
            rates += optimizer.rates[step - 1] if step else _flat(first)
    return mine == theirs and any(is_odd(rate) or is_same(old, rate) for rate in mine)


def rate_params(params: Mapping[str, Any]) -> list[str]:
    return [n for n, v in dotted(params).items() if isinstance(v, float) and _THE_RATE.fullmatch(n)]


def _has_fixed_rate(entry: Checkpoint, name: str, value: float) -> bool:
    """A rate that was computed from a drawn value is no round number."""
    if not (_THE_RATE.fullmatch(name) and is_odd(value)):
        return False
    rates = [*_values(entry, "built", "lr"), *_values(entry, "groups", "lr"), *_later(entry)]
    return bool(rates) and not any(
        is_odd(rate) or math.isclose(rate, value, rel_tol=0.05) for rate in rates
    )


def optimizer_key(name: str, value: Any, checkpoint: Checkpoint) -> str | None:
    """The setting that has this value: by the param's name, or by a value too odd for chance."""
    for key in _KEYS if isinstance(value, float) else ():
        if (key == setting_named(name) or is_odd(value)) and has_value(checkpoint, key, value):
            return key
    return None


def has_value(checkpoint: Checkpoint, key: str, value: float) -> bool:
    groups = (group for optimizer in checkpoint.optimizers for group in optimizer.groups)
    keys = ("lr", "initial_lr", "max_lr") if key == "lr" else (key,)
    found = _flat([group[each] for group in groups for each in keys if each in group])
    if key == "lr":
        found += _later(checkpoint)
    return any(math.isclose(each, value, rel_tol=1e-6) for each in found)


def _later(checkpoint: Checkpoint) -> list[float]:
    return _flat([rates for optimizer in checkpoint.optimizers for rates in optimizer.rates])


def _values(checkpoint: Checkpoint, when: str, key: str) -> list[float]:
    """For the rate, a schedule's base rate if there is one."""
    groups = [g for optimizer in checkpoint.optimizers for g in getattr(optimizer, when) or ()]
    return _flat(
        [g.get("initial_lr", g[key]) if key == "lr" else g[key] for g in groups if key in g]
    )


def _flat(values: list[Any]) -> list[float]:
    return [each for value in values for each in (value if isinstance(value, list) else [value])]
