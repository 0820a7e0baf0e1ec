"""The schedulers that a sweep can name."""

from collections.abc import Iterator, Sequence

from firnline.config.document import Problem
from firnline.config.params import is_searched
from firnline.config.runs import RunSettings
from firnline.config.sweeps import SweepConfig
from firnline.lineage.models import Checkpoint
from firnline.search.scheduler import TUNING, Exploits, Scheduler
from firnline.search.space import Space


class SingleCall(Scheduler):
    name, title = None, "one call"
    is_population = False

    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        needs = "needs a `scheduler:` (pbt, pb2 or random). To try listed values, use `grid:`."
        for key in ("population", "generations"):
            if (getattr(sweep, key) or 1) > 1:
                yield (key,), needs
        if sweep.start:
            yield ("start",), needs
        if sweep.variant in ("mutate", "inherit"):
            yield ("variant",), needs
        for name, param in sweep.params.items():
            if is_searched(param):
                yield ("params", name), f"a search space {needs}"
        if sweep.resources.nodes > 1 and not sweep.resolved().rllib:
            yield ("resources", "nodes"), "a single call runs on one node. Remove `nodes`."

    def resolved(self, sweep: SweepConfig) -> SweepConfig:
        return super().resolved(sweep).model_copy(update={"population": None, "generations": None})

    def usual_variant(self, sweep: SweepConfig) -> str:
        return "each"

    def seed(self, settings: RunSettings, generation: int, trial: str) -> int:
        """The sweep's own, as a grid over `seed` leads one to expect."""
        return settings.seed


class Random(Scheduler):
    name, title = "random", "control"
    is_control = True


class _Exploiting(Scheduler):
    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        yield from super().problems(sweep)
        if sweep.population == 1:
            yield ("population",), "one trial has no other to exploit. Use 2 or more."

    def possible_sources(self, healthy: Sequence[Checkpoint], generation: int) -> set[str]:
        return {checkpoint.id for checkpoint in healthy if checkpoint.generation == generation}


class Pbt(_Exploiting):
    name, title = "pbt", "PBT"
    tuning = TUNING

    def exploits(self, settings: RunSettings, space: Space, past: Sequence[Checkpoint]) -> Exploits:
        from firnline.search import tune_schedulers

        return tune_schedulers.by_pbt(settings, space, past)


class Pb2(_Exploiting):
    name, title = "pb2", "PB2"
    tuning = ("quantile",)

    def exploits(self, settings: RunSettings, space: Space, past: Sequence[Checkpoint]) -> Exploits:
        from firnline.search import tune_schedulers

        return tune_schedulers.by_pb2(settings, space, past)


SCHEDULERS: dict[str | None, Scheduler] = {
    each.name: each for each in (Pbt(), Pb2(), Random(), SingleCall())
}


def scheduler_of(sweep: SweepConfig) -> Scheduler:
    return SCHEDULERS[sweep.scheduler]
