"""A network with one hidden layer, trained in plain NumPy so that a call takes milliseconds."""

from dataclasses import dataclass

import numpy as np

# Slicing these is much quicker than drawing afresh in each call.
_NORMAL = np.random.default_rng(0).standard_normal(2**19, "f4")
_UNIFORM = np.random.default_rng(1).random(2**19, "f4")


def log(low, high):
    return {"loguniform": [low, high]}


def _drawn(pool, rng, shape):
    size = np.prod(shape)
    start = rng.integers(len(pool) - size)
    return pool[start : start + size].reshape(shape)


@dataclass(frozen=True)
class State:
    weights: np.ndarray
    speed: np.ndarray
    square: np.ndarray
    """Adam's running mean of squared gradients."""
    steps: int


class Network:
    """Scored by RMSE, or with `classes` by log loss.

    With `drifts`, each batch comes half from a source whose labels improve as training goes on, and
    half from one whose labels get worse. So the best `mix` of the two moves from 0 to 1.

    With `is_biased`, the training targets are off by an amount that drifts from -0.8 to 0.8 of
    their standard deviation. The best `offset` follows it.
    """

    batch, steps_per_call, steps_in_all = 32, 20, 240

    def __init__(
        self, splits, optimizer, classes=None, drifts=False, is_biased=False, changed=False
    ):
        self.optimizer, self.classes = optimizer, classes
        self.drifts, self.is_biased = drifts, is_biased
        self.hidden = 16 if changed else 32
        x, y = splits["train"]
        mean, std = x.mean(axis=0), x.std() if classes else x.std(axis=0)
        self.splits = {
            name: (np.column_stack([(x - mean) / std, np.ones(len(x))]).astype("f4"), y)
            for name, (x, y) in splits.items()
        }
        self.centre, self.unit = (0, 1) if classes else (y.mean(), y.std())
        scaled = np.eye(classes)[y] if classes else (y[:, None] - self.centre) / self.unit
        self.targets = scaled.astype("f4")
        self.shapes = [(x.shape[1] + 1, self.hidden), (self.hidden + 1, classes or 1)]
        self.space = {
            "lr": log(1e-3, 10) if optimizer == "sgd" else log(1e-4, 1),
            "output_rate": log(0.01, 10),  # The output layer's rate, as a multiple of `lr`.
            "friction": log(0.01, 1),  # One less the momentum.
            "weight_decay": log(1e-5, 0.1) if optimizer == "sgd" else log(1e-3, 10),
            "noise": log(0.01, 2),
            "dropout": {"uniform": [0, 0.8]},
        }
        self.space |= {"clip": log(0.03, 10)} if optimizer == "sgd" else {"epsilon": log(1e-6, 1)}
        self.space |= {"smoothing": log(1e-3, 0.7)} if classes else {"huber": log(0.01, 3)}
        if drifts:
            self.space["mix"] = {"uniform": [0, 1]}
        if is_biased:
            self.space["offset"] = {"uniform": [-1, 1]}

    def start(self, seed):
        rng = np.random.default_rng(seed)
        layers = [rng.normal(0, shape[0] ** -0.5, shape).ravel() for shape in self.shapes]
        weights = np.concatenate(layers).astype("f4")
        return State(weights, 0 * weights, 0 * weights, 0)

    def train(self, state, params, seed, share):
        rng, steps = np.random.default_rng(seed), round(self.steps_per_call * share)
        weights, speed, square = state.weights.copy(), state.speed.copy(), state.square.copy()
        gradient, rates = np.empty_like(weights), np.full_like(weights, params["lr"])
        self._layers(rates)[1][:] *= params["output_rate"]
        (a, b), (da, db) = self._layers(weights), self._layers(gradient)
        shrink, keep = np.exp(-rates * params["weight_decay"]), 1 - params["friction"]
        inputs, targets, importance = self._batches(params, rng, steps, state.steps)
        kept = _drawn(_UNIFORM, rng, (steps, self.batch, self.hidden)) >= params["dropout"]
        masks = kept / np.float32(1 - params["dropout"])
        for step, (x, y, mask) in enumerate(zip(inputs, targets, masks, strict=True), 1):
            hidden = x @ a
            mask *= hidden > 0
            hidden *= mask
            error = self._error(hidden @ b[:-1] + b[-1], y, params) * importance
            np.matmul(x.T, error @ b[:-1].T * mask, out=da)
            db[:-1], db[-1] = hidden.T @ error, error.sum(axis=0)
            speed *= keep
            weights *= shrink
            if self.optimizer == "sgd":
                speed += gradient / max(1, np.sqrt(gradient @ gradient) / params["clip"])
                weights -= rates * speed
            else:
                speed += (1 - keep) * gradient
                square = 0.99 * square + 0.01 * gradient**2
                size = np.sqrt(square / (1 - 0.99 ** (state.steps + step))) + params["epsilon"]
                weights -= rates * speed / size
        return State(weights, speed, square, state.steps + steps)

    def score(self, state, split):
        (x, y), (a, b) = self.splits[split], self._layers(state.weights)
        out = np.maximum(x @ a, 0) @ b[:-1] + b[-1]
        if not self.classes:
            return float(np.sqrt(np.mean((out[:, 0] * self.unit + self.centre - y) ** 2)))
        out -= out.max(axis=1, keepdims=True)
        return float(np.mean(np.log(np.exp(out).sum(axis=1)) - out[np.arange(len(y)), y]))

    def _layers(self, flat):
        """Views of it, each with its biases in the last row."""
        cut = self.shapes[0][0] * self.hidden
        return flat[:cut].reshape(self.shapes[0]), flat[cut:].reshape(self.shapes[1])

    def _batches(self, params, rng, steps, steps_done):
        """Inputs, targets, and how much each row of a batch counts."""
        rows = rng.integers(len(self.targets), size=(steps, self.batch))
        inputs = self.splits["train"][0][rows]
        inputs += params["noise"] * _drawn(_NORMAL, rng, inputs.shape)
        inputs[..., -1] = 1
        importance = np.ones(self.batch)
        done = (steps_done + steps / 2) / self.steps_in_all
        if self.drifts:
            wrong = rng.random(rows.shape) < np.repeat([1 - done, done], self.batch // 2)
            rows = np.where(wrong, rng.integers(len(self.targets), size=rows.shape), rows)
            importance = 2 * np.repeat([params["mix"], 1 - params["mix"]], self.batch // 2)
        targets = self.targets[rows]
        if self.is_biased:
            targets += 0.8 * (2 * done - 1) - params["offset"]
        if self.classes:
            targets += params["smoothing"] * (1 / self.classes - targets)
        return inputs, targets, (importance[:, None] / self.batch).astype("f4")

    def _error(self, out, y, params):
        """The loss's gradient at the outputs."""
        if not self.classes:
            return np.minimum(np.maximum(out - y, -params["huber"]), params["huber"])
        out = np.exp(out - out.max(axis=1, keepdims=True))
        return out / out.sum(axis=1, keepdims=True) - y
