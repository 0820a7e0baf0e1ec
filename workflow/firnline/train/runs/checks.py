"""Faults of a sweep that show only once its variants and its trainer are known."""

import re
from collections.abc import Iterator
from typing import Any

from firnline.core.config.document import Problem
from firnline.core.config.params import (
    admits,
    is_searched,
    leaves,
    placeholder_names,
    starting_values,
)
from firnline.core.errors import suggest
from firnline.data.windows.settings import is_reference
from firnline.train.search.schedulers import scheduler_of
from firnline.train.settings.algorithms import defaults_of, setting_faults
from firnline.train.settings.commands import FACTS, SOURCES, placeholders, switches
from firnline.train.settings.sweeps import BUILT_IN, SweepConfig
from firnline.train.settings.variants import variant_axes


def check_sweep(
    sweep: SweepConfig,
    variants: list[dict[str, Any]],
    prepared: bool,
    defaults: dict[str, Any] | None,
) -> Iterator[Problem]:
    axes = variant_axes(variants)
    owner = sweep.trainer
    if sweep.rllib and defaults is not None:
        defaults = defaults_of(sweep.rllib.algorithm, defaults)
        owner = owner if sweep.rllib.algorithm == "ppo" else sweep.rllib.algorithm
        for name, fault in setting_faults(sweep.rllib, sweep.params, defaults):
            yield ("rllib", name), fault
    for name in sweep.params:
        if defaults is not None and name not in defaults:
            yield (
                ("params", name),
                f"`{owner}` has no such param. {suggest(name, defaults)}",
            )
        elif name in axes or (name == "length" and variants and name in variants[0]):
            yield ("params", name), f"`windows: {sweep.windows}` sets this. List its values there."
        elif name in FACTS and name != "seed" and sweep.command:
            yield ("params", name), f"{{{name}}} is a placeholder of Firnline's. Rename the param."
    if prepared and defaults is not None:
        yield ("windows",), f"`{sweep.trainer}` needs windows over a dataset, not `prepare:`."

    known = [*placeholder_names(sweep.params), *(variants[0] if variants else ()), *FACTS, *SOURCES]
    known += ["data_dir"] if sweep.windows else []
    known += ["start_step", "end_step"] if sweep.steps_per_generation else []
    for key, words in sweep.commands().items():
        for name in switches(words):
            if isinstance(sweep.params.get(name), str):
                yield (key,), f"{name} is text, so it cannot switch a flag. Make it true or false."
        for name in placeholders(words):
            if name in ("start_step", "end_step") and name not in known:
                yield (key,), f"{{{name}}} needs `steps_per_generation:`. Add it."
            elif name not in known:
                escape = f"For the plain text write {{{{{name}}}}}."
                yield (key,), f"{{{name}}} is no placeholder. {suggest(name, known)} {escape}"

    spaces = {name: param for name, param in leaves(sweep.params).items() if is_searched(param)}
    if sweep.variant != "each":
        spaces |= {name: {"choice": values} for name, values in axes.items()}
    for index, point in enumerate(sweep.start):
        for name, value in starting_values(point, spaces).items():
            if name not in spaces:
                yield ("start", index, name), f"this is not searched. {suggest(name, spaces)}"
            elif not admits(spaces[name], value):
                yield ("start", index, name), f"{value!r} lies outside {spaces[name]}."


def unlike_tasks(sweep: SweepConfig, variants: list[dict[str, Any]]) -> Iterator[Problem]:
    """Scores of different tasks do not compare."""
    axes = variant_axes(variants) if sweep.variant != "each" else {}
    for name in ("lead", "targets", "horizon"):
        if name in axes:
            fault = f"the variants differ in `{name}`, so the easiest wins. Use `variant: each`."
            yield ("windows",), fault
    # The built-in trainers score in physical units, on all cells that no transform has masked.
    transforms = axes.get("transform", [])
    if transforms and (sweep.trainer not in BUILT_IN or any(map(is_reference, transforms))):
        yield (
            ("windows",),
            "the variants differ in `transform`, so a score on transformed targets picks the "
            "smallest units. Score with `data.physical` and `data.truth`, or use `variant: each`.",
        )
    if sweep.trainer == "forecast" and sweep.variant == "mutate" and "inputs" in axes:
        yield (
            ("windows",),
            "`forecast` cannot share weights between lists of `inputs`, so each trial keeps the "
            "list that its weights began with. The other settings of the variants still mutate.",
        )


def unused_by_command(sweep: SweepConfig) -> Iterator[Problem]:
    """What a command is never told, so that searching it would have no effect."""
    words = [word for each in sweep.commands().values() for word in each]
    if any("FIRNLINE_TRIAL" in word for word in words):
        return
    used = placeholders(words)
    for name, param in leaves(sweep.params).items():
        is_mapping = isinstance(param, dict) and isinstance(param.get("fixed"), dict)
        if not any(
            f"{name}.".startswith(f"{each}.") or (is_mapping and each.startswith(f"{name}."))
            for each in used
        ):
            yield ("params", name), f"the command never gets this. Put {{{name}}} in it."
    if scheduler_of(sweep).is_population and not (sweep.checkpoint or {*SOURCES} & {*used}):
        yield (
            ("command",),
            "it never gets {source_dir}, so it cannot resume. Add `resume_args:`. If the program "
            "has no way to resume, write `samples:` in place of `scheduler:`.",
        )
    for word in words:
        if re.match(r"(--?[\w.-]+=)?\$\{?\w+\}?/", word):
            yield ("command",), f"no shell expands {word}. Write the path out, or start it with ~/."
