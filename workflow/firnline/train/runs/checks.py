"""Faults of a sweep that show only once its variants and its trainer are known."""

from collections.abc import Iterator
from typing import Any

from firnline.core.checks.commands import UNLIKE_TASKS
from firnline.core.config.choices import admits, placeholder_names, possible_values, starting_values
from firnline.core.config.document import Problem
from firnline.core.config.params import is_searched, leaves
from firnline.core.errors import suggest
from firnline.core.records.folds import FOLD
from firnline.planning.stages.stage import Planning
from firnline.train.choice.axes import LEADS, is_among, is_named_fold
from firnline.train.settings.algorithms import defaults_of, setting_faults
from firnline.train.settings.commands import FACTS, SOURCES, placeholders, repeated, switches
from firnline.train.settings.sweeps import SweepConfig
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
    values = possible_values(sweep.params)
    for key, words in sweep.commands().items():
        for name in switches(words):
            if values.get(name) and all(isinstance(value, str) for value in values[name]):
                yield (key,), f"{name} is text, so it cannot switch a flag. Make it true or false."
        optional = [*switches(words), *(name for word in words for name in repeated(word))]
        for name in placeholders(words):
            is_inner = name in values or name.rpartition(".")[0] in known
            may_be_absent = placeholders(words).count(name) == optional.count(name)
            if name in known or (is_inner and may_be_absent):
                continue
            if name in ("start_step", "end_step"):
                yield (key,), f"{{{name}}} needs `steps_per_generation:`. Add it."
            elif is_inner:
                form = f'For what only some options have, write "--option={{{name}...}}".'
                yield (key,), f"not every call has {{{name}}}. {suggest(name, known)} {form}"
            else:
                escape = f"For the plain text write {{{{{name}}}}}."
                yield (key,), f"{{{name}}} is no placeholder. {suggest(name, known)} {escape}"

    spaces = {name: param for name, param in leaves(sweep.params).items() if is_searched(param)}
    if sweep.variant != "each":
        spaces |= {name: {"choice": values} for name, values in axes.items()}
        if FOLD in axes and not prepared:
            del spaces[FOLD]
    for index, point in enumerate(sweep.start):
        for name, value in starting_values(point, spaces).items():
            if name not in spaces:
                yield ("start", index, name), f"this is not searched. {suggest(name, spaces)}"
            elif not admits(spaces[name], value, partly=True):
                yield ("start", index, name), f"{value!r} lies outside {spaces[name]}."


def check_tasks(sweep: SweepConfig, variants: list[dict[str, Any]], planning: Planning) -> None:
    """Scores of different tasks do not compare. The job sees to transforms, in `comparable`."""
    axes = variant_axes(variants) if sweep.variant != "each" else {}
    for name in axes:
        is_named = is_among(f"variant.{name}", sweep.task or ())
        if is_named or name in ("lead", "targets", "horizon") or is_named_fold(name):
            fault = f"the variants differ in `{name}`, so the easiest wins. Use `variant: each`."
            planning.refuse(UNLIKE_TASKS, ("windows",), fault)
    for name, param in leaves(sweep.params).items():
        is_named = is_among(f"params.{name}", sweep.task or ())
        is_lead = sweep.task is None and LEADS.fullmatch(name.lower())
        is_fold = sweep.average_over is None and is_named_fold(name)
        if is_searched(param) and (is_named or is_lead or is_fold):
            fault = f"a search over `{name}` lets the easiest win. List its values under `grid:`."
            planning.refuse(UNLIKE_TASKS, ("params", *name.split(".")), fault)
    if sweep.trainer == "forecast" and sweep.variant == "mutate" and "inputs" in axes:
        note = (
            "`forecast` cannot share weights between lists of `inputs`, so each trial keeps the "
            "list that its weights began with. The other settings of the variants still mutate."
        )
        planning.warn([(("windows",), note)])
