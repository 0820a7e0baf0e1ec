"""What a scheduler is: each trial's next step, as a pure function of settings and ledger."""

from collections.abc import Iterator, Sequence
from typing import Any

from firnline.core.config.choices import all_leaves
from firnline.core.config.document import Problem
from firnline.core.config.params import decay_of, leaves
from firnline.train.lineage import family
from firnline.train.lineage.models import Assignment, Checkpoint
from firnline.train.search import widths
from firnline.train.search.following import following
from firnline.train.search.space import Point, Space, derive_seed
from firnline.train.settings.runs import RunSettings
from firnline.train.settings.sweeps import SweepConfig

TUNING = ("quantile", "resample_probability", "factors", "exploit_every", "burn_in")
"""The settings that only some schedulers use."""

Exploits = dict[str, tuple[Checkpoint, Point]]
"""For each trial that is replaced: the checkpoint that it takes, and its new settings."""


def has_decay(sweep: SweepConfig) -> bool:
    return any(decay_of(param) for _, param in all_leaves(sweep.params))


class Scheduler:
    """As it stands, a population in which every trial keeps to itself, and the best survive."""

    name: str | None
    """As the config spells it."""
    title: str
    tuning: tuple[str, ...] = ()
    """Those of `TUNING` that it uses."""
    usual_quantile: float | None = None
    """Its own default, if it has one."""
    is_population = True
    """Whether it has trials and generations."""
    is_search = True
    """Whether it chooses among trials."""
    is_control = False
    is_fresh = False
    """Whether each generation is a round of new trials, whatever the sweep says."""

    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        if sweep.metric and not sweep.mode:
            yield ("mode",), f"missing. Say whether {sweep.metric} should be `min` or `max`."
        for key, example in ("population", 4), ("generations", 6), ("metric", "val_loss"):
            if getattr(sweep, key) is None:
                yield (key,), f"missing. A scheduler needs it, as in `{key}: {example}`."
        if sweep.fresh or self.is_fresh:
            yield from self._problems_of_fresh_trials(sweep)
        elif len(sweep.start) > (sweep.population or len(sweep.start)):
            yield ("start",), "more starting points than trials. Raise `population`."
        if sweep.samples:
            yield ("samples",), "a scheduler draws `population` trials. Remove this, or it."
        yield from widths.problems(sweep)

    def _problems_of_fresh_trials(self, sweep: SweepConfig) -> Iterator[Problem]:
        once = "each trial here is a single call"
        if not (self.is_fresh or self.is_control):
            yield ("fresh",), f"`{self.name}` resumes its trials. Remove this, or use `tpe`."
            return
        if sweep.survivors:
            yield ("survivors",), f"{once}, so none goes on. Remove this."
        for name, param in leaves(sweep.params).items():
            if any(decay_of(inner) for _, inner in all_leaves({name: param})):
                fault = f"a `decay` spans generations, and {once}. Let the trainer lower it."
                yield ("params", name), fault

    def resolved(self, sweep: SweepConfig) -> SweepConfig:
        """With implied settings filled in, and those that have no effect at their defaults."""
        update: dict[str, Any] = {"quantile": self.quantile(sweep)}
        if sweep.exploit_every == 1:
            update["exploit_every"] = None
        if (sweep.burn_in or 0) <= (sweep.exploit_every or 1):
            update["burn_in"] = None
        update |= {n: SweepConfig.model_fields[n].default for n in TUNING if n not in self.tuning}
        if sweep.windows and not sweep.variant:
            update["variant"] = self.usual_variant(sweep)
        update["fresh"] = sweep.fresh or self.is_fresh
        if update["fresh"] and sweep.windows and sweep.variant != "each":
            update["variant"] = "inherit"  # No weights meet a second variant.
        survivors = sweep.survivors or self.usual_survivors(sweep.population or 1)
        update["survivors"] = dict(sorted(survivors.items())) or None
        planned = sweep.decay_over or sweep.generations
        update["decay_over"] = planned if self.uses_planned_length(sweep) else None
        return sweep.model_copy(update=update)

    def quantile(self, sweep: SweepConfig) -> float:
        is_written = "quantile" in sweep.model_fields_set
        return sweep.quantile if is_written else self.usual_quantile or sweep.quantile

    def usual_variant(self, sweep: SweepConfig) -> str:
        return "mutate" if sweep.trainer == "forecast" else "inherit"

    def usual_survivors(self, population: int) -> dict[int, int]:
        return {}

    def uses_planned_length(self, sweep: SweepConfig) -> bool:
        """Whether its decisions depend on `decay_over`."""
        return has_decay(sweep)

    def width(self, settings: SweepConfig, generation: int) -> int:
        """How many trials a generation has. It never rises."""
        return widths.width(settings, generation)

    def exploits_after(self, settings: SweepConfig, generation: int) -> bool:
        return False

    def decides_after(self, settings: SweepConfig, generation: int) -> bool:
        """Whether any trial's next step depends on the other trials' results."""
        is_cut = self.width(settings, generation + 1) < self.width(settings, generation)
        return settings.fresh or is_cut or self.exploits_after(settings, generation)

    def complete_generations(self, settings: SweepConfig, past: Sequence[Checkpoint]) -> int:
        """`past` is by generation. Some trials may be ahead of the others."""
        generation = calls = 0
        while True:
            calls += self.width(settings, generation + 1)
            if calls > len(past) or past[calls - 1].generation != generation + 1:
                return generation
            generation += 1

    def decide(
        self, settings: RunSettings, generation: int, past: Sequence[Checkpoint]
    ) -> list[Assignment]:
        """`past` holds all earlier generations, by generation and then by trial."""
        space, width = Space(settings), self.width(settings, generation)
        if settings.fresh or not past:
            indices = range(len(past), len(past) + width)
            points = self.new_points(settings, space, past, indices)
            return [
                self._assign(settings, space, settings.trial_id(index), generation, None, point)
                for index, point in zip(indices, points, strict=True)
            ]

        def rank(c: Checkpoint) -> tuple[bool, float]:
            return c.status != "ok", -family.score(c, settings.metric, settings.mode)

        ranked = sorted((c for c in past if c.generation == generation - 1), key=rank)
        steps = {
            c.trial_id: (_source_after(c), space.point(c))
            for c in sorted(ranked[:width], key=lambda c: c.trial_id)
        }
        if self.exploits_after(settings, generation - 1):
            for trial, (donor, point) in self.exploits(settings, space, past, list(steps)).items():
                steps[trial] = donor.id, point
        return [
            self._assign(settings, space, trial, generation, *step) for trial, step in steps.items()
        ]

    def new_points(
        self, settings: RunSettings, space: Space, past: Sequence[Checkpoint], indices: range
    ) -> list[Point]:
        """The settings of trials that have no source. `indices` count all trials of the run."""
        return [space.first_point(index) for index in indices]

    def carry_on(self, settings: RunSettings, latest: Checkpoint) -> Assignment:
        """What `decide` will give this trial, where `decides_after` its generation is false."""
        space = Space(settings)
        step = _source_after(latest), space.point(latest)
        return self._assign(settings, space, latest.trial_id, latest.generation + 1, *step)

    def exploits(
        self, settings: RunSettings, space: Space, past: Sequence[Checkpoint], among: Sequence[str]
    ) -> Exploits:
        """`among` are the trials that go on."""
        return {}

    def seed(self, settings: RunSettings, generation: int, trial: str) -> int:
        return derive_seed(settings.seed, generation, trial)

    def possible_sources(self, settings: SweepConfig, past: Sequence[Checkpoint]) -> set[str]:
        """The checkpoints that a call after the last generation of `past` may start from."""
        if settings.fresh:
            return set()
        last = [c for c in past if c.generation == past[-1].generation]
        if self.exploits_after(settings, past[-1].generation):
            last = [c for c in last if c.status == "ok"]
        return set(filter(None, map(_source_after, last)))

    def warnings(self, settings: RunSettings, past: Sequence[Checkpoint]) -> list[str]:
        """About how a finished search went."""
        return []

    def _assign(
        self,
        settings: RunSettings,
        space: Space,
        trial: str,
        generation: int,
        source: str | None,
        point: Point,
    ) -> Assignment:
        own = Assignment(
            trial_id=trial,
            generation=generation,
            parent_id=source,
            params=space.params(point, generation),
            variant=space.variant(point),
            seed=self.seed(settings, generation, trial),
            undecayed=space.undecayed(point),
        )
        return following(settings.schedule, own) if settings.schedule else own


def _source_after(latest: Checkpoint) -> str | None:
    """A trial that failed, and is not replaced, tries again from where that call started."""
    return latest.id if latest.status == "ok" else latest.parent_id
