"""What each trial does next, as a pure function of the settings and the ledger so far."""

from collections.abc import Sequence

from firnline.lineage.models import Assignment, Checkpoint
from firnline.training.settings import RunSettings
from firnline.training.space import Point, Space, derive_seed


def decide(settings: RunSettings, generation: int, past: Sequence[Checkpoint]) -> list[Assignment]:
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
    if past and settings.scheduler in ("pbt", "pb2"):
        from firnline.training.schedulers import exploit_and_explore

        for trial, (donor, point) in exploit_and_explore(settings, space, past).items():
            sources[trial], points[trial] = donor.id, point
    return [
        Assignment(
            trial_id=trial,
            generation=generation,
            parent_id=sources.get(trial),
            params=space.params(point),
            variant=space.variant(point),
            # A single call gets the sweep's own seed, as a grid over `seed` leads one to expect.
            seed=derive_seed(settings.seed, generation, trial)
            if settings.scheduler
            else settings.seed,
        )
        for trial, point in points.items()
    ]
