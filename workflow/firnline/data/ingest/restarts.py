"""What the values of a variable show of running totals, and of when these start again."""

from dataclasses import dataclass, field

import numpy as np

from firnline.data.store.calendars import DAY

_FALL = 0.02
"""The share of a field's total that must be lost for a restart to have taken place."""


def noise(totals: np.ndarray, precision: float) -> np.ndarray:
    """For each step, how far packing may set two equal totals apart."""
    largest = np.fmax.reduce(np.abs(totals), axis=(1, 2), keepdims=True, initial=0)
    return np.asarray(np.maximum(4 * precision, largest * 2**-14))


def changes(before: np.ndarray, after: np.ndarray, precision: float) -> np.ndarray:
    """For each step: the size of the totals before, and how much they lost and gained."""
    slack, size = noise(before, precision), np.abs(before)
    change = np.abs(after) - size
    size[np.isnan(change)] = 0
    parts = (np.where(part > slack, part, 0) for part in (size, -change, change))
    return np.array([part.sum(axis=(1, 2), dtype=float) for part in parts])


def has_fallen(size: np.ndarray, lost: np.ndarray, signed: bool) -> np.ndarray:
    return lost > (0.5 if signed else _FALL) * size


@dataclass
class Sample:
    """Pairs of successive steps. Those that follow nothing but zeros say nothing."""

    step_seconds: float
    signed: bool = False
    """Whether amounts can be negative, so that a total may shrink without a restart."""
    _times: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    _changes: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))
    _held: int = 0
    """How many cells above zero kept their value, as a total does in a dry step."""
    _cells: int = 0

    def add(self, times: np.ndarray, before: np.ndarray, after: np.ndarray, rough: float) -> None:
        found = changes(before, after, rough)
        self.signed |= bool((after < -16 * noise(after, rough)).any())
        slack = noise(before, rough)
        self._held += int(((before > slack) & (np.abs(after - before) <= slack)).sum())
        self._cells += int((before > slack).sum())
        self._times = np.r_[self._times, times[found[0] > 0]]
        self._changes = np.c_[self._changes, found[:, found[0] > 0]]

    @property
    def is_enough(self) -> bool:
        return len(self._times) >= np.clip(6 * DAY / self.step_seconds, 72, 300)

    @property
    def _fell(self) -> np.ndarray:
        return has_fallen(self._changes[0], self._changes[1], signed=False)

    @property
    def _falls_in_turn(self) -> bool:
        """Whether it falls at every second or third step and hardly else, as short buckets do."""
        steps = np.rint((self._times - self._times[0])[self._fell] / self.step_seconds).astype(int)
        return any(np.bincount(steps % n, minlength=n).max() >= 0.9 * len(steps) for n in (2, 3))

    @property
    def rules_out_totals(self) -> bool:
        often = self._fell.sum() >= max(6, 0.3 * len(self._times))
        return bool(often) and not (self.signed or self._falls_in_turn)

    def restarts(self) -> list[int]:
        """The seconds of the day whose step begins a new total, every day."""
        clocks, slot = np.unique(self._times % DAY, return_inverse=True)
        if self.signed:
            size, lost = (np.bincount(slot, part) / np.bincount(slot) for part in self._changes[:2])
            return clocks[(lost >= lost.max(initial=0) / 2) & (lost >= 0.3 * size)].tolist()
        found = []
        for number, clock in enumerate(clocks.tolist()):
            days = self._times[self._fell & (slot == number)] // DAY
            rarer = len(days) > 2 and np.gcd.reduce(np.diff(days)) > 1
            if len(days) >= np.sum(slot == number) / 2 and not rarer:
                found.append(clock)
        return found

    def could_miss_restarts(self) -> bool:
        """In one cell, whether a step's amount can exceed the total before an irregular restart."""
        size, _, gained = self._changes
        irregular = self._fell & ~np.isin(self._times % DAY, self.restarts())
        return not self.signed and bool((size[irregular] < gained.max(initial=0)).any())

    def shows_totals(self) -> bool:
        """Whether the values only grow, apart from restarts that are some steps apart."""
        _, lost, gained = self._changes
        if np.count_nonzero(gained > lost) < 3:
            return False
        if self._fell.sum() <= len(self._times) / 12 and not self.signed:
            return True
        restarts = self.restarts()
        others = ~np.isin(self._times % DAY, restarts)
        steps = DAY / self.step_seconds / max(1, len(restarts))
        spaced = bool(restarts) and steps >= (4 if len(restarts) == 1 else 6)
        if not self._fell[others].any():
            # NCEP's buckets of 6 hours may hold only two steps, but no daily cycle looks like them.
            spaced |= len(restarts) == 4 and self._falls_in_turn and others.sum() >= 8
            spaced |= self._held > max(8, self._cells / 20) and not lost[others].any()
            return spaced or not restarts
        # Fluxes that change their sign: one hour of the day loses far more than any other.
        return self.signed and spaced and bool(lost[~others].mean() > 3 * lost[others].max())
