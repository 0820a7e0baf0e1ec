"""Ways in which training may have seen the steps that are held out.

A step counts as seen if two datasets are one, or are derived from one, and share a date, a member
and a place. It also counts if one dataset is a near copy of the other, as one reanalysis is of
another. Shorter steps are averaged to the longer ones for that comparison.
"""

from itertools import product
from pathlib import Path

import numpy as np

from firnline.core.records.folds import fold_folder
from firnline.core.records.layout import KeyFolder
from firnline.data.store.calendars import date_text
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store
from firnline.data.windows.cells import is_placed
from firnline.data.windows.copies import Part, near_copy
from firnline.data.windows.dates import holding_steps
from firnline.data.windows.entry import OpenEntry
from firnline.data.windows.fields import Side


def ancestry(dataset: KeyFolder) -> set[KeyFolder]:
    """It, and all datasets that it is derived from."""
    parents = [dataset.input(edge) for edge in dataset.plan().inputs.values()]
    return {dataset}.union(*map(ancestry, parents))


def dataset_folder(entry: OpenEntry, side: Side) -> KeyFolder:
    name = "dataset" if side is entry.inputs else "target_dataset"
    return entry.folder.input(entry.folder.plan().inputs[name])


def statistics_lender(entry: OpenEntry) -> Path | None:
    """The windows on whose training steps its statistics were taken, if those are others."""
    windows = entry.folder
    while lender := windows.plan().inputs.get("statistics_from"):
        windows = windows.input(lender)
    return None if windows == entry.folder else fold_folder(windows.path, entry.fold)


def held_out_splits(entry: OpenEntry) -> tuple[str, ...]:
    """Those whose scores are reported as independent. A fold's validation split is one."""
    return ("test",) if entry.fold is None else ("test", "val")


def dependent_members(entry: OpenEntry) -> str | None:
    """A finding if a held-out member is a near copy of a training member."""
    trained = Part.of(entry, entry.targets, "train")
    for name in ("val", "test"):
        if copy := near_copy(Part.of(entry, entry.targets, name), trained):
            return (
                f"Member {copy.held_out} ({name}) is a near copy of member {copy.seen} (train): "
                f"on the same dates {copy.evidence}, as in a reanalysis or in scenarios with one "
                "history. A model can learn the dates by heart, so its scores would flatter. "
                "Split by time."
            )
    return None


def seen_steps(entry: OpenEntry, split: str, other: OpenEntry, its_split: str) -> str | None:
    """What a split of another entry holds of a split of this one, in words, if anything."""
    steps = "the test steps" if split == "test" else f"the held-out steps of fold {entry.fold}"
    for own_side, other_side in product(entry.sides, other.sides):
        held_out, seen = Part.of(entry, own_side, split), Part.of(other, other_side, its_split)
        own, theirs = dataset_folder(entry, own_side), dataset_folder(other, other_side)
        is_related = _have_one_origin(own, theirs, {*held_out.channels} & {*seen.channels})
        if is_related and (times := _shared_times(held_out, seen)).size:
            header = held_out.header
            first, last = (date_text(header.times[t], header.calendar) for t in times[[0, -1]])
            return f"{len(times):,} of {steps}, from {first} to {last}"
        if copy := near_copy(held_out, seen):
            return f"a near copy of {steps} (on the same dates {copy.evidence})"
    return None


def _have_one_origin(own: KeyFolder, theirs: KeyFolder, channels: set[str]) -> bool:
    """Whether the `channels` that both datasets have can only come from the same files.

    A climate model that was put on a reanalysis's grid is derived from that reanalysis too. Only
    its values can tell.
    """
    if not ancestry(own) & ancestry(theirs):
        return False
    for dataset, other in ((own, theirs), (theirs, own)) if channels else ():
        kept = {*Store(dataset.path / STORE).header.channels}
        for source in ancestry(dataset) - ancestry(other):
            if source.plan().inputs or not (source.path / STORE).is_dir():
                continue
            header = Store(source.path / STORE).header
            is_mask_or_index = len(header.times) == 1 or header.lat.size == 1
            is_renamed = not kept & {*header.channels}
            if not is_mask_or_index and (is_renamed or channels <= {*header.channels}):
                return False
    return True


def _shared_times(held_out: Part, seen: Part) -> np.ndarray:
    """Of two datasets with one origin: our times at which the same member and place were seen."""
    ours, theirs = held_out.header, seen.header
    # What has lost its positions, as an area mean has, may be made of any cell.
    can_tell = all(is_placed(h) for h in (ours, theirs)) or (ours.stations and theirs.stations)
    if (can_tell or ours.lat.size == theirs.lat.size) and not held_out.shared_cells(seen)[0].size:
        return np.empty(0, int)
    shared = np.zeros(len(ours.times), bool)
    is_coarser = ours.step_seconds > theirs.step_seconds
    finer, coarser = (theirs, ours) if is_coarser else (ours, theirs)
    holders = holding_steps(finer.times, finer, coarser)
    for name in set(ours.members) & set(theirs.members):
        own, other = (
            held_out.steps[ours.members.index(name)],
            seen.steps[theirs.members.index(name)],
        )
        if is_coarser:
            shared |= own & np.isin(np.arange(len(own)), holders[other])
        else:
            shared |= own & (holders >= 0) & other[holders]
    return np.flatnonzero(shared)
