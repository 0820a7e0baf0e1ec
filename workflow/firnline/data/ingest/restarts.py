"""What the values of a variable show of running totals, and of when these start again."""

from dataclasses import dataclass, field

import numpy as np

from firnline.data.store.calendars import DAY

_FALL = 0.02
"""The share of a field's total that must be lost for a restart to have taken place."""
_SHALLOW = 0.2
"""A fall by less than this share is more like a negative amount than like a restart."""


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
    _is_negative: bool = False
    _times: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
    _changes: np.ndarray = field(default_factory=lambda: np.empty((3, 0)))
    _unfallen: np.ndarray = field(default_factory=lambda: np.empty(0))
    """For each step, how much of the size lay in cells that did not fall."""
    _held: int = 0
    """How many cells above zero kept their value, as a total does in a dry step."""
    _cells: int = 0

    def add(self, times: np.ndarray, before: np.ndarray, after: np.ndarray, rough: float) -> None:
        found = changes(before, after, rough)
        self._is_negative |= bool((after < -16 * noise(after, rough)).any())
        slack = noise(before, rough)
        self._held += int(((before > slack) & (np.abs(after - before) <= slack)).sum())
        self._cells += int((before > slack).sum())
        self._times = np.r_[self._times, times[found[0] > 0]]
        self._changes = np.c_[self._changes, found[:, found[0] > 0]]
        unfallen = np.where(np.abs(after) >= np.abs(before) - slack, np.abs(before), 0)
        self._unfallen = np.r_[self._unfallen, unfallen.sum(axis=(1, 2))[found[0] > 0]]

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
    def has_shrunk(self) -> bool:
        return bool(self._changes[1].any())

    @property
    def signed(self) -> bool:
        """Whether amounts can be negative, so that a total may shrink without a restart."""
        if self._is_negative or self.step_seconds > DAY / 8:
            return self._is_negative
        # Such as net radiation, whose total stays above zero and shrinks each night.
        restarts, (size, lost, _) = self._largest_losses(3), self._changes
        between = self._fell & ~np.isin(self._times % DAY, restarts)
        if not self._are_spaced(restarts) or between.sum() < 3:
            return False
        return bool(np.median(lost[between] / size[between]) < _SHALLOW)

    @property
    def rules_out_totals(self) -> bool:
        often = self._fell.sum() >= max(6, 0.3 * len(self._times))
        return bool(often) and not (self.signed or self._falls_in_turn)

    @property
    def shows_amounts(self) -> bool:
        size, lost, _ = self._changes[:, self._fell].sum(axis=1)
        return self.rules_out_totals and (self.step_seconds >= DAY or lost >= _SHALLOW * size)

    def _are_spaced(self, restarts: list[int]) -> bool:
        steps = DAY / self.step_seconds / max(1, len(restarts))
        is_even = not (np.diff(restarts) - DAY // max(1, len(restarts))).any()
        return bool(restarts) and is_even and steps >= (4 if len(restarts) == 1 else 6)

    def _largest_losses(self, margin: float) -> list[int]:
        """The seconds of the day that lose much, if that is `margin` times what any other does."""
        clocks, slot = np.unique(self._times % DAY, return_inverse=True)
        size, lost = (np.bincount(slot, part) / np.bincount(slot) for part in self._changes[:2])
        large = (lost >= lost.max(initial=0) / 2) & (lost >= 0.3 * size)
        stand_out = large.any() and lost[large].mean() > margin * lost[~large].max(initial=0)
        return clocks[large].tolist() if stand_out else []

    def restarts(self) -> list[int]:
        """The seconds of the day whose step begins a new total, every day."""
        if self.signed:
            return self._largest_losses(2)
        clocks, slot = np.unique(self._times % DAY, return_inverse=True)
        found = []
        for number, clock in enumerate(clocks.tolist()):
            days = self._times[self._fell & (slot == number)] // DAY
            rarer = len(days) > 2 and np.gcd.reduce(np.diff(days)) > 1
            if len(days) >= np.sum(slot == number) / 2 and not rarer:
                found.append(clock)
        return found

    def doubt(self, gauges: int, has_start: bool) -> str | None:
        """Why differences of these values might not be the amounts.

        `gauges` is the number of cells, or 0 for a field, whose cells all start again together.
        `has_start` says that the files tell when each run began.
        """
        (size, lost, gained), signed, restarts = self._changes, self.signed, self.restarts()
        fixed = np.isin(self._times % DAY, restarts)
        irregular = (
            has_fallen(size, lost, signed) & ~fixed & (not (signed and (restarts or has_start)))
        )
        between = ~fixed & ~irregular
        grows = gained[between].sum() >= 2 * lost[between].sum()
        if not (grows or (signed and self._are_spaced(self._largest_losses(3)))):
            return "shrinks about as much as it grows, as the amounts in each step do"
        # A signed total also falls when it passes through zero.
        least = _SHALLOW if not signed else np.inf if gauges else 1 - _SHALLOW
        is_shallow = not signed and lost[fixed].sum() < _SHALLOW * size[fixed].sum()
        if is_shallow or (lost[irregular] < least * size[irregular]).any():
            return "has falls that could be restarts or negative amounts"
        if gauges and not signed:
            if (size[irregular] < gained.max(initial=0)).any():
                return "starts again at no fixed time of day, so a large amount can hide a restart"
            apart = (lost > 0) & ~fixed & (self._unfallen > 0)
            if gauges > 1 and (apart.any() or self._unfallen[fixed].sum() > size[fixed].sum() / 3):
                return "starts again at different times at different stations"
        return None

    def shows_totals(self) -> bool:
        """Whether the values only grow, apart from restarts that are some steps apart."""
        size, lost, gained = self._changes
        # A few amounts of a single cell may well rise in a row.
        if np.count_nonzero(gained > lost) < 3 or self._cells < 7:
            return False
        restarts, fell = self.restarts(), self._fell
        others, spaced = ~np.isin(self._times % DAY, restarts), self._are_spaced(restarts)
        if not gained[others].any():
            return False  # Such as rounded amounts, or a day's rain shared out among its hours.
        if fell.sum() <= len(self._times) / 12 and not self.signed:
            # A month's rain shared out among its days falls as often as it rises, and not to zero.
            rises_rarely = np.count_nonzero(gained > lost) < 4 * fell.sum()
            if rises_rarely and lost[fell].sum() < 0.9 * size[fell].sum():
                return False
            # Sunshine shrinks too slowly to count as a fall, but it does so for half of the year.
            return bool(lost[~fell].sum() <= gained.sum() / 10)
        if restarts and not self._held and lost[~others].sum() > 0.99 * size[~others].sum():
            return False  # Sunshine ends at sunset, whereas its total would stay until midnight.
        if not fell[others].any():
            # NCEP's buckets of 6 hours may hold only two steps, but no daily cycle looks like them.
            spaced |= len(restarts) == 4 and self._falls_in_turn and others.sum() >= 8
            spaced |= self._held > max(8, self._cells / 20) and not lost[others].any()
            return spaced or not restarts
        # Fluxes that change their sign: one hour of the day loses far more than any other.
        return self.signed and spaced and bool(lost[~others].mean() > 3 * lost[others].max())
