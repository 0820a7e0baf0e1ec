"""Whether the values of held-out steps repeat, or closely follow, those of steps that were seen.

Members of a reanalysis all follow the real weather, without being equal. Free runs share a trend
and the seasons too, so only what changes from step to step is compared.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.stats import rankdata

from firnline.data.store.layout import Header
from firnline.data.windows.cells import matching_cells
from firnline.data.windows.dates import holding_steps
from firnline.data.windows.entry import OpenEntry
from firnline.data.windows.fields import Side

_MOST_CELLS = 128
_FEWEST_STEPS = 8
_TOO_ALIKE = 0.7
_REPEATED_SHARE = 0.1
_FEWEST_DISTINCT = 8


@dataclass(frozen=True)
class Part:
    """What some splits of an entry hold of one of its datasets."""

    side: Side
    channels: list[str]
    steps: np.ndarray
    """(member, time)"""
    cells: np.ndarray
    """A flat mask."""

    @classmethod
    def of(cls, entry: OpenEntry, side: Side, *splits: str) -> "Part":
        """Of the targets' dataset it takes only the targets."""
        steps, cells = entry.in_dataset(side.store, *splits)
        channels = side.channels
        if side is entry.targets and entry.config.targets:
            channels = sorted({name for choice in entry.config.targets for name in choice})
        return cls(side, channels, steps, cells.ravel())

    @property
    def header(self) -> Header:
        return self.side.dataset.header

    def shared_cells(self, other: "Part") -> tuple[np.ndarray, np.ndarray]:
        """The same places, as our cells and as theirs."""
        theirs = matching_cells(self.header, other.header, nearby=True)
        ours = np.flatnonzero(self.cells & (theirs >= 0) & other.cells[theirs])
        return ours, theirs[ours]


class _Timed:
    """A part on a time axis whose steps are as long as its own, or longer."""

    def __init__(self, part: Part, axis: Header) -> None:
        self._side, header = part.side, part.header
        holders = holding_steps(header.times, header, axis)
        held, firsts, counts = np.unique(holders, return_index=True, return_counts=True)
        # One more place, at the end, takes the steps that the axis lacks.
        self._firsts, self._counts = np.zeros((2, len(axis.times) + 1), int)
        self._firsts[held], self._counts[held] = firsts, counts
        self._counts[-1] = 0
        triples = np.maximum(np.arange(len(axis.times))[:, None] + np.arange(-2, 1), -1)
        lasts = (self._firsts + self._counts - 1)[:-1]
        is_whole = part.side.dataset.unbroken[:, lasts] > lasts - self._firsts[triples[:, 0]]
        self.comparable = part.steps[:, lasts] & is_whole & self._counts[triples].all(axis=1)
        """(member, time of the axis): its steps that have two more before them."""

    def samples(
        self, channels: set[str], times: np.ndarray, cells: np.ndarray
    ) -> Iterator[tuple[str, dict[str, "Sample"]]]:
        """For each member by name, those of its channels. Shorter steps are averaged."""
        store, climatology = self._side.dataset, self._side.climatology
        stored, steps = store.header.channels, times[:, None] + np.arange(-2, 1)
        means = climatology.means.reshape(len(climatology.means), len(stored), -1)[..., cells]
        usual = np.zeros((*steps.shape, *means.shape[1:]), np.float32)
        for place, step in np.ndenumerate(steps):
            own = self._firsts[step] + np.arange(max(int(self._counts[step]), 1))
            usual[place] = means[climatology.rows(own)].mean(axis=0)
        for member in np.flatnonzero(self.comparable[:, times].any(axis=1)).tolist():
            values = np.full_like(usual, np.nan)
            for n in np.flatnonzero(self.comparable[member, times]):
                values[n] = [self._mean(member, step, cells) for step in steps[n]]
            numbers = {name: stored.index(name) for name in channels}
            yield (
                store.header.members[member],
                {name: Sample.of(values[:, :, n], usual[:, :, n]) for name, n in numbers.items()},
            )

    def _mean(self, member: int, step: int, cells: np.ndarray) -> np.ndarray:
        store, count = self._side.dataset, int(self._counts[step])
        pieces = store.pieces(member * store.n_times + int(self._firsts[step]) + count - 1, count)
        sums = [piece.reshape(*piece.shape[:2], -1)[..., cells].sum(axis=0) for piece in pieces]
        return np.asarray(sum(sums) / count)


@dataclass(frozen=True)
class Copy:
    held_out: str
    seen: str
    """The names of the two members."""
    evidence: str


@dataclass(frozen=True)
class Sample:
    """One channel of one member, at some steps and the two before each."""

    values: np.ndarray
    """(step, 3, cell)"""
    ranks: np.ndarray
    """(2, step, cell): of the second differences in time, of the values and of their anomalies."""

    @classmethod
    def of(cls, values: np.ndarray, usual: np.ndarray) -> "Sample":
        # Ranks, so that one storm in both decides nothing.
        changes = np.diff([values, values - usual], 2, axis=2)[:, :, 0]
        ranks = rankdata(changes.reshape(2, -1), axis=1, nan_policy="omit")
        return cls(values, ranks.reshape(changes.shape))

    def correlation(self, other: "Sample") -> float:
        """0 if chance could explain it.

        Values alone share the seasons, and anomalies alone the climatology's flaws. The lower of
        their two correlations counts.
        """
        known = np.isfinite(self.ranks[0] + other.ranks[0])
        if (count := known.any(axis=1).sum()) < _FEWEST_STEPS:
            return 0
        a, b = (r[:, known] - r[:, known].mean(1, keepdims=True) for r in (self.ranks, other.ranks))
        spread = np.sqrt((a * a).sum(1) * (b * b).sum(1))
        found = float(((a * b).sum(1) / np.maximum(spread, 1e-300)).min())
        # Neighbouring differences overlap, so they count as half as many.
        return found if found > np.tanh(4.5 / np.sqrt(count / 2)) else 0

    def repeated_values(self, other: "Sample") -> int | None:
        """How many distinct values it has in steps that equal the other's. None if those are rare.

        Two dry days are equal by chance, so only steps with a change count.
        """
        unknown = np.isnan(self.values + other.values)
        changes = ((np.abs(np.diff(self.values, axis=1)) > 0) & ~unknown[:, 1:]).all(1).any(1)
        equal = changes & ((self.values == other.values) | unknown).all(axis=(1, 2))
        if equal.sum() < _REPEATED_SHARE * changes.sum():
            return None
        return len(np.unique(self.values[equal][~unknown[equal]]))


def some_of(numbers: np.ndarray, most: int) -> np.ndarray:
    """At random, since a stride could fall on one season."""
    return np.sort(np.random.default_rng(0).permutation(numbers)[:most])


def near_copy(held_out: Part, seen: Part) -> Copy | None:
    """Compares each pair of members at a sample of the dates and places that both have."""
    axis = max(held_out.header, seen.header, key=lambda header: header.step_seconds)
    ours, theirs = _Timed(held_out, axis), _Timed(seen, axis)
    times = np.flatnonzero(ours.comparable.any(axis=0) & theirs.comparable.any(axis=0))
    if not times.size:
        return None
    own_cells, other_cells = held_out.shared_cells(seen)
    if not (chosen := _cells_with_values(held_out, own_cells)).size:
        return None
    times = some_of(times, 64 if len(chosen) > 16 else 256)
    # Two archives seldom use the same names.
    by_name = [(name, name) for name in held_out.channels if name in seen.channels]
    pairs = by_name or list(product(held_out.channels, seen.channels))
    own = dict(ours.samples({a for a, _ in pairs}, times, own_cells[chosen]))
    others = theirs.samples({b for _, b in pairs}, times, other_cells[chosen])
    for seen_member, other in others:
        for member, samples in own.items():
            repeated = [samples[a].repeated_values(other[b]) for a, b in pairs]
            equal = [(count or 0) >= _FEWEST_DISTINCT for count in repeated]
            # One equal channel among others is a prescribed one, such as sunlight.
            if any(equal) and not (by_name and None in repeated):
                return Copy(member, seen_member, "their values are equal")
            for (a, b), is_equal in zip(pairs, equal, strict=True):
                if not is_equal and (alike := samples[a].correlation(other[b])) > _TOO_ALIKE:
                    return Copy(member, seen_member, f"changes in {a} correlate at {alike:.2f}")
    return None


def _cells_with_values(part: Part, cells: np.ndarray) -> np.ndarray:
    """A sample, as places in `cells`. It passes over a mask, such as that of the sea."""
    store, has_values = part.side.dataset, np.zeros(len(cells), bool)
    channels = [store.header.channels.index(name) for name in part.channels]
    for pointer in some_of(np.flatnonzero(part.steps), 16):
        frame = store.read([pointer])[0, 0, channels].reshape(len(channels), -1)
        has_values |= np.isfinite(frame[:, cells]).any(axis=0)
    return some_of(np.flatnonzero(has_values), _MOST_CELLS)
