"""Why two keys of one name differ."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from firnline.records.models import Plan
from firnline.records.sources import SourceFile

_SHOWN = 3


def differences(
    old: Plan, new: Plan, old_sources: list[SourceFile], new_sources: list[SourceFile]
) -> list[str]:
    """Each cause in a few words: the setting, the code file, the source file or the upstream."""
    found = list(_settings(old.settings, new.settings, ""))
    found += _files(old.code.fingerprints, new.code.fingerprints)
    found += _files({s.name: s for s in old_sources}, {s.name: s for s in new_sources})
    if old.upstream != new.upstream:
        found.append(f"made from {new.upstream}, not {old.upstream}")
    if old.version != new.version:
        found.append(f"Firnline's stage version: {old.version} -> {new.version}")
    if not found and old.code.roots != new.code.roots:
        found.append(f"import path: {old.code.roots} -> {new.code.roots}")
    return found


def _settings(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str) -> Iterator[str]:
    for key in sorted({*old, *new}):
        before, after = old.get(key), new.get(key)
        if key == "variants" and not prefix:  # They follow from the upstream, unless run singly.
            if before and after and len(before) == len(after) == 1:
                yield from _settings(before[0], after[0], "variant.")
        elif isinstance(before, dict) and isinstance(after, dict):
            yield from _settings(before, after, f"{prefix}{key}.")
        elif _text(before) != _text(after):
            yield f"{prefix}{key}: {_text(before)} -> {_text(after)}"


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
