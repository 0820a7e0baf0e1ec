"""An ensemble's spread beside the error of its mean. If it is well calibrated, they are equal."""

import numpy as np

from firnline.train.predict.formulas import Sample
from firnline.train.predict.summary import Spread

_EDGES = 2 ** np.arange(-32, 8, 0.25)
"""Between fine classes of the ensemble's variance, as a share of the target's."""
_CLASSES = 10


class SpreadSums:
    """Of the weight, the variance and the squared error."""

    def __init__(self, leads: int, std: float) -> None:
        self._edges = _EDGES * std**2
        self._by_lead = np.zeros((3, leads))
        self._by_size = np.zeros((3, len(_EDGES) + 1))

    def add(self, sample: Sample, weights: np.ndarray) -> None:
        """Both are (window, lead, cell)."""
        count = len(sample.realizations)
        # The mean of a few members errs by more than their spread, even if they are calibrated.
        variance = sample.realizations.var(axis=0, ddof=1) * (count + 1) / count
        classes = np.searchsorted(self._edges, variance.ravel())
        for row, term in enumerate([1, variance, (sample.forecast - sample.truth) ** 2]):
            weighted = weights * term
            self._by_lead[row] += weighted.sum(axis=(0, 2))
            self._by_size[row] += np.bincount(classes, weighted.ravel(), len(_EDGES) + 1)

    def by_lead(self) -> Spread:
        return _spread(self._by_lead)

    def by_size(self) -> Spread:
        sums = self._by_size[:, self._by_size[0] > 0]
        middles = (np.cumsum(sums[0]) - sums[0] / 2) / sums[0].sum()
        starts = np.unique((middles * _CLASSES).astype(int), return_index=True)[1]
        return _spread(np.add.reduceat(sums, starts, axis=1))


def _spread(sums: np.ndarray) -> Spread:
    spread, error = (
        [float(value) if np.isfinite(value) else None for value in np.sqrt(row / sums[0])]
        for row in sums[1:]
    )
    return Spread(spread=spread, error=error)
