"""Windows as a model that was trained on other windows needs them.

A model carries its statistics, its climatology and its order of channels. The job that uses it
writes those into a folder that opens like a windows entry, and that reads the same examples.
"""

import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from firnline.core.checksums import digest
from firnline.core.files import replace_file
from firnline.data.store.units import canonical
from firnline.data.windows.cells import matching_cells
from firnline.data.windows.dates import seasons_like, times_up_to
from firnline.data.windows.entry import OpenEntry, in_order_of, open_if_stored
from firnline.data.windows.fields import Side
from firnline.data.windows.index import (
    CLIMATOLOGY,
    FORCINGS,
    INDEX,
    SEASONS,
    TARGET_CLIMATOLOGY,
    Index,
    Statistics,
    new_array,
    save_array,
)

_FINEST_LAST = ("none", "time of day", "month", "day of year")


def adapt(windows: Path, trained_on: Path, variant: dict[str, Any], folder: Path) -> None:
    """Write `windows` to `folder`, for a model that learnt that variant of `trained_on`."""
    if (folder / INDEX).exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    new, old, learnt = (
        OpenEntry(windows),
        open_if_stored(trained_on),
        Index.read(trained_on / INDEX),
    )
    update: dict[str, Any] = {
        "identity": digest([new.index.identity, learnt.identity])[:12],
        "dataset": os.path.relpath(windows / new.index.dataset, folder),
        "entry": os.path.relpath(new.folder.path, folder),
        "order": _order(learnt, variant),
        "cycle": _write_climatologies(folder, new, None if new.config.own_statistics else old),
    }
    borrows = not new.config.own_statistics
    lent = (learnt.statistics, learnt.target_statistics or learnt.statistics)
    for number, side in enumerate(new.sides):
        unlike = _in_other_units(side, (old.inputs, old.targets)[number]) if old else set()
        name = ("statistics", "target_statistics")[number]
        update[name] = _statistics(side.statistics, lent[number], unlike, borrows)
    if own := new.index.forcings:
        assert new.forcings is not None
        theirs = learnt.forcings or {}
        names, moments = in_order_of(list(theirs), list(own)), own | theirs if borrows else own
        save_array(folder / FORCINGS, new.forcings[..., [list(own).index(name) for name in names]])
        update["forcings"] = {name: moments[name] for name in names}
    replace_file(folder / INDEX, new.index.model_copy(update=update).to_bytes())


def _order(learnt: Index, variant: dict[str, Any]) -> dict[str, list[str]]:
    """The statistics list the channels in order, so this needs none of the model's data."""
    targets = list((learnt.target_statistics or learnt.statistics)["anomaly"])
    listed = {
        "inputs": variant.get("inputs") or list(learnt.statistics["none"]),
        "targets": variant.get("targets") or targets,
        "channels": list(learnt.statistics["anomaly"]),
        "target_channels": targets,
    }
    earlier = learnt.order or {}
    return {role: in_order_of(earlier.get(role, []), names) for role, names in listed.items()}


def _in_other_units(ours: Side, theirs: Side) -> set[str]:
    own, other = ours.store.header.units, theirs.store.header.units
    return {name for name in own.keys() & other if canonical(own[name]) != canonical(other[name])}


def _statistics(own: Statistics, lent: Statistics, unlike: set[str], borrows: bool) -> Statistics:
    """What the model has no statistics of keeps its own."""
    found = {}
    for first, moments in own.items():
        theirs = lent.get(first, {})
        found[first] = {
            name: theirs[name] if borrows and name in theirs.keys() - unlike else moments[name]
            for name in in_order_of(list(theirs), list(moments))
        }
    return found


def _write_climatologies(folder: Path, new: OpenEntry, old: OpenEntry | None) -> str:
    """The model's where it knows the cell and channel, and else their own. Returns the cycle."""
    header, files = new.header, (CLIMATOLOGY, TARGET_CLIMATOLOGY)[: len(new.sides)]
    if not old or old.header.step_seconds != header.step_seconds:
        for file in (*files, SEASONS):
            os.link(new.path / file, folder / file)
        return new.cycle
    # The last forecasts lie past the end of the data, in seasons that only the model may know.
    times = times_up_to(header, len(header.times) + new.config.steps_ahead)
    own_rows = new.seasons_at(np.arange(len(times)))
    lent_rows = seasons_like(old.cycle, old.header, old.seasons, times, header.calendar)
    pairs, seasons = np.unique(np.stack([own_rows, lent_rows], 1), axis=0, return_inverse=True)
    sides = list(zip(files, new.sides, (old.inputs, old.targets), strict=False))
    if all(_has_same_layout(ours, theirs) for _, ours, theirs in sides):
        for file, _, theirs in sides:  # A climatology can be as large as a year of the data.
            os.link(old.path / (CLIMATOLOGY if theirs is old.inputs else file), folder / file)
        save_array(folder / SEASONS, lent_rows)
        return old.cycle
    for file, ours, theirs in sides:
        _blend(folder / file, ours, theirs, pairs)
    save_array(folder / SEASONS, seasons.ravel().astype(np.int32))
    return max(new.cycle, old.cycle, key=lambda c: _FINEST_LAST.index(c.partition(" and ")[0]))


def _has_same_layout(ours: Side, theirs: Side) -> bool:
    a, b = ours.dataset.header, theirs.dataset.header
    if (a.channels, a.lat.shape) != (b.channels, b.lat.shape) or _in_other_units(ours, theirs):
        return False
    return np.array_equal(matching_cells(a, b), np.arange(a.lat.size))


def _blend(file: Path, ours: Side, theirs: Side, pairs: np.ndarray) -> None:
    """Each row is made of a pair of rows: one of our climatology, and one of theirs."""
    header, other = ours.dataset.header, theirs.dataset.header
    cells = matching_cells(header, other)
    shared = set(header.channels) & set(other.channels) - _in_other_units(ours, theirs)
    means = new_array(file, (len(pairs), *header.shape[2:]))
    for row, (own, lent) in zip(means, pairs, strict=True):
        row[:] = ours.climatology.means[own]
        for name in shared:
            known = theirs.climatology.means[lent, other.channels.index(name)].ravel()
            np.copyto(row[header.channels.index(name)].ravel(), known[cells], where=cells >= 0)
    means.flush()
