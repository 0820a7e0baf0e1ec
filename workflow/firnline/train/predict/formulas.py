"""Each score as a function of weighted sums, which can be added up over dates, leads and cells.

The `scores` package takes whole arrays, and would need them anew for each draw of a bootstrap. The
tests compare these formulas with it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

Sums = Mapping[str, np.ndarray]
Function = Callable[[np.ndarray], np.ndarray]

_ROUNDING = 1e-12
"""A variance below this share of the mean square is what rounding leaves of a constant."""


@dataclass(frozen=True)
class Sample:
    """Forecasts and what they are scored against, in float64."""

    realizations: np.ndarray
    """(realization, ...), where the others are (...)."""
    forecast: np.ndarray
    """Their mean."""
    truth: np.ndarray
    climatology: np.ndarray


def _crps(sample: Sample) -> np.ndarray:
    """Of the realizations' empirical distribution. Sorting spares a loop over their pairs."""
    errors = np.sort(sample.realizations - sample.truth, axis=0)
    count = len(errors)
    shares = (2 * np.arange(count) + 1 - count) / count**2
    return np.asarray(np.abs(errors).mean(axis=0) - np.tensordot(shares, errors, 1))


TERMS: dict[str, Callable[[Sample], np.ndarray]] = {
    "weight": lambda s: np.ones_like(s.truth),
    "error": lambda s: s.forecast - s.truth,
    "|error|": lambda s: np.abs(s.forecast - s.truth),
    "error²": lambda s: (s.forecast - s.truth) ** 2,
    "crps": _crps,
    "truth": lambda s: s.truth,
    "truth²": lambda s: s.truth**2,
    "forecast": lambda s: s.forecast,
    "forecast²": lambda s: s.forecast**2,
    "product": lambda s: s.forecast * s.truth,
    "true anomaly²": lambda s: (s.truth - s.climatology) ** 2,
    "forecast anomaly²": lambda s: (s.forecast - s.climatology) ** 2,
    "anomaly product": lambda s: (s.forecast - s.climatology) * (s.truth - s.climatology),
}


def _mean(sums: Sums, term: str) -> np.ndarray:
    return np.asarray(sums[term] / sums["weight"])


def _variance(sums: Sums, term: str) -> np.ndarray:
    square = _mean(sums, f"{term}²")
    variance = square - _mean(sums, term) ** 2
    return np.where(variance <= _ROUNDING * square, 0, variance)


def _correlation(covariance: np.ndarray, forecast: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """From the two variances. A forecast that never varies has none; nor can a constant be met."""
    correlation = np.where(forecast <= 0, 0, covariance / np.sqrt(forecast * truth))
    return np.where(truth > 0, np.clip(correlation, -1, 1), np.nan)


def _acc(sums: Sums) -> np.ndarray:
    return _correlation(sums["anomaly product"], sums["forecast anomaly²"], sums["true anomaly²"])


def _nse(sums: Sums) -> np.ndarray:
    variance = _variance(sums, "truth")
    return np.where(variance > 0, 1 - _mean(sums, "error²") / variance, np.nan)


def _kge(sums: Sums) -> np.ndarray:
    means = _mean(sums, "forecast"), _mean(sums, "truth")
    variances = _variance(sums, "forecast"), _variance(sums, "truth")
    correlation = _correlation(_mean(sums, "product") - means[0] * means[1], *variances)
    ratios = correlation, np.sqrt(variances[0] / variances[1]), means[0] / means[1]
    distance = np.sqrt(sum((ratio - 1) ** 2 for ratio in ratios))
    return np.where(means[1] != 0, 1 - distance, np.nan)


@dataclass(frozen=True)
class Scale:
    """One on which a score has no bounds, so that an interval can be widened there."""

    to: Function
    back: Function


_TINY = np.finfo(float).tiny
_ALMOST_ONE = 1 - 1e-15
_ANY = Scale(np.asarray, np.asarray)
_POSITIVE = Scale(lambda x: np.log(np.maximum(x, _TINY)), np.exp)
_UP_TO_ONE = Scale(lambda x: -_POSITIVE.to(1 - x), lambda x: 1 - np.exp(-x))
_CORRELATION = Scale(lambda x: np.arctanh(x * _ALMOST_ONE), np.tanh)


@dataclass(frozen=True)
class Formula:
    terms: tuple[str, ...]
    """Those that it needs beside the weight."""
    of: Callable[[Sums], np.ndarray]
    scale: Scale
    has_units: bool = True


FORMULAS = {
    "rmse": Formula(("error²",), lambda sums: np.sqrt(_mean(sums, "error²")), _POSITIVE),
    "mae": Formula(("|error|",), lambda sums: _mean(sums, "|error|"), _POSITIVE),
    "bias": Formula(("error",), lambda sums: _mean(sums, "error"), _ANY),
    "crps": Formula(("crps",), lambda sums: _mean(sums, "crps"), _POSITIVE),
    "acc": Formula(
        ("anomaly product", "forecast anomaly²", "true anomaly²"), _acc, _CORRELATION, False
    ),
    "nse": Formula(("error²", "truth", "truth²"), _nse, _UP_TO_ONE, False),
    "kge": Formula(
        ("forecast", "forecast²", "truth", "truth²", "product"), _kge, _UP_TO_ONE, False
    ),
}
