"""Optuna's TPE proposes each round of fresh trials. This is the one module that imports Optuna.

A new study is told the whole ledger for each round, so no state exists for a crash to lose.
"""

import random
from collections.abc import Container, Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import FrozenTrial, TrialState, create_trial

from firnline.core.checksums import digest
from firnline.train.lineage import family
from firnline.train.lineage.models import Checkpoint
from firnline.train.search.space import Dimension, Point, Space, derive_seed
from firnline.train.settings.runs import RunSettings

BLIND_TRIALS = 8
"""Rounds are drawn like the control's until this many trials have ended."""
_MOST_ASKS = 5
_MOST_REDRAWS = 50

optuna.logging.set_verbosity(optuna.logging.WARNING)


def propose(
    settings: RunSettings, space: Space, past: Sequence[Checkpoint], indices: range
) -> list[Point]:
    """`indices` number the round's trials among all of the run."""
    if len(past) < BLIND_TRIALS or all(each.status != "ok" for each in past):
        return [space.first_point(index) for index in indices]
    seed = derive_seed(settings.seed, "tpe", indices.start)
    # With the constant liar, a round's proposals keep away from each other.
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True
    )
    study = optuna.create_study(sampler=sampler, direction="maximize")
    study.add_trials(_ended(settings, space, each) for each in past)
    outcomes = [(space.point(each), each.status == "ok") for each in past]
    tried = {_identity(space, point) for point, _ in outcomes}
    points = []
    for index in indices:
        point = space.first_point(index)
        if index >= len(settings.start):
            point |= _away_from_failures(study, space, outcomes)
            point = _untried(space, point, tried, derive_seed(seed, index))
        tried.add(_identity(space, point))
        points.append(point)
    return points


def _ended(settings: RunSettings, space: Space, call: Checkpoint) -> FrozenTrial:
    """Optuna ignores a failed trial. It ranks a pruned one last, and so keeps away from it."""
    point, is_ok = space.point(call), call.status == "ok"
    used = [d for d in space.dimensions if d.is_used_at(point)]
    places = {d.name: d.index(point[d.name]) for d in used if d.kind == "choice"}
    return create_trial(
        params={d.name: point[d.name] for d in used} | places,
        distributions={d.name: _distribution(d) for d in used},
        state=TrialState.COMPLETE if is_ok else TrialState.PRUNED,
        value=family.score(call, settings.metric, settings.mode) if is_ok else None,
    )


def _distribution(d: Dimension) -> BaseDistribution:
    """A choice is given by its place in the list, since Optuna takes only plain values."""
    if d.kind == "choice" and d.ordered:
        return IntDistribution(0, len(d.values) - 1)
    if d.kind == "choice":
        return CategoricalDistribution(range(len(d.values)))
    low, high = d.values
    if d.kind == "int":
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=d.kind == "loguniform")


def _away_from_failures(
    study: optuna.Study, space: Space, outcomes: list[tuple[Point, bool]]
) -> Point:
    """To TPE a failure is no worse than a middling score. So ask again where the nearest failed."""
    for _ in range(_MOST_ASKS):
        trial = study.ask()
        point = _point_of(trial, space)
        _, has_worked = min(outcomes, key=lambda outcome: _distance(space, point, outcome[0]))
        if has_worked:
            break
        study.tell(trial, state=TrialState.FAIL)
    return point


def _distance(space: Space, point: Point, other: Point) -> float:
    def apart(d: Dimension) -> float:
        if d.ordered:
            return d.to_unit(point[d.name]) - d.to_unit(other[d.name])
        return float(point[d.name] != other[d.name])

    return sum(apart(d) ** 2 for d in space.dimensions if d.is_used_at(point))


def _point_of(trial: optuna.Trial, space: Space) -> Point:
    """A choice comes before the spaces in its options, so only the chosen option's are asked."""
    point: Point = {}
    for d in space.dimensions:
        if d.is_used_at(point):
            value = _suggest(trial, d.name, _distribution(d))
            point[d.name] = d.values[value] if d.kind == "choice" else d.clip(value)
    return point


def _suggest(trial: optuna.Trial, name: str, kind: BaseDistribution) -> Any:
    if isinstance(kind, CategoricalDistribution):
        return trial.suggest_categorical(name, kind.choices)
    if isinstance(kind, IntDistribution):
        return trial.suggest_int(name, kind.low, kind.high)
    assert isinstance(kind, FloatDistribution)
    return trial.suggest_float(name, kind.low, kind.high, log=kind.log)


def _untried(space: Space, point: Point, tried: Container[str], seed: int) -> Point:
    """Among few values TPE repeats its best. Then one setting after another is drawn afresh."""
    rng, other = random.Random(seed), dict(point)
    for _ in range(_MOST_REDRAWS if space.dimensions else 0):
        if _identity(space, other) not in tried:
            return other
        d = rng.choice(space.dimensions)
        other[d.name] = d.from_unit(rng.random())
    return point


def _identity(space: Space, point: Point) -> str:
    return digest([space.params(point, 1), space.variant(point)])
