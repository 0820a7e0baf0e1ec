"""The schedulers that a sweep can name. To add one, write its class here, with `@_declared`."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator

from firnline.core.config.choices import all_leaves
from firnline.core.config.document import Problem
from firnline.core.config.params import decay_of, is_searched, leaves
from firnline.core.config.resources import Resources
from firnline.core.config.values import lowered
from firnline.core.errors import FirnlineError
from firnline.train.lineage.models import Checkpoint
from firnline.train.search import short_horizon, widths
from firnline.train.search.scheduler import TUNING, Exploits, Scheduler
from firnline.train.search.space import Point, Space
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import SweepConfig

SCHEDULERS: dict[str | None, Scheduler] = {}


def _declared(kind: type[Scheduler]) -> type[Scheduler]:
    SCHEDULERS[kind.name] = kind()
    return kind


@_declared
class SingleCall(Scheduler):
    name, title = None, "one call"
    is_population = is_search = False

    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        needs = f"needs a `scheduler:` ({', '.join(_NAMES)}). To try listed values, use `grid:`."
        for key in ("population", "generations"):
            if (getattr(sweep, key) or 1) > 1:
                yield (key,), needs
        for key in ("survivors", "fresh"):
            if getattr(sweep, key):
                yield (key,), needs
        if sweep.start:
            instead = "In place of `samples:` use `tpe`, whose trials need not resume either."
            yield ("start",), f"{needs} {instead}"
        if sweep.variant in ("mutate", "inherit"):
            yield ("variant",), needs
        for name, param in leaves(sweep.params).items():
            if any(decay_of(inner) for _, inner in all_leaves({name: param})):
                yield ("params", name), "a `decay` spans generations, so it needs a `scheduler:`."
            elif is_searched(param):
                draws = "For a run per random draw, add `samples:`."
                yield ("params", name), f"a search space {needs} {draws}"
        if sweep.resources.nodes > 1 and not sweep.resolved().rllib:
            yield ("resources", "nodes"), "a single call runs on one node. Remove `nodes`."

    def resolved(self, sweep: SweepConfig) -> SweepConfig:
        return super().resolved(sweep).model_copy(update={"population": None, "generations": None})

    def usual_variant(self, sweep: SweepConfig) -> str:
        return "each"

    def seed(self, settings: RunSettings, generation: int, trial: str) -> int:
        """The sweep's own, as a grid over `seed` leads one to expect."""
        return settings.seed


@_declared
class Random(Scheduler):
    name, title = "random", "control"
    is_control = True

    def uses_planned_length(self, sweep: SweepConfig) -> bool:
        return bool(sweep.survivors) or super().uses_planned_length(sweep)

    def width(self, settings: SweepConfig, generation: int) -> int:
        return widths.spread_evenly(settings, generation)


@_declared
class Halving(Scheduler):
    name, title = "halving", "halving"

    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        yield from super().problems(sweep)
        if sweep.population == 1:
            yield ("population",), "one trial leaves nothing to choose from. Use 2 or more."

    def usual_survivors(self, population: int) -> dict[int, int]:
        return widths.by_thirds(population)


@_declared
class Tpe(Scheduler):
    name, title = "tpe", "TPE"
    is_fresh = True

    def new_points(
        self, settings: RunSettings, space: Space, past: Sequence[Checkpoint], indices: range
    ) -> list[Point]:
        from firnline.train.search import tpe

        return tpe.propose(settings, space, past, indices)


class _Exploiting(Scheduler):
    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        yield from super().problems(sweep)
        if sweep.population == 1:
            yield ("population",), "one trial has no other to exploit. Use 2 or more."

    def exploits_after(self, settings: SweepConfig, generation: int) -> bool:
        every = settings.exploit_every or 1
        first = max(settings.burn_in or 0, every)
        return generation >= first and (generation - first) % every == 0

    def warnings(self, settings: RunSettings, past: Sequence[Checkpoint]) -> list[str]:
        return short_horizon.signs(settings, past)


@_declared
class Pbt(_Exploiting):
    name, title = "pbt", "PBT"
    tuning = TUNING

    def exploits(
        self, settings: RunSettings, space: Space, past: Sequence[Checkpoint], among: Sequence[str]
    ) -> Exploits:
        from firnline.train.search import tune_schedulers

        return tune_schedulers.by_pbt(settings, space, past, among)


@_declared
class Pb2(_Exploiting):
    name, title = "pb2", "PB2"
    tuning = ("quantile", "exploit_every", "burn_in")
    # Its model learns only from new settings, so it gains from replacing more than PBT.
    usual_quantile = 0.5

    def exploits(
        self, settings: RunSettings, space: Space, past: Sequence[Checkpoint], among: Sequence[str]
    ) -> Exploits:
        from firnline.train.search import tune_schedulers

        return tune_schedulers.by_pb2(settings, space, past, among)


@_declared
class Refit(Scheduler):
    """One trial, for `params_from` with generations. No config names it."""

    name, title = "refit", "refit"
    is_search = False

    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        if not sweep.metric:
            yield ("metric",), "missing. It picks the best generation, as in `metric: val_loss`."
        elif not sweep.mode:
            yield ("mode",), f"missing. Say whether {sweep.metric} should be `min` or `max`."
        spaces = {name: param for name, param in leaves(sweep.params).items() if is_searched(param)}
        alone = {"generations": None, "params": spaces, "resources": Resources()}
        yield from SingleCall().problems(sweep.model_copy(update=alone))

    def resolved(self, sweep: SweepConfig) -> SweepConfig:
        return super().resolved(sweep).model_copy(update={"population": 1})

    def usual_variant(self, sweep: SweepConfig) -> str:
        return "each"


_NAMES = tuple(sorted(name for name in SCHEDULERS if name and name != Refit.name))


class SweepEntry(SweepConfig):
    """An entry of `sweeps:`."""

    scheduler: Annotated[Literal[_NAMES] | None, BeforeValidator(lowered)] = None  # type: ignore[valid-type]
    """Left out, the trainer is called once, without Ray."""


def scheduler_of(sweep: SweepConfig) -> Scheduler:
    if sweep.scheduler not in SCHEDULERS:
        raise FirnlineError(f"There is no scheduler '{sweep.scheduler}'. Upgrade Firnline.")
    return SCHEDULERS[sweep.scheduler]
