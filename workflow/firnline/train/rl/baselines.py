"""Ways to run the reservoir without learning, to hold the agent against."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from firnline.train.rl.reservoir import EVALUATION_FILL, Dam

Policy = Callable[[int, Any], Any]
"""The release to aim for, given the step's number and the storage before it."""


@dataclass(frozen=True)
class Operation:
    """One episode. `storage` starts with the value before the first step."""

    storage: np.ndarray
    release: np.ndarray
    spill: np.ndarray

    def cost(self, dam: Dam) -> float:
        return float(dam.cost(self.release + self.spill).sum())


def operate(dam: Dam, inflows: np.ndarray, policy: Policy) -> Operation:
    storage, flows = [EVALUATION_FILL * dam.capacity], []
    for step, inflow in enumerate(inflows):
        after, release, spill = dam.balance(storage[-1], inflow, policy(step, storage[-1]))
        storage.append(after)
        flows.append((release, spill))
    return Operation(np.array(storage), *np.array(flows).T)


def standard(dam: Dam) -> Policy:
    """The standard operating policy: meet the demand while there is water."""
    return lambda step, storage: dam.demand


def hedging(dam: Dam, trigger: Any, floor: Any, pool: Any) -> Policy:
    """Ration below the fill `trigger`, down to `floor` of the demand; draw down above `pool`."""

    def policy(step: int, storage: Any) -> Any:
        share = floor + (1 - floor) * np.minimum(storage / (trigger * dam.capacity), 1)
        excess = np.maximum(storage - pool * dam.capacity, 0)
        return np.minimum(share * dam.demand + excess, dam.safe_release)

    return policy


def tuned_hedging(dam: Dam, episodes: Sequence[np.ndarray]) -> Policy:
    """The hedging rule that costs least on these inflows, of a grid that holds the standard one."""
    tenths = np.linspace(0, 1, 11)
    rules = np.array(list(itertools.product(tenths[1:], tenths, tenths[1:]))).T
    policy = hedging(dam, *rules[:, :, None])
    inflows = np.full((max(map(len, episodes)), len(episodes)), np.nan)
    for column, episode in zip(inflows.T, episodes, strict=True):
        column[: len(episode)] = episode
    storage = np.full((rules.shape[1], len(episodes)), EVALUATION_FILL * dam.capacity)
    costs = np.zeros(rules.shape[1])
    for step, inflow in enumerate(inflows):
        storage, release, spill = dam.balance(storage, inflow, policy(step, storage))
        costs += np.nansum(dam.cost(release + spill), axis=1)
    return hedging(dam, *rules[:, costs.argmin()])


def foresight(dam: Dam, inflows: np.ndarray) -> Policy:
    """The exact optimum for one who knows every inflow, and so a bound for every policy.

    Total outflow must stay between the curves of a full and an empty reservoir. With the same
    convex cost at each step, the cheapest path between them is a taut string.
    """
    empty = EVALUATION_FILL * dam.capacity + np.cumsum(inflows)
    outflows: list[float] = []
    released = 0.0
    while (done := len(outflows)) < len(inflows):
        ahead = np.arange(1, len(inflows) - done + 1)
        # For each later step, the steady outflows that reach it empty and full.
        most = (empty[done:] - released) / ahead
        least = most - dam.capacity / ahead
        ceiling, floor = np.minimum.accumulate(most), np.maximum.accumulate(least)
        crossed = np.flatnonzero(floor > ceiling)
        reach = int(crossed[0]) if crossed.size else len(ahead)
        # The string bends towards whatever blocks its way; at the free end, towards the demand.
        wish = (least[reach] + most[reach]) / 2 if crossed.size else dam.demand
        if wish > ceiling[reach - 1]:
            rate, steps = ceiling[reach - 1], int(most[:reach].argmin()) + 1
        elif wish < floor[reach - 1]:
            rate, steps = floor[reach - 1], int(least[:reach].argmax()) + 1
        else:
            rate, steps = wish, reach
        outflows += [max(float(rate), 0.0)] * steps
        released += rate * steps
    return lambda step, storage: outflows[step]
