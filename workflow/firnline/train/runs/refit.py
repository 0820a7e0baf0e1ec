"""At launch: what an entry with `params_from` takes over from that sweep.

Which of its settings is the best is not known yet. So the plan gets what they all share, and the
job adds the rest.

The entry's own params win. A mapping is merged key by key, unless the search chose it as a whole.
If the search's runs differ in a setting other than `seed`, the entry must set it. A refit trains
all its generations even if the search's winner came earlier.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from firnline.core.config.params import (
    decay_of,
    dotted,
    fixed_value,
    is_group,
    is_searched,
    with_values,
)
from firnline.core.config.resources import PerTrial, Resources
from firnline.core.errors import FirnlineError
from firnline.core.records.folds import FOLD
from firnline.core.records.layout import RUNS
from firnline.core.records.models import Plan
from firnline.planning.stages.stage import Ancestor, Heir, Link, Planning
from firnline.train.lineage.origin import PARAMS_FROM
from firnline.train.search.following import overlaid
from firnline.train.search.schedulers import Refit, scheduler_of
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import PROGRAMS, SweepConfig
from firnline.train.settings.variants import variant_axes

_ALWAYS = ("metric", "mode", "code", "inputs", "pythonpath", "environment", "evaluate", "reapply")
_WITH_PROGRAM = (
    "resume_args",
    "checkpoint",
    "steps_per_generation",
    "metrics_from",
    "setup",
    "rllib",
)
_SIZE = {"cpus", "gpus", "nodes", "jobs", "per_trial"}
"""The resources that must fit each other, so an entry inherits all of them or none."""


def heirs(own: SweepConfig, pools: list[list[Ancestor]]) -> list[Heir[SweepConfig]]:
    """One, unless the search has pooled over params that the entry does not set."""
    runs = [run for pool in pools for run in pool]
    searches = [RunSettings.of(run.plan) for run in runs]
    given = {name: getattr(own, name) for name in own.model_fields_set}
    taken = {
        name: _shared(name, [getattr(search, name) for search in searches])
        for name in _inherited_names(own, searches[0])
        if name not in given
    }
    if len({search.seed for search in searches}) == 1:
        taken["seed"] = searches[0].seed
    links = {}
    for name, section in (("windows", "windows"), ("init_from", RUNS)):
        if name not in given and (link := _link(name, section, [run.plan for run in runs])):
            links[name] = link
            taken[name] = f"{link.entry}/{link.key}" if section == RUNS and link.key else link.entry
    taken |= _scheduling(own, runs, searches)
    request = runs[0].request
    taken |= {"keep": request.keep, "local_copy": request.local_copy}
    taken |= {"task": request.rivalry.task, "average_over": request.rivalry.average_over}
    if own.env and taken.get("rllib"):
        taken["rllib"] = taken["rllib"].model_copy(update={"env": None})
    inherited = _resources(runs[0], searches[0], is_search=bool(own.scheduler))
    given["resources"] = _with_own_resources(inherited, own.resources)
    chosen = {axis.removeprefix("params.") for run in runs for axis in run.plan.label}
    shared = _common([_fixed_values(search.params) for search in searches], chosen)
    found = []
    for label in _repeats(own, pools[0]):
        params = own.params | {
            axis.removeprefix("params."): _as_param(value) for axis, value in label.items()
        }
        settings = taken | given | {"params": _with_own_params(shared, params, chosen)}
        found.append(Heir(SweepConfig().model_copy(update=settings), links, label))
    return found


def carrying_variants(heir: Heir[SweepConfig], pools: list[list[Ancestor]]) -> Heir[SweepConfig]:
    """By default it takes the variant that the search chose, and makes no run for each."""
    sweep = heir.settings
    if sweep.variant or scheduler_of(sweep).is_search or not sweep.windows:
        return heir
    if not _chosen_axes([[run.plan for run in pool] for pool in pools]):
        return heir
    return replace(heir, settings=sweep.model_copy(update={"variant": "inherit"}))


def searched_axes(planning: Planning) -> set[str]:
    """The settings of the windows among which the sweep that `params_from` names chooses."""
    plans = {plan.key: plan for plan in planning.input_plans(PARAMS_FROM)}
    pools = planning.input_pools(PARAMS_FROM)
    return _chosen_axes([[plans[Path(edge.folder).name] for edge in pool] for pool in pools])


def _chosen_axes(pools: list[list[Plan]]) -> set[str]:
    """Not those that were pooled, such as a fold. The best run's would be the easiest."""
    plans = [plan for pool in pools for plan in pool]
    axes = variant_axes([v for plan in plans for v in plan.settings.get("variants", [])])
    pooled = {axis for pool in pools for axis in variant_axes([plan.label for plan in pool])}
    return axes.keys() - pooled


def with_open_params(sweep: SweepConfig, planning: Planning) -> SweepConfig:
    """For the checks at launch: with all that its params may come to."""
    options: dict[str, list[Any]] = {}
    searches = {plan.key: plan for plan in planning.input_plans(PARAMS_FROM)}
    while searches:
        _, plan = searches.popitem()
        for name, param in plan.settings.get("params", {}).items():
            if param not in options.setdefault(name, []):
                options[name].append(param)
        for name in plan.inputs:
            if name.startswith(PARAMS_FROM) and (earlier := planning.input_plan(name, plan)):
                searches[earlier.key] = earlier
    params = {name: _any_of(each) for name, each in options.items()}
    for name, param in sweep.params.items():
        if name in params and isinstance(value := fixed_value(param), dict):
            params |= dotted({name: value})  # The search's other values in that mapping stay.
        else:
            params[name] = param
    return sweep.model_copy(update={"params": params})


def _any_of(options: list[Any]) -> Any:
    if len(options) == 1:
        return options[0]
    if any(map(_varies, options)):
        return {"choice": options}
    return {"choice": [fixed_value(each) for each in options]}


def _inherited_names(own: SweepConfig, search: SweepConfig) -> tuple[str, ...]:
    own_kinds = [kind for kind in PROGRAMS if getattr(own, kind)]
    if not own_kinds:
        return (*_ALWAYS, *_WITH_PROGRAM, *PROGRAMS)
    return (*_ALWAYS, *_WITH_PROGRAM) if getattr(search, own_kinds[0]) else _ALWAYS


def _shared(name: str, values: list[Any]) -> Any:
    if any(value != values[0] for value in values):
        raise FirnlineError(
            f"that sweep's runs differ in `{name}`, and only params and window variants are taken "
            f"from the best. Set `{name}` here, or name one run as NAME/KEY."
        )
    return values[0]


def _link(name: str, section: str, plans: list[Plan]) -> Link | None:
    """To the very result that the search had, even if the config has moved past it."""
    written = _shared(name, [plan.settings.get(name) for plan in plans])
    if not written:
        return None
    folders = {plan.inputs[name].folder for plan in plans}
    if len(folders) > 1:  # Each fold has started from its own.
        return replace(Link.of(name, section, written), paired_by=FOLD)
    return Link.of(name, section, folders.pop().partition("/")[2])


def _scheduling(
    own: SweepConfig, runs: list[Ancestor], searches: list[RunSettings]
) -> dict[str, Any]:
    if own.scheduler:
        return {"population": searches[0].population, "generations": runs[0].request.generations}
    lengths = [
        run.request.generations if search.resumes else None
        for run, search in zip(runs, searches, strict=True)
    ]
    generations = own.generations or _shared("generations", lengths)
    if any(lengths) or (generations or 1) > 1:
        return {"scheduler": Refit.name, "generations": generations}
    return {}


def _resources(run: Ancestor, search: SweepConfig, is_search: bool) -> Resources:
    """Of a population's resources, a single trial needs only its share."""
    request = run.request
    bundle = request.bundles[0]
    trial = PerTrial(
        cpus=int(bundle.get("CPU", 1)), gpus=bundle.get("GPU", 0), workers=request.workers or None
    )
    resources = run.resources or Resources().model_copy(
        update={"mem": request.mem_mb, "walltime": request.minutes, "per_trial": trial}
    )
    if is_search or not search.scheduler:
        return resources
    if len(request.bundles) > 1:  # The trial has workers, which may need all the nodes.
        return resources.model_copy(update={"jobs": 1})
    one_trial = {"cpus": None, "gpus": None, "nodes": 1, "jobs": 1, "per_trial": trial}
    return resources.model_copy(update=one_trial)


def _with_own_resources(inherited: Resources, own: Resources) -> Resources:
    names = own.model_fields_set
    if names & _SIZE:
        names = names | _SIZE
    return inherited.model_copy(update={name: getattr(own, name) for name in names})


def _repeats(own: SweepConfig, pool: list[Ancestor]) -> list[dict[str, Any]]:
    """The labels of the params that were pooled. Taking the best one's would take the easiest."""
    labels = [run.plan.label for run in pool]
    own_names = dotted(with_values(own.params, lambda _, param: fixed_value(param)))
    axes = [
        axis
        for axis, value in labels[0].items()
        if axis.startswith("params.")
        and any(label.get(axis) != value for label in labels)
        and not any(f"params.{name}.".startswith(f"{axis}.") for name in own_names)
    ]
    repeats = [{axis: label[axis] for axis in axes} for label in labels]
    return list({repr(each): each for each in repeats}.values())


def _common(mappings: list[dict[str, Any]], chosen: set[str], prefix: str = "") -> dict[str, Any]:
    """The values that all have. They go in the refit's plan, where tables look for its task."""
    common = {}
    for name, first in mappings[0].items():
        values = [mapping[name] for mapping in mappings if name in mapping]
        if len(values) < len(mappings):
            continue
        # The options of a grid's axis do not mix, even where they agree.
        may_mix = prefix + name not in chosen and all(isinstance(value, dict) for value in values)
        if all(value == first for value in values):
            common[name] = first
        elif may_mix and (inner := _common(values, chosen, f"{prefix}{name}.")):
            common[name] = inner
    return common


def _with_own_params(
    shared: dict[str, Any], own: dict[str, Any], chosen: set[str]
) -> dict[str, Any]:
    varying = {name: param for name, param in own.items() if _varies(param)}
    fixed = {name: fixed_value(param) for name, param in own.items() if name not in varying}
    # The job still gives the call what is left out here.
    groups = {name.partition(".")[0] for name in varying}
    shared = {name: v for name, v in shared.items() if name.partition(".")[0] not in groups}
    values = overlaid(shared, fixed, chosen)
    return {name: _as_param(value) for name, value in values.items()} | varying


def _varies(param: Any) -> bool:
    """Whether it is, or holds, a search space or a decay."""
    return is_group(param) or is_searched(param) or bool(decay_of(param))


def _fixed_values(params: dict[str, Any]) -> dict[str, Any]:
    values = {}
    for name, param in params.items():
        if is_group(param):
            if inner := _fixed_values(param):
                values[name] = inner
        elif not _varies(param):
            values[name] = fixed_value(param)
    return values


def _as_param(value: Any) -> Any:
    return {"fixed": value} if isinstance(value, dict) else value
