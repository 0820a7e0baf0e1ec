"""Why two keys of one name differ."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from firnline.core.config.variables import without_secrets
from firnline.core.records.models import Edge, Plan
from firnline.core.records.sources import SourceFile
from firnline.planning.stages.registry import stage_of
from firnline.planning.stages.variants import ADAPTED

_SHOWN = 3


def differences(
    old: Plan, new: Plan, old_sources: list[SourceFile], new_sources: list[SourceFile]
) -> list[str]:
    """Each cause in a few words: the setting, the code file, the source file or the input."""
    stage = stage_of(new)
    was, now = stage.settings_to_compare(old, new)
    if stage is stage_of(old):  # A release that lacked a setting ran with its default.
        defaults = stage.model.model_construct().model_dump(mode="json", exclude_none=True)
        was = {name: defaults[name] for name in now.keys() & defaults} | was
    found = list(_settings(was | {ADAPTED: None}, now | {ADAPTED: None}, ""))
    found += _files(old.code.fingerprints, new.code.fingerprints)
    found += _files({s.name: s for s in old_sources}, {s.name: s for s in new_sources})
    found += _inputs(old, new)
    if old.version < new.version and stage is stage_of(old):
        since = stage.changes_since(old.version, stage.settings_of(old), new.code)
        found += [f"Firnline has changed: {c.what}" for c in since if c.version <= new.version]
    if now.get(ADAPTED) and not was.get(ADAPTED):
        found.append("the model now brings its own statistics, climatology and order of channels")
    if not found and old.version != new.version:
        found.append(f"Firnline's version of this stage: {old.version} -> {new.version}")
    if not found and old.code.roots != new.code.roots:
        found.append(f"import path: {old.code.roots} -> {new.code.roots}")
    return found


def changes_since(plan: Plan) -> list[str]:
    """What today's Firnline would do differently from the release that began this key."""
    stage = stage_of(plan)
    if all(change.version <= plan.version for change in stage.changes):
        return []
    return [c.what for c in stage.changes_since(plan.version, stage.settings_of(plan), plan.code)]


def edge_text(edge: Edge | None) -> str:
    if edge is None:
        return "nothing"
    return edge.folder + (f" after {edge.generations} generation(s)" if edge.generations else "")


def _inputs(old: Plan, new: Plan) -> Iterator[str]:
    names = {re.sub(r"\.\d+\.\d+$", "", name) for name in (*old.inputs, *new.inputs)}
    for name in sorted(names):
        before, after = ({edge_text(e) for e in plan.gathered(name)} for plan in (old, new))
        if after and after < before:
            yield f"no longer made from {_some(before - after)}"
        elif before and before < after:
            yield f"also made from {_some(after - before)}"
        elif before != after:
            yield f"made from {_some(after - before)}, not {_some(before - after)}"
        elif old.pools(name) != new.pools(name):
            yield f"the runs of `{name}` are pooled in another way, which may change the best"


def _some(edges: set[str]) -> str:
    more = f" and {len(edges) - 1:,} more" if len(edges) > 1 else ""
    return min(edges, default=edge_text(None)) + more


def _settings(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key in sorted({*old, *new}):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from _settings(before, after, f"{prefix}{key}.")
        elif _text(before) != _text(after):
            was, now = (_text(without_secrets(prefix + key, each)) for each in (before, after))
            yield f"{prefix}{key}: {was} -> {now}"


def _text(value: Any) -> str:
    return "unset" if value is None else json.dumps(value, sort_keys=True, ensure_ascii=False)


def _files(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    changes = [
        f"{name} {'added' if name not in old else 'removed' if name not in new else 'changed'}"
        for name in sorted({*old, *new})
        if old.get(name) != new.get(name)
    ]
    more = len(changes) - _SHOWN
    return [*changes[:_SHOWN], f"{more:,} more files"] if more > 1 else changes
