"""Signs that exploits came too often, so that quick gains won over lasting ones."""

import re
import statistics
from collections.abc import Iterator, Sequence
from itertools import groupby

from firnline.core.text import brief
from firnline.train.lineage.models import Checkpoint
from firnline.train.search.space import Space
from firnline.train.settings.runs import RunSettings

_RATE = re.compile(r"(^|[._-])(lr|eta|rate|learning[_-]?rate|step[_-]?size)($|[._-])", re.I)
_NO_RATE = re.compile(r"drop|mask|sampl|noise|decay", re.I)
_COLLAPSE = 10
_FEWEST_GENERATIONS = 8
_FEWEST_TRIALS = 4
# A few rounds of exploits leave one ancestor in any run. That harms only if many more follow.
_USUAL_ROUNDS = 12


def signs(settings: RunSettings, past: Sequence[Checkpoint]) -> list[str]:
    generations = [list(calls) for _, calls in groupby(past, lambda c: c.generation)]
    count = len(generations)
    if count < _FEWEST_GENERATIONS:
        return []
    found = list(_collapsed_rates(Space(settings), generations))
    if count // (settings.exploit_every or 1) > _USUAL_ROUNDS:
        found += _one_ancestor(generations[: count // 4])
    if not found:
        return []
    every = max(count // 6, 2 * (settings.exploit_every or 1))
    return [
        f"The search looks greedy: {', and '.join(found)}. Exploit less often, as with "
        f"`exploit_every: {every}` and a `burn_in`, or use `scheduler: halving` with a `decay`."
    ]


def _collapsed_rates(space: Space, generations: list[list[Checkpoint]]) -> Iterator[str]:
    """Those that fell in the first half of the run, and never came back."""
    half = len(generations) // 2
    rates = [d.name for d in space.mutable if d.ordered and _RATE.search(d.name)]
    for name in (rate for rate in rates if not _NO_RATE.search(rate)):
        medians = [statistics.median(space.point(c)[name] for c in calls) for calls in generations]
        # The first medians tell of the range that was drawn from, not of what the search chose.
        peak = max(medians[2:half])
        if 0 < _COLLAPSE * max(medians[half - 1 :]) < peak:
            fall = f"{brief(float(peak))} to {brief(float(medians[half - 1]))}"
            yield f"the median {name} fell from {fall} by generation {half}"


def _one_ancestor(early: list[list[Checkpoint]]) -> Iterator[str]:
    founders: dict[str | None, str] = {}
    for calls in early:
        founders |= {c.id: founders.get(c.parent_id, c.trial_id) for c in calls}
        left = {founders[c.id] for c in calls}
        if len(left) == 1 and len(calls) >= _FEWEST_TRIALS:
            yield f"by generation {calls[0].generation} every trial descended from {left.pop()}"
            return
