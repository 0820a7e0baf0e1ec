"""A Gaussian process with noise, a length for each input, and PB2's fading with time."""

from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize

# The logarithms of the fitted values have a normal prior. A few dozen points cannot fix them alone.
_SIGNAL, _NOISE, _GENERATIONS, _LENGTH = 1.0, 0.2, 20.0, 0.4
_SPREAD = 1.5
_TAKEN = 1e3


class GaussianProcess:
    """The first column of `x` is the generation, and the others lie between 0 and 1."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self._x = x
        self._mean, self._unit = y.mean(), y.std() or 1.0
        y = (y - self._mean) / self._unit
        prior = np.log([_SIGNAL, _NOISE, _GENERATIONS, *[2 * _LENGTH**2] * (x.shape[1] - 1)])
        fit = minimize(
            _surprise,
            prior,
            args=(_distances(x, x), y, prior),
            jac=True,
            method="L-BFGS-B",
            bounds=[(centre - 5, centre + 5) for centre in prior],
            options={"maxiter": 30, "ftol": 1e-5},
        )
        values = np.exp(fit.x)
        self._signal, self._noise, self._scales = values[0], values[1], values[2:]
        self._root = np.linalg.cholesky(self._kernel(x, x) + self._noise * np.eye(len(x)))
        self._weights = cho_solve((self._root, True), y)

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self._mean + self._unit * self._kernel(x, self._x) @ self._weights

    def most_promising(self, x: np.ndarray, count: int, daring: float) -> list[int]:
        """Rows by their upper confidence bound. Each counts as tried when the next is chosen."""
        cross = self._kernel(self._x, x)
        mean = self._weights @ cross
        known = np.zeros((len(cross) + count, len(x)))
        known[: len(cross)] = solve_triangular(self._root, cross, lower=True)
        variance = self._signal - (known**2).sum(axis=0)
        chosen = []
        for row in range(len(cross), len(known)):
            best = int(np.argmax(mean + daring * np.sqrt(np.maximum(variance, 0))))
            shared = self._kernel(x[[best]], x)[0] - known[:row, best] @ known[:row]
            known[row] = shared / np.sqrt(variance[best] + self._noise)
            variance -= known[row] ** 2
            mean[best] -= _TAKEN
            chosen.append(best)
        return chosen

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return self._signal * np.exp(-np.tensordot(1 / self._scales, _distances(a, b), 1))


def _distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    apart = np.abs(a.T[:, :, None] - b.T[:, None, :])
    apart[1:] **= 2
    return apart


def _surprise(
    logs: np.ndarray, distances: np.ndarray, y: np.ndarray, prior: np.ndarray
) -> tuple[float, Any]:
    """The negative log posterior of signal, noise and scales, and its gradient."""
    signal, noise, scales = np.exp(logs[0]), np.exp(logs[1]), np.exp(logs[2:])
    kernel, identity = signal * np.exp(-np.tensordot(1 / scales, distances, 1)), np.eye(len(y))
    factor = cho_factor(kernel + noise * identity, lower=True)
    inverse = cho_solve(factor, identity)
    weights, off = inverse @ y, (logs - prior) / _SPREAD
    value = y @ weights / 2 + np.log(np.diag(factor[0])).sum() + off @ off / 2
    slope = (inverse - np.outer(weights, weights)) / 2
    by_scale = np.tensordot(distances, slope * kernel, 2) / scales
    gradient = np.array([(slope * kernel).sum(), noise * np.trace(slope), *by_scale])
    return value, gradient + off / _SPREAD
