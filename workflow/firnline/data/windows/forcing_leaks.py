"""Whether a forcing gives away the targets, which it may, since a model sees it for their steps.

For a derived forcing that is tried out: the targets are changed at one step, and the user's
function is called again. An index of earlier steps, or of another variable, then stays as it was.
A forcing from a file can only be compared with the targets' values.
"""

import tempfile
from collections.abc import Callable
from contextlib import ExitStack, chdir
from pathlib import Path

import numpy as np
import xarray

from firnline.code.freezing.frozen import FrozenCode
from firnline.code.freezing.workspace import furnish, live_links, working_folder
from firnline.core.records.layout import KeyFolder
from firnline.core.records.sources import read_listing
from firnline.data.store.dataset import open_dataset, with_common_areas
from firnline.data.store.layout import STORE
from firnline.data.store.reader import Store
from firnline.data.windows.copies import Part, Sample, some_of
from firnline.data.windows.dates import holding_steps, times_up_to
from firnline.data.windows.entry import OpenEntry
from firnline.data.windows.leaks import ancestry, dataset_folder
from firnline.data.windows.weights import area_weights

_MEND = "so scores would flatter. Use an index of earlier steps, or of another variable."
_FOLLOWING_STEPS = 400
_MOST_CELLS = 1024
_SAME_SERIES = 0.99


def forcing_leak(entry: OpenEntry, name: str, forcing: KeyFolder, campaign: Path) -> str | None:
    """A finding if the forcing of this name is made from the targets."""
    targets = Part.of(entry, entry.targets, "train")
    sources = _sources_of(targets, dataset_folder(entry, entry.targets))
    if not ancestry(forcing) & sources:
        target = _same_series(entry, targets, name)
        return target and (
            f"The forcing {name} has the values of the target {target}, at one place or as a "
            f"mean. A model sees it for the steps that it is to forecast, {_MEND}"
        )
    try:
        if not _reacts(entry, targets, forcing, sources, campaign):
            return None
    except Exception as error:  # The user's function may raise anything.
        return (
            f"The forcing {name} comes from the same data as the targets, and calling its function "
            f"again failed ({error}). If it is made of a target, a model sees that for the steps "
            f"that it is to forecast, {_MEND}"
        )
    return (
        f"The forcing {name} is made from the targets: it changes with them, at steps that a model "
        f"sees while it is to forecast them, {_MEND}"
    )


def _sources_of(targets: Part, dataset: KeyFolder) -> set[KeyFolder]:
    """The datasets that hold the targets' values. An index that was merged in is none of them."""
    every = ancestry(dataset)
    named = {f for f in every if {*Store(f.path / STORE).header.channels} & {*targets.channels}}
    is_ingested = any(not folder.plan().inputs for folder in named)
    return named if is_ingested else every


def _reacts(
    entry: OpenEntry, targets: Part, forcing: KeyFolder, sources: set[KeyFolder], campaign: Path
) -> bool:
    ours, theirs = targets.header, Store(forcing.path / STORE).header
    trained = np.flatnonzero(targets.steps.any(axis=0))
    step = int(trained[len(trained) // 2])
    # The last window that has not had this step as an input sees forcings up to its last target.
    ahead = max(*entry.config.lead, 1) + max(entry.config.horizon or [1]) - 2
    seen = times_up_to(ours, step + ahead + 1)[step : step + ahead + 1]
    visible = holding_steps(seen, ours, theirs)
    first, last = open_dataset(forcing.path).indexes["time"][[visible[0], visible.max()]]

    def changed(sign: int) -> Callable[[KeyFolder], xarray.Dataset]:
        return lambda source: _with_changed_step(source, targets, step, sign)

    with ExitStack() as stack:
        # Up and down, since an index may count what lies above or below a limit.
        up, down = (_remade(forcing, sources, changed(sign), campaign, stack) for sign in (1, -1))
        up, down = up.sortby("time"), down.sortby("time")
        start, stop = up.indexes["time"].get_indexer([first, last], method="nearest")
        moved = abs(up.astype(float) - down.astype(float))
        moved = moved.isel(time=slice(start, stop + _FOLLOWING_STEPS)).fillna(0).compute()
    for values in moved.values():
        if "time" in values.dims:
            by_step = values.transpose("time", ...).values.reshape(values.sizes["time"], -1).max(1)
            # Taking a mean over all steps away moves every step a little.
            if by_step[: stop - start + 1].max() > 0.2 * by_step.max():
                return True
    return False


def _with_changed_step(source: KeyFolder, targets: Part, step: int, sign: int) -> xarray.Dataset:
    """A dataset that the targets are, or come from, with other values at that step of theirs."""
    dataset, store = open_dataset(source.path), Store(source.path / STORE)
    ours, theirs = targets.header, store.header
    if theirs.step_seconds < ours.step_seconds:
        is_step = holding_steps(theirs.times, theirs, ours) == step
    else:
        is_step = np.arange(store.n_times) == holding_steps(ours.times[[step]], ours, theirs)[0]
    sample = np.concatenate([store.read([p]) for p in some_of(np.flatnonzero(store.present), 8)])
    for name in [name for name in targets.channels if name in theirs.channels] or theirs.channels:
        size = np.nan_to_num(np.abs(sample[:, 0, theirs.channels.index(name)])).max() or 1
        # Cells change by unlike amounts, or a difference between two regions would not.
        shape = dataset[name].shape[2:]
        pattern = size * np.random.default_rng(0).uniform(0.5, 1, shape)
        change = xarray.Variable("time", sign * is_step).chunk()
        change = change * xarray.Variable(dataset[name].dims[2:], pattern)
        dataset[name] = (dataset[name] + change).assign_attrs(dataset[name].attrs)
    return dataset


def _remade(
    dataset: KeyFolder,
    sources: set[KeyFolder],
    changed: Callable[[KeyFolder], xarray.Dataset],
    campaign: Path,
    stack: ExitStack,
) -> xarray.Dataset:
    """As it would be if it were made from the `changed` sources. It stays lazy."""
    if dataset in sources:
        return changed(dataset)
    stored, plan = open_dataset(dataset.path), dataset.plan()
    if not ancestry(dataset) & sources:
        return stored
    parents = (dataset.input(plan.inputs[f"from.{n}"]) for n in range(len(plan.inputs)))
    arguments = [_remade(parent, sources, changed, campaign, stack) for parent in parents]
    code = FrozenCode.of(dataset.results, plan)
    links = live_links(plan.settings.get("inputs", []), read_listing(dataset), (), campaign)
    work = working_folder(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "work", links)
    furnish(work, code, links)
    stack.enter_context(chdir(work))
    made = code.load(plan.settings["derive"])(*with_common_areas(arguments))
    if isinstance(made, xarray.DataArray):
        made = made.to_dataset(name=next(iter(stored)))
    if "member" not in made.dims:
        made = made.drop_vars("member", errors="ignore").expand_dims(member=stored.member.values)
    return xarray.Dataset(made.data_vars, made.coords)


def _same_series(entry: OpenEntry, targets: Part, name: str) -> str | None:
    """The target whose area mean, or whose value in some cell, the forcing is."""
    assert entry.forcings is not None
    store, header, climatology = targets.side.dataset, targets.header, targets.side.climatology
    pointers = some_of(np.flatnonzero(targets.steps & (store.unbroken >= 3)), 64)
    members, times = np.divmod(pointers, store.n_times)
    steps = times[:, None] + np.arange(-2, 1)
    weights = area_weights(header.grid, header.lat, header.lon, header.area).ravel()
    cells = some_of(np.arange(weights.size), _MOST_CELLS)
    numbers = [header.channels.index(channel) for channel in targets.channels]

    def series(frames: np.ndarray) -> np.ndarray:
        """(3, target, series): the means with and without weights, and then some cells."""
        flat = frames[:, numbers].reshape(3, len(numbers), -1)
        both = np.stack([weights, np.ones_like(weights)], axis=1)
        means = np.nan_to_num(flat) @ both / np.maximum(np.isfinite(flat) @ both, 1e-30)
        return np.concatenate([means, flat[..., cells]], axis=-1)

    if not pointers.size:
        return None
    values = np.stack([series(store.read([pointer], 3)[0]) for pointer in pointers])
    usual = np.stack([series(climatology.means[climatology.rows(own)]) for own in steps])
    rows = climatology.rows(np.arange(store.n_times))
    for number, column in enumerate(entry.index.forcings or ()):
        if column != name and not column.startswith(f"{name}."):
            continue
        own = np.broadcast_to(entry.forcings[:, : store.n_times, number], targets.steps.shape)
        seasons = np.broadcast_to(rows, own.shape)[targets.steps]
        sums = np.bincount(seasons, own[targets.steps], rows.max() + 1)
        means = sums / np.maximum(np.bincount(seasons, minlength=len(sums)), 1)
        forcing = Sample.of(own[members[:, None], steps, None], means[rows[steps], None])
        for target, place in np.ndindex(values.shape[2:]):
            candidate = Sample.of(values[:, :, target, [place]], usual[:, :, target, [place]])
            if forcing.correlation(candidate) > _SAME_SERIES:
                return targets.channels[target]
    return None
