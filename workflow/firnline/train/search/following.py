"""Calls that follow another run's schedule, by `params_from`."""

import copy
from collections.abc import Collection, Mapping
from typing import Any

from firnline.core.config.params import dotted
from firnline.train.lineage.models import Assignment
from firnline.train.settings.schedule import Schedule


def following(schedule: Schedule, own: Assignment) -> Assignment:
    """With what the schedule has for that generation. Its own params win."""
    step = schedule.steps[min(own.generation, len(schedule.steps)) - 1]
    params = overlaid(copy.deepcopy(step.params), own.params, schedule.choices)
    kept = dotted(params).keys() - dotted(own.params).keys()
    undecayed = {name: value for name, value in step.undecayed.items() if name in kept}
    update = {
        "params": params,
        "variant": own.variant | step.variant,
        "undecayed": undecayed | own.undecayed,
    }
    return own.model_copy(update=update)


def overlaid(
    base: Mapping[str, Any], own: Mapping[str, Any], choices: Collection[str], prefix: str = ""
) -> dict[str, Any]:
    """Mappings are merged key by key, except `choices`, whose options do not mix."""
    merged = dict(base)
    for name, value in own.items():
        head, _, rest = name.partition(".")
        if name not in merged and rest and isinstance(merged.get(head), dict):
            merged[head] = overlaid(merged[head], {rest: value}, choices, f"{prefix}{head}.")
            continue
        if isinstance(value, dict) and any(key.startswith(f"{name}.") for key in merged):
            # The search has spelt these params with dots, so the trainer reads them so.
            spelt = {f"{name}.{key}": item for key, item in value.items()}
            merged = overlaid(merged, spelt, choices, prefix)
            continue
        are_mappings = isinstance(value, dict) and isinstance(merged.get(name), dict)
        if are_mappings and prefix + name not in choices:
            value = overlaid(merged[name], value, choices, f"{prefix}{name}.")
        merged[name] = value
    return merged
