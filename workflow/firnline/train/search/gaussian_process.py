"""A Gaussian process with noise, and PB2's fading with time."""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular
from scipy.spatial.distance import cdist

# These are not fitted, since a small population tries only a few dozen settings.
_NOISE = 0.3
_FADING_GENERATIONS = 4


class GaussianProcess:
    """The first column of `x` is the generation, and the others lie between 0 and 1.

    Points are alike if those others typically differ by less than `length`. The signal's variance
    is taken to be 1. `trend` is that of a slope in each column, which carries beyond the points.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, length: float, trend: float = 0) -> None:
        self._x, self._length, self._trend, self._mean = x, length, trend, y.mean()
        self._root = np.linalg.cholesky(self._kernel(x, x) + _NOISE * np.eye(len(x)))
        self._weights = cho_solve((self._root, True), y - self._mean)

    def mean(self, x: np.ndarray) -> np.ndarray:
        return self._mean + self._kernel(x, self._x) @ self._weights

    def deviation(self, x: np.ndarray) -> np.ndarray:
        explained = solve_triangular(self._root, self._kernel(self._x, x), lower=True)
        return np.sqrt(np.maximum(self._variance(x) - (explained**2).sum(axis=0), 0))

    def add_pending(self, point: np.ndarray) -> None:
        """Count a point as tried. Its result is unknown, so only the deviation changes."""
        shared = solve_triangular(self._root, self._kernel(self._x, point[None])[:, 0], lower=True)
        self._root = np.pad(self._root, (0, 1))
        own = self._variance(point) + _NOISE - shared @ shared
        self._root[-1] = np.append(shared, np.sqrt(own))
        self._x, self._weights = np.vstack([self._x, point]), np.append(self._weights, 0)

    def _variance(self, x: np.ndarray) -> np.ndarray:
        return 1 + self._trend * ((x[..., 1:] - 0.5) ** 2).sum(axis=-1)

    def _kernel(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        generations = np.abs(a[:, :1] - b[:, 0])
        squares = cdist(a[:, 1:], b[:, 1:], "sqeuclidean") / (a.shape[1] - 1)
        slopes = self._trend * (a[:, 1:] - 0.5) @ (b[:, 1:] - 0.5).T
        alike = np.exp(-squares / (2 * self._length**2)) + slopes
        return alike * np.exp(-generations / _FADING_GENERATIONS)
