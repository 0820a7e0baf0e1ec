"""All that one run was made from and what it scored, as flat names with their values."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from firnline.code.dependencies.record import Dependencies
from firnline.code.freezing.frozen import USER_FOLDER, FrozenCode
from firnline.core.checksums import digest
from firnline.core.config.params import dotted, fixed_value, is_searched, with_values
from firnline.core.files import read_json
from firnline.core.records import sources
from firnline.core.records.layout import KeyFolder
from firnline.core.records.models import Edge, Plan
from firnline.planning.changes import changes_since
from firnline.planning.stages.registry import stage_of
from firnline.planning.stages.variants import ADAPTED
from firnline.train.choice.best import choose
from firnline.train.lineage.defaults import default_params
from firnline.train.lineage.run import Run, finished_lineages, load_run

_CHECKSUM_DIGITS = 12
_INTERNAL = ("variants", "carried", ADAPTED)
"""What a plan stores beside the config's settings."""


@dataclass(frozen=True)
class Facts:
    """A name that starts with an input's, such as `windows.dataset.region`, is about that input."""

    settings: dict[str, Any] = field(default_factory=dict)
    data: dict[str, Any] = field(default_factory=dict)
    """The settings and source files of all that lies upstream, and its own `inputs:`."""
    packages: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    code: dict[str, Path] = field(default_factory=dict)
    """The user's frozen files."""
    inputs: dict[str, str] = field(default_factory=dict)
    """The folder of each result upstream."""
    unhashed: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The size and time of each source file in `data` that no job has read yet."""
    stamps: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Those of every source file."""
    observed: dict[str, Any] = field(default_factory=dict)
    """Files and variables that it was seen to read. Not every release recorded them."""


def facts_of(folder: KeyFolder, run: Run | None = None) -> Facts:
    """`run` picks one of its lineages. A run that has not finished has no scores."""
    if run is None and finished_lineages(folder.path):
        run = load_run(folder.path)
    facts, plan, request = Facts(), folder.plan(), folder.request()
    facts.settings.update(_settings(folder, plan))
    facts.settings["generations"] = run.lineage.generations if run else request.generations
    resources = {name: getattr(request, name) for name in ("cpus", "gpus", "nodes", "jobs")}
    resources["mem"] = request.mem_mb and f"{request.mem_mb}MB"
    resources["walltime"] = request.minutes and f"{request.minutes}m"
    facts.settings.update(_flat({"resources": resources}))
    facts.packages.update(_packages(folder, plan, run))
    _add_files(facts, folder, plan, "")
    _add_inputs(facts, folder, plan, "")
    if run:
        _add_winner(facts, run)
    return facts


def _flat(settings: Mapping[str, Any]) -> dict[str, Any]:
    """What is empty is the same as what is not set."""
    return {name: value for name, value in dotted(settings).items() if value not in (None, [], {})}


def _settings(folder: KeyFolder, plan: Plan) -> dict[str, Any]:
    # A release that lacked a setting ran with its default.
    settings = stage_of(plan).model.model_construct().model_dump(mode="json", exclude_none=True)
    left_out = {*stage_of(plan).not_in_key, *_INTERNAL, "stage", "params"}
    found = _flat({n: v for n, v in (settings | plan.settings).items() if n not in left_out})
    if changes := changes_since(plan):
        found["made before these changes to Firnline"] = changes
    given = with_values(plan.settings.get("params", {}), _param)
    params = default_params(folder.results, plan) | given
    return found | {f"params.{name}": value for name, value in dotted(params).items()}


def _param(name: str, param: Any) -> Any:
    """A space becomes text, so that it is not taken for nested params."""
    if not is_searched(param):
        return fixed_value(param)
    return "{" + ", ".join(f"{kind}: {value}" for kind, value in sorted(param.items())) + "}"


def _add_inputs(facts: Facts, folder: KeyFolder, plan: Plan, prefix: str) -> None:
    for name in dict.fromkeys(re.sub(r"\.\d+\.\d+$", "", own) for own in plan.inputs):
        if not (edge := _chosen(folder, plan, name)):
            continue
        place, above = prefix + name, folder.input(edge)
        facts.inputs[place] = edge.folder
        if not above.plan_file.exists():
            continue
        its_plan = above.plan()
        settings = _settings(above, its_plan) | _flat({"generations": edge.generations})
        if name == "windows":
            settings |= _variants_used(plan)
        facts.data.update({f"{place}.{own}": value for own, value in settings.items()})
        _add_files(facts, above, its_plan, place)
        _add_inputs(facts, above, its_plan, f"{place}.")


def _chosen(folder: KeyFolder, plan: Plan, name: str) -> Edge | None:
    """Of several runs the best, which is not known until all have finished."""
    if edge := plan.inputs.get(name):
        return edge
    with suppress(FileNotFoundError):
        return choose(plan.pools(name), folder.results)[0]
    return None


def _variants_used(plan: Plan) -> dict[str, Any]:
    """The windows' entry may list more values than this run could train on."""
    values: dict[str, list[Any]] = {}
    for variant in plan.settings.get("variants", []):
        for name, value in variant.items():
            if value not in values.setdefault(name, []):
                values[name].append(value)
    return _flat({name: own[0] if len(own) == 1 else own for name, own in values.items()})


def _add_files(facts: Facts, folder: KeyFolder, plan: Plan, place: str) -> None:
    """Its code, its source files, and what else it read."""
    code, about = FrozenCode.of(folder.results, plan), f"{place}: " if place else ""
    for name in _user_files(code.path):
        facts.code[about + name] = code.user_folder / name
    checksums = sources.read_checksums(folder)
    for source in sources.read_listing(folder):
        name = f"{about}file {source.name}"
        facts.stamps[name] = source.size, source.stamp
        if checksum := checksums.get(source.name):
            facts.data[name] = f"{source.size:,} bytes, SHA-256 {checksum[:_CHECKSUM_DIGITS]}"
        else:
            facts.data[name] = f"{source.size:,} bytes, not read yet"
            facts.unhashed[name] = facts.stamps[name]
    seen = Dependencies.of(folder)
    for read in seen.files:
        content = (read.content or digest([read.shape, read.stamp]))[:_CHECKSUM_DIGITS]
        facts.observed[f"{about}file {read.path}"] = f"hash {content}" if read.count else "missing"
    for name, hashed in seen.variables.items():
        value = f"hash {hashed[:_CHECKSUM_DIGITS]}" if hashed else "not set"
        facts.observed[f"{about}variable {name}"] = value


def _user_files(code: Path) -> list[str]:
    start = f"{USER_FOLDER}/"
    return [name.removeprefix(start) for name in _frozen_checksums(code) if name.startswith(start)]


@lru_cache(maxsize=100)
def _frozen_checksums(code: Path) -> dict[str, str]:
    """The folder is named after its content, so this never changes."""
    return FrozenCode(code).checksums()


@lru_cache(maxsize=100)
def _library(code: Path) -> str:
    own = {n: sha256 for n, sha256 in _frozen_checksums(code).items() if n.startswith("firnline/")}
    return f"library {digest(own)[:_CHECKSUM_DIGITS]}"


def _packages(folder: KeyFolder, plan: Plan, run: Run | None) -> dict[str, Any]:
    """Those installed, and in their place what a program imported from another environment."""
    at_launch = folder.results / "frozen" / folder.request().environment
    environment = run.lineage.environment if run else {}
    if not run and at_launch.is_file():
        environment = read_json(at_launch)
    imported = run.lineage.imported if run else {}
    return (
        _flat({"python": environment.get("python")})
        | dict(environment.get("packages", {}))
        | {name: " and ".join(versions) for name, versions in imported.items()}
        # Its version number does not tell two checkouts apart.
        | {"firnline": _library(FrozenCode.of(folder.results, plan).path)}
    )


def _add_winner(facts: Facts, run: Run) -> None:
    winner = run.best
    for name, value in dotted(winner.params).items():
        if facts.settings.get(f"params.{name}") != value:  # It was searched for, or inherited.
            facts.settings[f"winner's params.{name}"] = value
    for name, value in winner.variant.items():
        if facts.data.get(f"windows.{name}", value) != value:
            facts.settings[f"winner's variant.{name}"] = value
    facts.scores.update(winner.metrics)
    facts.scores.update({f"test.{n}": value for n, value in (run.lineage.best.test or {}).items()})
