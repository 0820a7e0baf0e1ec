"""The campaign around a folder, and the keys that a name meant before the config moved on."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder, key_folders
from firnline.planning.campaign import Campaign
from firnline.planning.entries import DEFAULT_CONFIG, EntryName
from firnline.planning.naming import Named, named
from firnline.planning.planned import PlannedResult
from firnline.planning.stored import stored_result


def campaign_around(folder: Path) -> Path | None:
    return next((f for f in (folder, *folder.parents) if (f / DEFAULT_CONFIG).is_file()), None)


def earlier_keys(
    word: str, found: Sequence[Named], is_wanted: Callable[[KeyFolder], bool]
) -> list[Named]:
    """The stored keys that `word` fits besides those that it was `found` to mean, oldest first."""
    results, own = found[0].folder.results, {each.folder for each in found}
    entries: dict[EntryName, list[PlannedResult]] = {}
    for place in dict.fromkeys((f.section, f.path.parent.name) for f in own):
        others = (folder for folder in key_folders(results, *place) if folder not in own)
        entries[place] = [stored_result(folder) for folder in others if is_wanted(folder)]
    if not any(entries.values()):
        return []
    try:  # As if the config asked for just these.
        fitting = named(
            word,
            lambda: Campaign(results.parent, results, entries=entries),
            [found[0].folder.section],
        )
    except FirnlineError:
        return []
    earlier = (replace(each, is_asked=False) for each in fitting if each.is_asked)
    return sorted(earlier, key=lambda each: each.plan.created)


def latest(oldest_first: Sequence[Named]) -> list[Named]:
    """One for each point of a grid."""
    points = (json.dumps([e.plan.name, e.plan.label], sort_keys=True) for e in oldest_first)
    return list(dict(zip(points, oldest_first, strict=True)).values())
