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
from firnline.train.settings.sweeps import BUILT_IN
from firnline.train.settings.variants import LEAD_PARAM

# Outside a group about the data, `target` is often a class, and `horizon` that of an agent.
_GROUP = r"((data|dataset|datamodule|task)\.(.+\.)?)?"
_KINDS = {
    "targets": re.compile(rf"{_GROUP}(targets?|target_var|(target_)?variable)"),
    "terms": re.compile(rf"{_GROUP}horizon|{LEAD_PARAM}"),
    "data": re.compile(r"(data|dataset)([._](name|path|dir|file|root|dataset))?|env(_id|_name)?"),
}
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


def terms_of(plan: Plan) -> Terms:
    settings, found = plan.settings, Terms()
    transforms: list[Any] = []
    for variant in settings.get("variants", []):
        for name, value in variant.items():
            if kind := _kind(name):
                _add(getattr(found, kind).setdefault(name, []), value)
            elif name == "transform":
                _add(transforms, value)
    # The built-in trainers score in physical units, on all cells that no transform has masked.
    is_scaled = settings.get("trainer") not in BUILT_IN or any(map(is_reference, transforms))
    if is_scaled and ("transform" in plan.label or transforms[1:]):
        found.terms["transform"] = transforms
    if rllib := settings.get("rllib"):
        system = {"env": rllib.get("env")} | rllib.get("env_config", {})
        found.terms.update({name: [value] for name, value in system.items() if value is not None})
        return found
    params = _params(plan)
    for name, values in [*params.items(), *_options(settings.get("command") or [], params)]:
        kind = _kind(name)
        # A number that is called `target` is more likely a level to aim at.
        if kind and not (kind == "targets" and any(map(_is_level, values))):
            own = getattr(found, kind)
            own[name if own.get(name, values) == values else f"params.{name}"] = values
    return found


def _kind(name: str) -> str | None:
    return next((kind for kind, names in _KINDS.items() if names.fullmatch(name.lower())), None)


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


def _options(command: list[str], params: Choices) -> Iterator[tuple[str, list[Any]]]:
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
            yield name, [text]
        elif len(used) == 1 and used[0] in params and not _kind(used[0]):
            yield name, params[used[0]]


def _is_value(word: str) -> bool:
    return not word.startswith(("--", "|", "&", ";", ">"))
