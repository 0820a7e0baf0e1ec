"""What a scheduler is: each trial's next step, as a pure function of settings and ledger."""

from collections.abc import Iterator, Sequence

from firnline.config.document import Problem
from firnline.config.runs import RunSettings
from firnline.config.sweeps import SweepConfig
from firnline.lineage.models import Assignment, Checkpoint
from firnline.search.space import Point, Space, derive_seed

TUNING = ("quantile", "resample_probability", "factors")
"""The settings that only some schedulers use."""

Exploits = dict[str, tuple[Checkpoint, Point]]
"""For each trial that is replaced: the checkpoint that it takes, and its new settings."""


class Scheduler:
    """As it stands, a population in which every trial keeps to itself."""

    name: str | None
    """As the config spells it."""
    title: str
    version = 1
    """Raise it when a decision changes; the golden test fails until you do. No key moves."""
    tuning: tuple[str, ...] = ()
    """Those of `TUNING` that it uses."""
    is_population = True
    """Whether it has trials and generations, so that calls start from each other's checkpoints."""
    is_control = False

    def problems(self, sweep: SweepConfig) -> Iterator[Problem]:
        if sweep.metric and not sweep.mode:
            yield ("mode",), f"missing. Say whether {sweep.metric} should be `min` or `max`."
        for key, example in ("population", 4), ("generations", 6), ("metric", "val_loss"):
            if getattr(sweep, key) is None:
                yield (key,), f"missing. A scheduler needs it, as in `{key}: {example}`."
        if len(sweep.start) > (sweep.population or len(sweep.start)):
            yield ("start",), "more starting points than trials. Raise `population`."

    def resolved(self, sweep: SweepConfig) -> SweepConfig:
        """With implied settings filled in, and those that have no effect at their defaults."""
        update = {n: SweepConfig.model_fields[n].default for n in TUNING if n not in self.tuning}
        if sweep.windows and not sweep.variant:
            update["variant"] = self.usual_variant(sweep)
        return sweep.model_copy(update=update)

    def usual_variant(self, sweep: SweepConfig) -> str:
        return "mutate" if sweep.trainer == "forecast" else "inherit"

    def decide(
        self, settings: RunSettings, generation: int, past: Sequence[Checkpoint]
    ) -> list[Assignment]:
        """`past` holds all earlier generations, by generation and then by trial."""
        space = Space(settings)
        latest = {checkpoint.trial_id: checkpoint for checkpoint in past}
        # Without exploits, a trial that failed tries again from its own last good checkpoint.
        sources = {c.trial_id: c.id for c in past if c.status == "ok"}
        points: dict[str, Point] = {
            trial: space.point(latest[trial].params, latest[trial].variant)
            if trial in latest
            else space.first_point(index)
            for index, trial in enumerate(settings.trial_ids)
        }
        for trial, (donor, point) in (self.exploits(settings, space, past) if past else {}).items():
            sources[trial], points[trial] = donor.id, point
        return [
            Assignment(
                trial_id=trial,
                generation=generation,
                parent_id=sources.get(trial),
                params=space.params(point),
                variant=space.variant(point),
                seed=self.seed(settings, generation, trial),
            )
            for trial, point in points.items()
        ]

    def exploits(self, settings: RunSettings, space: Space, past: Sequence[Checkpoint]) -> Exploits:
        return {}

    def seed(self, settings: RunSettings, generation: int, trial: str) -> int:
        return derive_seed(settings.seed, generation, trial)

    def possible_sources(self, healthy: Sequence[Checkpoint], generation: int) -> set[str]:
        """The checkpoints that a call after `generation` may start from."""
        return set({checkpoint.trial_id: checkpoint.id for checkpoint in healthy}.values())
