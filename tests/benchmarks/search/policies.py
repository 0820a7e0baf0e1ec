"""Simulated control tasks, learnt by evolution strategies. A score is the cost of an episode."""

import numpy as np

from tests.benchmarks.search.networks import log


class _Evolved:
    """A policy is a linear function of a few features. A changed one lacks the last of them."""

    space = {
        "lr": log(3e-3, 30),
        "noise": log(0.01, 10),
        "friction": log(0.03, 1),
        "weight_decay": log(1e-4, 1),
        "elite": {"uniform": [0.05, 1]},  # The share of the directions that are used.
        "discount": log(3e-3, 0.5),  # What a cost loses in weight with each step.
        "effort": log(0.01, 10),  # The price of pushing, in training only.
    }
    pairs, episodes, size = 12, 6, 5

    def __init__(self, changed=False):
        self.used = np.arange(self.size) < self.size - changed

    def start(self, seed):
        return np.random.default_rng(seed).normal(0, 0.1, self.size), np.zeros(self.size)

    def train(self, state, params, seed, share):
        rng, (policy, speed) = np.random.default_rng(seed), state
        directions = rng.standard_normal((self.pairs, self.size))
        tried = policy + params["noise"] * np.vstack([directions, -directions])
        costs, pushes = self._played(tried, rng, self.episodes)
        weights = (1 - params["discount"]) ** np.arange(len(costs))
        totals = (weights @ (costs + params["effort"] * pushes)).reshape(2, -1)
        best = np.argsort(totals.min(axis=0))[: int(np.ceil(params["elite"] * self.pairs))]
        slope = (totals[0, best] - totals[1, best]) @ directions[best] / len(best)
        speed = (1 - params["friction"]) * speed + slope / (totals[:, best].std() + 1e-6)
        rate = share * params["lr"]
        return policy * np.exp(-rate * params["weight_decay"]) - rate * speed, speed

    def score(self, state, split):
        seed, episodes = (1, 64) if split == "val" else (2, 1024)
        return float(self._played(state[0][None], np.random.default_rng(seed), episodes)[0].sum())

    def _played(self, policies, rng, episodes):
        """The mean cost and squared push, by step and policy."""
        starts = np.tile(rng.uniform(-1, 1, (2, episodes)), len(policies)).astype("f4")
        weights = np.repeat((policies * self.used).T, episodes, axis=1).astype("f4")
        costs, pushes = map(np.array, zip(*self.steps(weights, *starts), strict=True))
        shape = len(costs), len(policies), episodes
        return costs.reshape(shape).mean(axis=2), (pushes**2).reshape(shape).mean(axis=2)


class Pendulum(_Evolved):
    """Swinging a weak pendulum up."""

    def steps(self, w, angle, spin):
        angle = np.pi * angle
        for _ in range(40):
            sin, cos = np.sin(angle), np.cos(angle)
            by_spin = w[2] + w[3] * cos + w[4] * spin * spin / 16
            push = np.tanh(sin * (w[0] + w[1] * cos) + spin * by_spin / 2)
            yield 1 - cos, push
            spin = np.minimum(np.maximum(spin + 1.5 * sin + 0.6 * push, -8), 8)
            angle = angle + 0.1 * spin


class CartPole(_Evolved):
    """Keeping a pole upright and its cart in the middle."""

    def steps(self, w, angle, place):
        angle, spin, speed, is_up = 0.3 * angle, 0, 0, True
        for _ in range(40):
            linear = w[0] * angle + (w[1] * spin + w[2] * place + w[3] * speed) / 4
            push = np.tanh(linear + w[4] * angle * spin * spin)
            spin = spin + 0.75 * (np.sin(angle) - push * np.cos(angle))
            speed = speed + 0.5 * push
            angle, place = angle + 0.05 * spin, place + 0.05 * speed
            is_up &= np.abs(angle) < 1
            yield np.where(is_up, np.minimum(4 * angle**2 + place**2 / 4, 1), 1), push
