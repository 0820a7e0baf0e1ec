"""Small training tasks for the benchmark of search quality. Lower scores are better.

A task's `train(state, params, seed, share)` does `share` of a usual call, and returns a state.
`score(state, split)` is on the validation or the test split.
"""

from functools import cache
from itertools import pairwise

import numpy as np

from firnline.core.records.sources import locate

SPOTPY = "package:spotpy/examples/cmf_data/"


def log(low, high):
    return {"loguniform": [low, high]}


class Network:
    """One hidden layer, under SGD with momentum or under AdamW."""

    batch, hidden = 64, 48

    def __init__(self, splits, optimizer, classes=None, steps=32):
        self.steps = steps
        x, y = splits["train"]
        mean, std = x.mean(axis=0), x.std(axis=0) if classes is None else x.std()
        self.centre, self.unit = (0, 1) if classes else (y.mean(), y.std())
        self.splits = {
            name: (((x - mean) / std).astype("f4"), y) for name, (x, y) in splits.items()
        }
        scaled = np.eye(classes)[y] if classes else (y[:, None] - self.centre) / self.unit
        self.targets, self.classes, self.optimizer = scaled.astype("f4"), classes, optimizer
        self.shapes = [(x.shape[1] + 1, self.hidden), (self.hidden + 1, classes or 1)]
        self.space = {
            "lr": log(1e-3, 1) if optimizer == "sgd" else log(1e-4, 1e-1),
            "friction": log(0.03, 0.5),
            "weight_decay": log(1e-5, 1e-2) if optimizer == "sgd" else log(1e-3, 1),
            "noise": log(0.01, 0.5),
        }

    def layers(self, flat):
        """Views of it, each with its biases in the last row."""
        cut = np.prod(self.shapes[0])
        return flat[:cut].reshape(self.shapes[0]), flat[cut:].reshape(self.shapes[1])

    def train(self, state, params, seed, share):
        rng, steps = np.random.default_rng(seed), round(self.steps * share)
        if state is None:
            first = np.concatenate([rng.normal(0, s[0] ** -0.5, s).ravel() for s in self.shapes])
            state = first.astype("f4"), np.zeros(len(first), "f4"), np.zeros(len(first), "f4"), 0
        (weights, speed, square), done = (each.copy() for each in state[:3]), state[3]
        gradient = np.empty_like(weights)
        (a, b), (da, db) = self.layers(weights), self.layers(gradient)
        rows = rng.integers(len(self.targets), size=(steps, self.batch))
        inputs = self.splits["train"][0][rows]
        inputs += params["noise"] * rng.standard_normal(inputs.shape[1:], "f4")
        lr, keep, decay = params["lr"], 1 - params["friction"], params["weight_decay"]
        for step, (x, y) in enumerate(zip(inputs, self.targets[rows], strict=True), done + 1):
            hidden = np.maximum(x @ a[:-1] + a[-1], 0)
            out = hidden @ b[:-1] + b[-1]
            if self.classes:
                out = np.exp(out - out.max(axis=1, keepdims=True))
                out /= out.sum(axis=1, keepdims=True)
            error = (out - y) / self.batch
            back = error @ b[:-1].T * (hidden > 0)
            da[:-1], da[-1], db[:-1], db[-1] = (
                x.T @ back,
                back.sum(0),
                hidden.T @ error,
                error.sum(0),
            )
            if self.optimizer == "sgd":
                speed = keep * speed + gradient + decay * weights
                weights -= lr * speed
            else:
                speed = keep * speed + (1 - keep) * gradient
                square = 0.99 * square + 0.01 * gradient**2
                size = np.sqrt(square / (1 - 0.99**step)) + 1e-8
                weights -= lr * (speed / size + decay * weights)
        return weights, speed, square, done + steps

    def score(self, state, split):
        (x, y), (a, b) = self.splits[split], self.layers(state[0])
        out = np.maximum(x @ a[:-1] + a[-1], 0) @ b[:-1] + b[-1]
        if not np.isfinite(out).all():
            return np.nan
        if self.classes:
            return 100 * float(np.mean(out.argmax(axis=1) != y))
        return float(np.sqrt(np.mean((out[:, 0] * self.unit + self.centre - y) ** 2)))


def split(x, y, train=0.6, val=0.2):
    first, second = int(train * len(y)), int((train + val) * len(y))
    parts = {"train": slice(first), "val": slice(first, second), "test": slice(second, None)}
    return {name: (x[rows], y[rows]) for name, rows in parts.items()}


def weather():
    """Air temperature six hours ahead, at Giessen University's Schwingbach station. RMSE in K."""
    file = locate(SPOTPY + "driver_data_site24.csv", None)
    table = np.loadtxt(file, delimiter=",", skiprows=1, usecols=range(1, 7), encoding="utf-8")
    now = np.arange(24, len(table) - 6, 5)
    angles = 2 * np.pi * now[:, None] / [24, 24 * 365.25]
    past = [table[now - lag] for lag in (0, 3, 18)]
    x = np.hstack([*past, np.sin(angles), np.cos(angles)])
    return Network(split(x, table[now + 6, 4]), "adamw", steps=16)


def river():
    """The Fulda's flow from the weather of the weeks before. RMSE in m³/s."""
    file = locate(SPOTPY + "fulda_climate.csv", None)
    table = np.loadtxt(file, delimiter=",", skiprows=1, usecols=(3, 4, 5), encoding="utf-8")
    sums, now = np.cumsum(table[:, :2], axis=0), np.arange(64, len(table))
    lags = (0, 1, 2, 3, 4, 6, 8, 16, 32, 64)
    x = np.hstack([sums[now - a] - sums[now - b] for a, b in pairwise(lags)])
    return Network(split(x, table[now, 2]), "adamw")


def digits():
    """The UCI's handwritten digits, as scikit-learn ships them. Error in %."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(y))
    return Network(split(x[order], y[order], train=0.3, val=0.3), "sgd", classes=10, steps=16)


def mnist1d():
    """Greydanus's synthetic MNIST-1D, generated here. Error in %."""
    from mnist1d.data import get_dataset_args, make_dataset

    args = get_dataset_args()
    args.num_samples = 7000
    made = make_dataset(args)
    x, y = (np.concatenate([made[name], made[f"{name}_test"]]) for name in "xy")
    return Network(split(x, y, train=4 / 7, val=1 / 7), "sgd", classes=10)


class Quadratic:
    """The noisy quadratic model (Wu et al. 2018), by its exact expected loss."""

    space = {"lr": log(1e-3, 1.9)}
    curvature = 1 / np.arange(1, 1001)

    def train(self, state, params, seed, share):
        squares, lr = np.ones(1000) if state is None else state, params["lr"]
        shrink = (1 - lr * self.curvature) ** 2
        floor, left = lr**2 * self.curvature / 4 / (1 - shrink), shrink ** (60 * share)
        return floor + (squares - floor) * left

    def score(self, state, split):
        return float(self.curvature @ state / 2)


class Pendulum:
    """Swinging a weak pendulum up, by evolution strategies on a small policy. Episode cost."""

    space = {"lr": log(0.01, 3), "sigma": log(0.02, 2), "friction": log(0.1, 1)}
    pairs, starts, rounds = 12, 6, 2

    def costs(self, policies, starts):
        angle, spin = (np.tile(each, (len(policies), 1)) for each in starts)
        w, total = policies.T[:, :, None].astype("f4"), 0
        for _ in range(40):
            sin, cos = np.sin(angle), np.cos(angle)
            push = (
                sin * (w[0] + w[1] * cos) + spin * (w[2] + w[3] * cos + w[4] * spin * spin / 16) / 2
            )
            total += 1 - cos
            spin = np.clip(spin + 1.5 * sin + 0.6 * np.tanh(push), -8, 8)
            angle = angle + 0.1 * spin
        return total.mean(axis=1)

    def draw(self, rng, count):
        return rng.uniform(-np.pi, np.pi, count).astype("f4"), rng.uniform(-1, 1, count).astype(
            "f4"
        )

    def train(self, state, params, seed, share):
        rng = np.random.default_rng(seed)
        policy, speed = (rng.normal(0, 0.1, 5), np.zeros(5)) if state is None else state
        for _ in range(round(self.rounds * share)):
            noise = rng.standard_normal((self.pairs, 5))
            tried = policy + params["sigma"] * np.vstack([noise, -noise])
            costs = self.costs(tried, self.draw(rng, self.starts))
            slope = (costs[: self.pairs] - costs[self.pairs :]) @ noise / self.pairs
            speed = (1 - params["friction"]) * speed + slope / (costs.std() + 1e-6)
            policy = policy - params["lr"] * speed
        return policy, speed

    def score(self, state, split):
        seed, count = (1, 64) if split == "val" else (2, 1024)
        return float(self.costs(state[0][None], self.draw(np.random.default_rng(seed), count))[0])


class CartPole(Pendulum):
    """Keeping a pole upright and its cart in the middle, by the same method. Episode cost."""

    def costs(self, policies, starts):
        angle, place = (np.tile(each, (len(policies), 1)) for each in starts)
        angle, spin, speed = angle / 10, 0 * angle, 0 * angle
        w, total, is_up = policies.T[:, :, None].astype("f4"), 0, True
        for _ in range(50):
            push = 10 * np.tanh(
                w[0] * angle + w[1] * spin / 4 + w[2] * place / 4 + w[3] * speed / 4
            )
            spin = spin + 0.05 * (15 * np.sin(angle) - 1.5 * push * np.cos(angle))
            speed = speed + 0.05 * push
            angle, place = angle + 0.05 * spin, place + 0.05 * speed
            is_up &= np.abs(angle) < 1
            total += np.where(is_up, np.minimum(4 * angle**2 + place**2 / 4, 1), 1)
        return total.mean(axis=1)


TUNING = {"quadratic": Quadratic, "river": river, "cart-pole": CartPole}
REPORTING = {"weather": weather, "digits": digits, "MNIST-1D": mnist1d, "pendulum": Pendulum}


@cache
def task_named(name):
    return (TUNING | REPORTING)[name]()
