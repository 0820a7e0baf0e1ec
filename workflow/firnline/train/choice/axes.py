"""`task:` and `average_over:`, with their defaults."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

from firnline.core.config.params import dotted, fixed_value, with_values
from firnline.core.records.models import Plan, Rivalry

SEEDS = re.compile(
    r"(.+\.)?(seed|random_seed|random_state|rng_seed|manual_seed|seed_everything)",
)
# Not `n_folds`, `val_split` or `min_samples_split`, which are settings like any other.
FOLDS = re.compile(
    r"(.+\.)?(((cv|data|val|test|outer|inner)_?)?fold|((cv|data)_?)?split)"
    r"(_?(id|idx|index|no|nr|num|number|seed))?"
)
"""With `SEEDS`, the params that `average_over:` names by default."""

# Outside a group about the data, `target` is often a class, and `horizon` that of an agent.
_GROUP = r"((data|dataset|datamodule|task)\.(.+\.)?)?"
LEADS = re.compile(r"(.+\.)?(lead|lead_?time|forecast_horizon|pred_len)")
TASKS = {
    "targets": re.compile(rf"{_GROUP}(targets?|target_var|(target_)?variable)"),
    "terms": re.compile(rf"{_GROUP}horizon|{LEADS.pattern}"),
    "data": re.compile(r"(data|dataset)([._](name|path|dir|file|root|dataset))?|env(_id|_name)?"),
}
"""The params and options that `task:` names by default, by what they say of the task."""

SEED, FOLD, CASE = "seed", "variant.fold", "case"


@dataclass(frozen=True)
class Axes:
    """How a sweep's runs are compared. An axis is a setting, `params.NAME` or `variant.NAME`."""

    task: tuple[str, ...] | None = None
    average_over: tuple[str, ...] | None = None
    """None stands for the defaults, as it does for `task`."""
    first_case: str | None = None

    @classmethod
    def of(cls, given: Rivalry) -> Self:
        return cls(
            None if given.task is None else tuple(given.task),
            None if given.average_over is None else tuple(given.average_over),
            given.first_case,
        )

    def is_task(self, axis: str) -> bool:
        """Whether `task:` names it."""
        return is_among(axis, self.task or ())

    def is_pooled(self, axis: str) -> bool:
        """The sweep's seed and the windows' folds always are, unless `task:` names them."""
        if self.is_task(axis):
            return False
        if axis in (SEED, FOLD):
            return True
        if self.average_over is not None:
            return is_among(axis, self.average_over)
        group, _, name = axis.lower().partition(".")
        if group == "variant":  # Of `prepare:`, whose settings are the user's own.
            return is_named_fold(name)
        return group == "params" and bool(SEEDS.fullmatch(name) or FOLDS.fullmatch(name))

    def repeat(self, plan: Plan) -> dict[str, Any]:
        """Which of its setting's runs this is: its value on each pooled axis."""
        # A grid may give a fold as a mapping, such as {train: ..., val: ...}.
        in_grid = [name for name in plan.label if self.is_pooled(name)]
        return {
            axis: value
            for axis, value in axis_values(plan).items()
            if self.is_pooled(axis) or (is_among(axis, in_grid) and not self.is_task(axis))
        }


def rivalry_of(settings: Mapping[str, Any]) -> Rivalry:
    return Rivalry(
        task=settings.get("task"),
        average_over=settings.get("average_over"),
        first_case=next(iter(settings.get("cases") or ()), None),
        drop_samples=sorted(set(settings.get("drop_samples") or ())) or None,
    )


def is_among(axis: str, names: Iterable[str]) -> bool:
    """A name stands for all that is nested in it. A variant's axis needs no `variant.`."""
    return any(
        f"{spelling}.".startswith(f"{name}.")
        for name in names
        for spelling in (axis, axis.removeprefix("variant."))
    )


def is_named_fold(name: str) -> bool:
    """Stricter than `FOLDS`, since a `split` may well be a setting to choose."""
    return "fold" in name.lower() and bool(FOLDS.fullmatch(name.lower()))


def is_seed(axis: str) -> bool:
    """The sweep's own seed, or a param that is named like one."""
    return axis == SEED or (axis.startswith("params.") and bool(SEEDS.fullmatch(axis.lower())))


def fixed_params(plan: Plan) -> dict[str, Any]:
    """Nested ones are named as in `optimizer.beta`. A search space is left out."""
    values = with_values(plan.settings.get("params", {}), lambda _, param: fixed_value(param))
    return {name: value for name, value in dotted(values).items() if value is not None}


def axis_values(plan: Plan) -> dict[str, Any]:
    """Not by its label: a run that was launched alone, and joined a grid later, stores none."""
    settings = {k: v for k, v in plan.settings.items() if k not in ("params", "variants")}
    first, *others = plan.settings.get("variants") or [{}]
    return (
        dotted(settings)
        | {name: plan.label[name] for name in (CASE, "sample") if name in plan.label}
        | {f"params.{name}": value for name, value in fixed_params(plan).items()}
        | {f"variant.{n}": v for n, v in first.items() if all(o.get(n) == v for o in others)}
    )
