"""A run among its rivals: what it shares with the other runs of its setting."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

from firnline.core.checksums import digest
from firnline.core.records.models import Edge, Plan
from firnline.planning.changes import edge_text
from firnline.train.choice.axes import CASE, FOLD, Axes
from firnline.train.choice.terms import Terms, terms_of
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import NOT_IN_KEY, PROGRAMS


@dataclass(frozen=True)
class Entrant:
    plan: Plan
    axes: Axes
    pooled_files: frozenset[str] = frozenset()
    """The texts that its sweep's pooled params take. A grid of `files` adds them to `inputs:`."""

    @cached_property
    def repeat(self) -> dict[str, Any]:
        return self.axes.repeat(self.plan)

    @property
    def case(self) -> str | None:
        return self.plan.label.get(CASE)

    @cached_property
    def shared(self) -> Plan:
        """Its plan without the pooled axes, and without the files and code that they bring."""
        plan, pooled = self.plan, self.repeat
        settings = _without(plan.settings, pooled)
        if variants := settings.get("variants"):
            settings["variants"] = [_without(each, pooled, "variant.") for each in variants]
        if files := settings.get("inputs"):
            settings["inputs"] = [file for file in files if file not in self.pooled_files]
        inputs = {n: e for n, e in plan.inputs.items() if n.partition(".")[0] not in pooled}
        if FOLD in pooled and "init_from" in inputs:  # Each fold starts from that sweep's own.
            inputs["init_from"] = Edge(folder=inputs["init_from"].folder.rpartition("/")[0])
        code = plan.code
        if any(name in pooled for name in PROGRAMS):
            code = code.model_copy(update={"fingerprints": {}})
        label = {name: value for name, value in plan.label.items() if not self.pools(name)}
        update = {"settings": settings, "inputs": inputs, "code": code, "label": label}
        return plan.model_copy(update=update)

    @property
    def data_of_grid(self) -> list[Any]:
        """The windows and files that its point of the grid brings, whatever its case is."""
        label, files = self.shared.label, self.shared.settings.get("inputs") or []
        own = [value for name, value in label.items() if name != CASE and value in files]
        is_variant = "inputs" in (self.plan.settings.get("variants") or [{}])[0]  # So channels.
        return [label.get("windows"), None if is_variant else label.get("inputs"), own]

    def pools(self, name: str) -> bool:
        """Of a name in its label, or a column."""
        is_own = name in self.repeat or f"variant.{name}" in self.repeat
        return is_own or self.axes.is_pooled(name)

    @cached_property
    def terms(self) -> Terms:
        return terms_of(self.shared, self.axes)

    @cached_property
    def unseeded(self) -> dict[str, Any]:
        """Its settings, without the pooled ones."""
        settings = self.shared.settings
        others = {name: value for name, value in settings.items() if name not in ("seed", "params")}
        return _completed(json.dumps(others)) | {"params": settings.get("params", {})}

    @property
    def made_from(self) -> list[Any]:
        """Its code and its inputs."""
        edges = {name: edge_text(edge) for name, edge in self.shared.inputs.items()}
        return [self.shared.code.fingerprints, edges]

    @property
    def setting(self) -> str:
        """Equal for those runs of a sweep that differ on nothing but the pooled axes."""
        seed = self.shared.settings.get("seed")
        return digest([self.made_from, self.plan.version, self.unseeded, seed, self.case])


def entrants_of(runs: list[tuple[Plan, Axes]]) -> list[Entrant]:
    """For the runs of one sweep."""
    values = (v for p, axes in runs if p.settings.get("inputs") for v in axes.repeat(p).values())
    files = frozenset(value for value in values if isinstance(value, str))
    return [Entrant(plan, axes, files) for plan, axes in runs]


@lru_cache(maxsize=256)
def _completed(stored: str) -> dict[str, Any]:
    """An earlier release stored fewer settings, and those that it lacks are at their defaults."""
    settings = RunSettings.model_validate(json.loads(stored))
    return settings.model_dump(mode="json", exclude={"seed", *NOT_IN_KEY})


def _without(
    values: Mapping[str, Any], pooled: Mapping[str, Any], prefix: str = ""
) -> dict[str, Any]:
    kept = {}
    for name, value in values.items():
        if prefix + name in pooled:
            continue
        # `{fixed: {...}}` holds a mapping, and is no part of its values' names.
        inner = prefix if name == "fixed" else f"{prefix}{name}."
        kept[name] = _without(value, pooled, inner) if isinstance(value, dict) else value
    return kept
