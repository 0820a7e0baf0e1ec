"""The statistics and climatology of an entry: measured on its training steps, or borrowed."""

from pathlib import Path

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.store.calendars import civil
from firnline.data.store.layout import Header
from firnline.data.store.reader import Store
from firnline.data.store.units import canonical
from firnline.data.windows.entry import OpenEntry, Series
from firnline.data.windows.fields import Side
from firnline.data.windows.index import Statistics, new_array
from firnline.data.windows.statistics import measure


def measured(
    file: Path,
    store: Store,
    train: np.ndarray,
    seasons: np.ndarray,
    logs: bool,
    cpus: int,
    stations: np.ndarray | None,
) -> Statistics:
    """Writes the climatology to `file`. `train` is a (member, time) mask."""
    means = new_array(file, (int(seasons.max()) + 1, *store.header.shape[2:]))
    means[:] = np.nan  # A `target_dataset` may lack whole seasons.
    statistics = measure(store, np.flatnonzero(train), seasons, means, logs, cpus, stations)
    means.flush()
    return statistics


def can_lend_climatology(lender: OpenEntry, stores: tuple[Store, Store]) -> bool:
    def same_cells(ours: Header, theirs: Header) -> bool:
        pairs = ((ours.lat, theirs.lat), (ours.lon % 360, theirs.lon % 360))
        return ours.stations == theirs.stations and all(
            a.shape == b.shape and np.allclose(a, b, atol=1e-2, equal_nan=True) for a, b in pairs
        )

    sides = zip(stores, (lender.inputs, lender.targets), strict=True)
    return stores[0].header.step_seconds == lender.header.step_seconds and all(
        same_cells(store.header, side.dataset.header) for store, side in sides
    )


def months_unseen(lender: OpenEntry, name: str, borrower: Series) -> str | None:
    """A finding if a borrowed climatology must stand in for months that it was not taken in."""

    def months(of: Series) -> set[int]:
        used = np.any([mask.any(axis=0) for mask in of.steps.values()], axis=0)
        return set(civil(of.header.times[used], of.header.calendar)[1].tolist())

    unseen = sorted(months(borrower) - months(lender))
    if not (unseen and lender.cycle.startswith(("month", "day"))):
        return None
    return (
        f"The climatology of {name} has no steps in the months {unseen}, so another month's would "
        "stand in for them. Give both datasets the same months."
    )


def borrowed_statistics(header: Header, side: Side, logs: bool) -> Statistics:
    theirs = side.store.header
    for name, unit in header.units.items():
        if name not in theirs.units:
            raise FirnlineError(
                f"`statistics_from` has no channel {name}, only {', '.join(theirs.units)}. Leave "
                "it out of this dataset, or rename it with `derive`."
            )
        is_same_kind = (name in header.channels) == (name in theirs.channels)
        if canonical(unit) != canonical(theirs.units[name]) or not is_same_kind:
            raise FirnlineError(
                f"{name} is in '{unit}' here and in '{theirs.units[name]}' in `statistics_from`, "
                "or static in only one. Convert it with `derive`."
            )
    if logs and "log1p" not in side.statistics:
        raise FirnlineError(
            "`statistics_from` has no statistics of log1p. Give it that `transform`."
        )
    return {
        first: {name: moments[name] for name in header.units if name in moments}
        for first, moments in side.statistics.items()
    }


def copy_climatology(file: Path, header: Header, side: Side) -> None:
    places = [side.store.header.channels.index(name) for name in header.channels]
    means = new_array(file, (len(side.climatology.means), *header.shape[2:]))
    for row, theirs in zip(means, side.climatology.means, strict=True):
        row[:] = theirs[places]
    means.flush()
