"""What a run is asked to predict, and from which data, as far as its settings tell."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from firnline.core.config.params import RANGES, dotted, fixed_value, is_searched, leaves
from firnline.core.records.labels import value_text
from firnline.core.records.models import Plan
from firnline.data.windows.settings import is_reference
from firnline.train.choice.axes import TASKS, Axes, axis_values
from firnline.train.settings.sweeps import BUILT_IN

_OPTION = re.compile(r"--([\w.-]+)|(?:--|\+*)([\w.-]+)=(.+)")

Choices = dict[str, list[Any]]
"""The values that each setting may take within one run. Several if a search chooses."""


@dataclass(frozen=True)
class Terms:
    targets: Choices = field(default_factory=dict)
    terms: Choices = field(default_factory=dict)
    """What else makes the task easier or harder."""
    data: Choices = field(default_factory=dict)
    """Params and options that name a program's data."""
    axes: dict[str, str] = field(default_factory=dict)
    """For each of these names, what `task:` calls it."""

    def add(self, kind: str, name: str, axis: str, values: list[Any]) -> None:
        own = getattr(self, kind)
        name = name if own.get(name, values) == values else axis
        own[name], self.axes[name] = values, axis


def terms_of(plan: Plan, axes: Axes) -> Terms:
    """What its windows and its environment fix, and then what `task:` names."""
    settings, found = plan.settings, Terms()
    variants: Choices = {}
    for variant in settings.get("variants", []):
        for name, value in variant.items():
            _add(variants.setdefault(name, []), value)
    # The built-in trainers score in physical units, on all cells that no transform has masked.
    transforms = variants.get("transform", [])
    is_scaled = settings.get("trainer") not in BUILT_IN or any(map(is_reference, transforms))
    has_other_units = is_scaled and ("transform" in plan.label or len(transforms) > 1)
    for name, values in variants.items():
        is_unit = name == "transform" and has_other_units
        if _kind(name) or is_unit or axes.is_task(f"variant.{name}"):
            found.add(_kind(name) or "terms", name, name, values)
    if env := (settings.get("rllib") or {}).get("env"):
        found.add("terms", "env", "rllib.env", [env])
    for kind, name, axis, values in _usual(plan) if axes.task is None else _named(plan, axes):
        found.add(kind, name, axis, values)
    return found


def _usual(plan: Plan) -> Iterator[tuple[str, str, str, list[Any]]]:
    if rllib := plan.settings.get("rllib"):
        for name, value in rllib.get("env_config", {}).items():
            if value is not None:
                yield "terms", name, f"rllib.env_config.{name}", [value]
        return
    params = _params(plan)
    named = [(name, f"params.{name}", values) for name, values in params.items()]
    for name, axis, values in [*named, *_options(plan.settings.get("command") or [], params)]:
        kind = _kind(name)
        # A number that is called `target` is more likely a level to aim at.
        if kind and not (kind == "targets" and any(map(_is_level, values))):
            yield kind, name, axis, values


def _named(plan: Plan, axes: Axes) -> Iterator[tuple[str, str, str, list[Any]]]:
    choices = {axis: [value] for axis, value in axis_values(plan).items() if value != []}
    choices |= {f"params.{name}": values for name, values in _params(plan).items()}
    for axis, values in choices.items():
        if axes.is_task(axis) and not axis.startswith("variant.") and axis != "rllib.env":
            name = axis.removeprefix("params.").removeprefix("rllib.env_config.")
            yield "targets" if _kind(name) == "targets" else "terms", name, axis, values


def _kind(name: str) -> str | None:
    return next((kind for kind, names in TASKS.items() if names.fullmatch(name.lower())), None)


def _add(values: list[Any], value: Any) -> None:
    if value not in values:
        values.append(value)


def _is_level(value: Any) -> bool:
    return isinstance(value, bool) or bool(re.fullmatch(r"[-+]?[\d.]+(e.?\d+)?", value_text(value)))


def _params(plan: Plan) -> Choices:
    """A range is given by its ends."""
    found: Choices = {}
    for name, param in leaves(plan.settings.get("params", {})).items():
        if is_searched(param):
            found[name] = next(param[kind] for kind in (*RANGES, "choice") if kind in param)
        else:
            fixed = dotted({name: fixed_value(param)})
            found |= {inner: [value] for inner, value in fixed.items() if value is not None}
    return found


def _options(command: list[str], params: Choices) -> Iterator[tuple[str, str, list[Any]]]:
    """`--lead 6`, `--lead=6` and `lead=6`, and `--lead {h}` with the values of the param `h`."""
    words = " ".join(command).split()  # A shell's whole script is one argument.
    for place, word in enumerate(words):
        if not (option := _OPTION.fullmatch(word)):
            continue
        name = (option[1] or option[2]).replace("-", "_")
        given = [option[3]] if option[3] else list(takewhile(_is_value, words[place + 1 :]))
        text = "+".join(given if name.endswith("targets") else given[:1]).strip("'\"")
        used = re.findall(r"\{([\w.-]+)\}", text)
        if text and not used:
            yield name, f"--{name}", [text]
        elif len(used) == 1 and used[0] in params and not _kind(used[0]):
            yield name, f"params.{used[0]}", params[used[0]]


def _is_value(word: str) -> bool:
    return not word.startswith(("--", "|", "&", ";", ">"))
