"""Each case beside the first: its paired difference, with a 95% interval."""

import statistics
from collections.abc import Callable

from firnline.results.ranking.groups import Difference, Group, finite, half_interval, independent
from firnline.results.ranking.runs import ScoredRun
from firnline.train.choice.axes import CASE


def pair_with_first_case(groups: list[Group]) -> None:
    """Of one table. Sets `difference`, `test_difference` and `notes`."""
    firsts: dict[tuple[str, bool], list[Group]] = {}
    others = []
    for group in groups:
        entrant = group.first.entrant
        if entrant.case is None or entrant.axes.first_case is None or entrant.axes.is_task(CASE):
            continue
        if entrant.case == entrant.axes.first_case:
            firsts.setdefault((entrant.plan.name, group.is_earlier), []).append(group)
        else:
            others.append(group)
    grid_axes = {sweep: _varying(own) for sweep, own in firsts.items()}
    for group in others:
        sweep = group.first.plan.name, group.is_earlier
        candidates = firsts.get(sweep, [])
        axes = [name for name in grid_axes.get(sweep, ()) if name in group.label]
        matching = [c for c in candidates if all(c.label.get(n) == group.label[n] for n in axes)]
        if len(matching) == 1:
            _pair(group, matching[0])
        elif group.finished and not group.is_earlier:
            group.notes.append(_why_none(group, candidates))


def _varying(groups: list[Group]) -> set[str]:
    """The axes on which a case is matched with one of the first case's settings."""
    first = groups[0].label
    return {n for group in groups for n, value in group.label.items() if first.get(n) != value}


def _why_none(group: Group, candidates: list[Group]) -> str:
    run = group.first
    first = f"case={run.entrant.axes.first_case}"
    if candidates:
        return f"No difference is given: no single setting of {first} matches it."
    reason = run.apart or "that has another task. `task:` says which params make one"
    return f"No difference from {first} is given: {reason}."


def _pair(group: Group, first: Group) -> None:
    pairs = group.pairs_with(first)
    if not pairs:
        if group.finished and first.finished:
            group.notes.append(f"No difference is given: {first.title} has other seeds or folds.")
        return
    group.difference = _difference(pairs, first, lambda run: run.value)
    if test := first.first.test:
        group.test_difference = _difference(pairs, first, lambda run: run.tests.get(test.metric))
    if len(pairs) == 1:
        group.notes.append("Its difference rests on one pair of runs, and so has no interval.")
    elif len(pairs) < max(len(group.runs), len(first.runs)):
        group.notes.append(f"Its difference rests on the {len(pairs)} runs that have a pair.")


def _difference(
    pairs: list[tuple[ScoredRun, ScoredRun]],
    first: Group,
    score: Callable[[ScoredRun], float | None],
) -> Difference | None:
    differences = []
    for run, other in pairs:
        own, theirs = score(run), score(other)
        if own is None or theirs is None:
            return None
        differences.append((run.fold, finite(own - theirs)))
    values = independent(differences)
    mean = statistics.mean(values)
    if len(values) == 1:
        return Difference(mean, None, None, first)
    half = half_interval(values)
    return Difference(mean, finite(mean - half), finite(mean + half), first)
