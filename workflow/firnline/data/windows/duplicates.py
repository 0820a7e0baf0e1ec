"""One gauge under two ids, as collections of several agencies' records have it.

Neighbours on a river follow each other closely, and are what a split by station is meant to score.
So, unlike members, two stations count as copies only if their values are all but equal.
"""

from itertools import product

import numpy as np

from firnline.data.windows.copies import Part, some_of
from firnline.data.windows.entry import OpenEntry
from firnline.data.windows.stations import StationStore

_MOST_STEPS = 2048
_SERIES_AT_ONCE = 512
_FEWEST_CHANGES = 30
_TOLERANCE = 0.03
"""Of the difference between two copies, as a share of the usual change from step to step."""


def duplicate_station(entry: OpenEntry) -> str | None:
    """A finding if a held-out station repeats a training station in every target."""
    store, stations = entry.target_store, entry.stations
    if not (isinstance(store, StationStore) and stations and entry.config.split.divides_stations):
        return None
    trained, members = entry.steps["train"], len(store.dataset.header.members)
    for split in ("val", "test"):
        held_out, targets = entry.steps[split], Part.of(entry, entry.targets, split).channels
        shared = np.flatnonzero(held_out[:, 1:].any(axis=0) & trained[:, 1:].any(axis=0)) + 1
        times = some_of(shared, _MOST_STEPS)
        channels = [store.values[..., store.header.channels.index(name)] for name in targets]
        for own, other in product(_blocks(held_out[:, times]), _blocks(trained[:, times])):
            equal = [_are_equal(each, own, other, times, held_out, trained) for each in channels]
            for a, b in np.argwhere(np.all(equal, axis=0)):
                return (
                    f"Station {stations[own[a] // members]} ({split}) has the values of station "
                    f"{stations[other[b] // members]} (train) on the same dates, so its scores "
                    "would flatter. Name both in the same split, or leave one out."
                )
    return None


def _blocks(steps: np.ndarray) -> list[np.ndarray]:
    series = np.flatnonzero(steps.any(axis=1))
    return [series[at : at + _SERIES_AT_ONCE] for at in range(0, len(series), _SERIES_AT_ONCE)]


def _are_equal(
    values: np.ndarray,
    own: np.ndarray,
    other: np.ndarray,
    times: np.ndarray,
    held_out: np.ndarray,
    trained: np.ndarray,
) -> np.ndarray:
    """(own, other). Products of matrices give each pair's sums over the times that both have."""
    a, b, before = (
        values[np.ix_(series, steps)].astype(float)
        for series, steps in ((own, times), (other, times), (own, times - 1))
    )
    has_a = held_out[np.ix_(own, times)] & ~np.isnan(a + before)
    has_b = trained[np.ix_(other, times)] & ~np.isnan(b)
    changes, a, b = np.where(has_a, a - before, 0), np.where(has_a, a, 0), np.where(has_b, b, 0)
    in_b = has_b.T.astype(float)
    apart = a**2 @ in_b - 2 * a @ b.T + has_a @ b.T**2
    is_close = apart < _TOLERANCE**2 * (changes**2 @ in_b)
    return np.asarray(is_close & ((changes != 0) @ in_b >= _FEWEST_CHANGES))
