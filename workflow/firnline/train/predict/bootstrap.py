"""95% intervals from a circular block bootstrap over time.

The dates come summed into a limited number of consecutive bins, and a block is a run of bins. The
percentiles of such a bootstrap lie too close together: blocks cut the dependence at their ends,
and few blocks say little of their own spread. The interval is widened for both.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from scipy.special import ndtri, stdtrit

from firnline.train.predict.formulas import Formula, Sums

MOST_BINS = 128
_FEWEST_BINS = 3
_DRAWS = 1000
_UPPER = 0.975
_LAGS = 6
_SLOWEST_DECAY = 0.97


def with_interval(formula: Formula, sums: Sums) -> np.ndarray:
    """The value, low and high of each series, as (3, series), from (bin, series) sums."""
    sums = {term: sums[term] for term in ("weight", *formula.terms)}
    has_data, scale = sums["weight"] > 0, formula.scale
    with np.errstate(all="ignore"):  # What has no value is NaN.
        totals = {term: each.sum(axis=0) for term, each in sums.items()}
        value = formula.of(totals)
        without_each = scale.to(formula.of({term: totals[term] - sums[term] for term in sums}))
        dependence = _Dependence.of(without_each, has_data)
        lengths = dependence.block_lengths()
        ends = np.empty((2, len(value)))
        for length in np.unique(lengths):
            counts, own = _draws(len(has_data), int(length)), lengths == length
            drawn = formula.of({term: counts @ each[:, own] for term, each in sums.items()})
            ends[:, own] = scale.to(_percentiles(drawn))
        centre = scale.to(value)
        # A period that happens to lack large errors has too good a score, and draws that seldom
        # get much worse. So the shorter arm grows towards the longer, to at most twice its length.
        arms = np.abs(ends - centre)
        arms = np.minimum(arms.max(axis=0), 2 * arms) * dependence.widening(lengths)
        low, high = scale.back(centre - arms[0]), scale.back(centre + arms[1])
    interval = np.minimum(low, value), np.maximum(high, value)
    return np.vstack([value, np.where(dependence.bins >= _FEWEST_BINS, interval, np.nan)])


@dataclass(frozen=True)
class _Dependence:
    """For each series: bins that lie k apart correlate by `share * decay**k`.

    That holds for an autoregression under white noise, as when a slow bias lies beneath weather.
    """

    bins: np.ndarray
    share: np.ndarray
    decay: np.ndarray

    @classmethod
    def of(cls, without_each: np.ndarray, has_data: np.ndarray) -> Self:
        """From each bin's influence on the score, which shows when it is left out."""
        is_known = has_data & np.isfinite(without_each)
        bins = np.maximum(is_known.sum(axis=0), 1)
        influence = np.where(is_known, without_each - without_each.sum(0, where=is_known) / bins, 0)
        products = [(influence[lag:] * influence[:-lag]).sum(0) for lag in range(1, _LAGS + 1)]
        by_lag = np.nan_to_num(products / (influence**2).sum(axis=0))
        by_lag += (1 + 4 * by_lag[0]) / bins  # A short series seems less correlated than it is.
        first = np.clip(by_lag[0], 0, _SLOWEST_DECAY)
        earlier, later = by_lag[:-1].sum(axis=0), by_lag[1:].sum(axis=0)
        is_clear = earlier > 2 * np.sqrt((_LAGS - 1) / bins)
        decay = np.clip(np.where(is_clear, later / earlier, 0), first, _SLOWEST_DECAY)
        return cls(bins, np.nan_to_num(first / decay), decay)

    def inflation(self, count: np.ndarray) -> np.ndarray:
        """Of the variance of a mean over so many bins, against that of independent ones."""
        decay = self.decay
        kept = 1 - (1 - decay**count) / (count * (1 - decay))
        return np.asarray(1 + 2 * self.share * decay / (1 - decay) * kept)

    def block_lengths(self) -> np.ndarray:
        """The length that estimates a mean's variance best, as a power of two so that few occur."""
        slope = 2 * self.share * self.decay / (1 - self.decay) ** 2
        best = np.cbrt(1.5 * self.bins * (slope / self.inflation(self.bins)) ** 2)
        length = np.maximum(np.clip(best, self.bins / 16, self.bins / 4), 1)
        return np.asarray(2 ** np.round(np.log2(length)), int)

    def widening(self, lengths: np.ndarray) -> np.ndarray:
        true = self.inflation(self.bins)
        drawn = self.inflation(lengths) - true * lengths / self.bins
        freedom = np.maximum(self.bins / np.maximum(lengths, true) - 1, 2)
        return np.asarray(np.sqrt(true / drawn) * stdtrit(freedom, _UPPER) / ndtri(_UPPER))


@lru_cache(maxsize=8)
def _draws(bins: int, length: int) -> np.ndarray:
    """(draw, bin): how often each draw holds each bin. They are the same in every job."""
    starts = np.random.default_rng(0).integers(bins, size=(_DRAWS, -(-bins // length), 1))
    taken = (starts + np.arange(length)).reshape(_DRAWS, -1)[:, :bins] % bins
    return np.array([np.bincount(each, minlength=bins) for each in taken], float)


def _percentiles(drawn: np.ndarray) -> np.ndarray:
    """Of the draws that have a value. `nanquantile` would loop over the series in Python."""
    last = np.maximum((~np.isnan(drawn)).sum(axis=0) - 1, 0)
    places = np.rint(np.outer([1 - _UPPER, _UPPER], last)).astype(int)
    return np.take_along_axis(np.sort(drawn, axis=0), places, axis=0)
