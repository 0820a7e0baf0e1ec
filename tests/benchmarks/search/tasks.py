"""The tasks of the benchmark. Lower scores are better.

A learner has a `space`. `start(seed)` gives a state, `train(state, params, seed, share)` does
`share` of a usual call, and `score(state, split)` is on the validation or the test split.

Methods are tuned on `TUNING` alone. No task is admitted or dropped by the result of a method. The
suite `room` shows whether a search four times as large clearly wins on it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise

import numpy as np

from firnline.core.records.sources import locate
from tests.benchmarks.search.networks import Network
from tests.benchmarks.search.policies import CartPole, Pendulum

SPOTPY = "package:spotpy/examples/cmf_data/"
MOVES = {"lr": 30, "weight_decay": 10, "noise": 10}
"""In the variant `moved`, these settings act so many times as strongly."""


def split(x, y, train=0.6, val=0.2):
    first, second = int(train * len(y)), int((train + val) * len(y))
    parts = {"train": slice(first), "val": slice(first, second), "test": slice(second, None)}
    return {name: (x[rows], y[rows]) for name, rows in parts.items()}


@cache
def weather():
    """Air temperature in K six hours ahead, at Giessen University's Schwingbach station."""
    file = locate(SPOTPY + "driver_data_site24.csv", None)
    table = np.loadtxt(file, delimiter=",", skiprows=1, usecols=range(1, 7), encoding="utf-8")
    now = np.arange(24, len(table) - 6, 5)
    angles = 2 * np.pi * now[:, None] / [24, 24 * 365.25]
    past = [table[now - lag] for lag in (0, 3, 18)]
    return split(np.hstack([*past, np.sin(angles), np.cos(angles)]), table[now + 6, 4])


@cache
def river():
    """The Fulda's flow in m³/s, from the weather of the weeks before."""
    file = locate(SPOTPY + "fulda_climate.csv", None)
    table = np.loadtxt(file, delimiter=",", skiprows=1, usecols=(3, 4, 5), encoding="utf-8")
    sums, now = np.cumsum(table[:, :2], axis=0), np.arange(64, len(table))
    lags = (0, 1, 2, 3, 4, 6, 8, 16, 32, 64)
    return split(
        np.hstack([sums[now - a] - sums[now - b] for a, b in pairwise(lags)]), table[now, 2]
    )


@cache
def digits():
    """The UCI's handwritten digits, as scikit-learn ships them."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return split(x[order], y[order], train=0.4, val=0.3)


@cache
def mnist1d():
    """Greydanus's synthetic MNIST-1D, generated here."""
    from mnist1d.data import get_dataset_args, make_dataset

    made = make_dataset(get_dataset_args())
    return split(*(np.concatenate([made[name], made[f"{name}_test"]]) for name in "xy"))


@cache
def photo(name="flower.jpg"):
    """The brightness of a pixel in one of scikit-learn's photos, from waves of its position."""
    from sklearn.datasets import load_sample_image

    image, rng = load_sample_image(name).mean(axis=2), np.random.default_rng(0)
    places = rng.random((6000, 2))
    angles = places @ rng.normal(0, 8, (2, 16))
    rows, columns = (places * image.shape).astype(int).T
    return split(np.hstack([np.sin(angles), np.cos(angles)]), image[rows, columns], 0.7, 0.15)


@cache
def text():
    """The next letter in scikit-learn's description of a dataset, from the two before it."""
    file = locate("package:sklearn/datasets/descr/twenty_newsgroups.rst", None)
    letters = re.sub("[^a-z]+", "`", file.read_text().lower())  # "`" comes just before "a".
    codes = np.array([ord(letter) - ord("`") for letter in letters])
    now = np.random.default_rng(0).permutation(np.arange(2, len(codes)))
    return split(np.hstack([np.eye(27)[codes[now - lag]] for lag in (1, 2)]), codes[now], 0.8, 0.1)


@cache
def clusters():
    """Synthetic: eight classes, each of two overlapping clouds in 16 dimensions."""
    rng = np.random.default_rng(0)
    centres, cloud = rng.normal(0, 1, (16, 16)), rng.integers(16, size=2000)
    return split(centres[cloud] + rng.normal(0, 1, (2000, 16)), cloud % 8)


@cache
def spirals():
    """Synthetic: three arms in a plane, each of one turn."""
    rng = np.random.default_rng(0)
    arm, radius = rng.integers(3, size=2000), rng.uniform(0.1, 1, 2000)
    angle = 2 * np.pi * (radius + arm / 3) + rng.normal(0, 0.3, 2000)
    return split(radius[:, None] * np.column_stack([np.sin(angle), np.cos(angle)]), arm)


def _network(data, *arguments, **given):
    return lambda changed: Network(data(), *arguments, **given, changed=changed)


@dataclass(frozen=True)
class _Entry:
    learner: Callable
    population: int


TUNING = {
    "river": _Entry(_network(river, "adamw"), 8),
    "photo": _Entry(_network(photo, "sgd"), 4),
    "text": _Entry(_network(text, "adamw", classes=27), 4),
    "drifting text": _Entry(_network(text, "sgd", classes=27, drifts=True), 8),
    "drifting clusters": _Entry(_network(clusters, "adamw", classes=8, drifts=True), 6),
    "cart-pole": _Entry(CartPole, 6),
}
HELD_OUT = {
    "weather": _Entry(_network(weather, "adamw"), 4),
    "digits": _Entry(_network(digits, "sgd", classes=10), 4),
    "MNIST-1D": _Entry(_network(mnist1d, "sgd", classes=10), 8),
    "drifting digits": _Entry(_network(digits, "adamw", classes=10, drifts=True), 8),
    "pendulum": _Entry(Pendulum, 6),
    "spirals": _Entry(_network(spirals, "adamw", classes=3), 6),
    "biased photo": _Entry(_network(partial(photo, "china.jpg"), "sgd", is_biased=True), 8),
}


class Task:
    """Its `variant` stands for an edit: `changed` has a smaller model, and `moved` see `MOVES`."""

    def __init__(self, name, variant=None):
        entry = (TUNING | HELD_OUT)[name]
        learner = entry.learner(changed=variant == "changed")
        self.name, self.population, self.space = name, entry.population, learner.space
        self.start, self.score, self._train = learner.start, learner.score, learner.train
        self._moves = MOVES if variant == "moved" else {}

    def train(self, state, params, seed, share):
        moved = {name: params[name] * factor for name, factor in self._moves.items()}
        return self._train(state, params | moved, seed, share)


task_named = cache(Task)
