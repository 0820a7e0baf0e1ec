"""Synthetic forecasts with autocorrelated errors, whose true scores are known."""

import numpy as np
from scipy.signal import lfilter

from firnline.train.predict.bootstrap import MOST_BINS, with_interval
from firnline.train.predict.formulas import FORMULAS, TERMS, Sample

MEAN, SPREAD, BIAS = 10.0, 2.0, 0.5
"""Of the truth, and of an error whose own spread is 1."""
_MSE = 1 + BIAS**2
_MAE = 0.8955931  # The mean of |N(0.5, 1)|.
_RATIO = np.hypot(SPREAD, 1) / SPREAD
TRUE = {
    "rmse": np.sqrt(_MSE),
    "mae": _MAE,
    "bias": BIAS,
    "crps": _MAE,
    "acc": SPREAD / np.sqrt(SPREAD**2 + _MSE),
    "nse": 1 - _MSE / SPREAD**2,
    "kge": 1 - np.linalg.norm([1 / _RATIO - 1, _RATIO - 1, BIAS / MEAN]),
}


def autoregression(rng, correlation, dates, trials):
    noise = rng.standard_normal((dates, trials))
    noise[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)


def coverage(correlation, dates, trials, noise=0.0, scores=tuple(FORMULAS)):
    """By score, how often an interval holds the truth. `noise` is the errors' white part."""
    rng = np.random.default_rng(dates)
    truth = MEAN + SPREAD * autoregression(rng, correlation, dates, trials)
    error = np.sqrt(1 - noise) * autoregression(rng, correlation, dates, trials)
    forecast = truth + BIAS + error + np.sqrt(noise) * rng.standard_normal(truth.shape)
    sample = Sample(forecast[None], forecast, truth, np.full_like(truth, MEAN))
    bins = min(dates, MOST_BINS)
    starts = np.arange(bins) * dates // bins
    sums = {name: np.add.reduceat(term(sample), starts) for name, term in TERMS.items()}
    found = {}
    for name in scores:
        _, low, high = with_interval(FORMULAS[name], sums)
        found[name] = float(np.mean((low <= TRUE[name]) & (TRUE[name] <= high)))
    return found
