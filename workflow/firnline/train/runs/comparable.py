"""A search must choose between scores of one task, on the same cells and in the same units."""

from typing import Any

from firnline.compute.jobs.job import Job
from firnline.core.checks.commands import UNLIKE_TASKS
from firnline.core.records.layout import ASKED_FOR_PHYSICAL
from firnline.train.calls.call import Context
from firnline.train.lineage.run import taken_over
from firnline.train.settings.sweeps import BUILT_IN
from firnline.train.settings.variants import variant_axes

_SAMPLED_WINDOWS = 8


def units_may_differ(job: Job, context: Context) -> bool:
    """Whether the run's transforms give the targets other values, which its trainer may score."""
    settings, windows = context.settings, context.windows
    transforms = variant_axes(settings.variants).get("transform", [])
    if not (transforms and windows and windows.stage.has_windows):
        return False

    import numpy as np  # It would add a fifth to the start of every job.

    def targets(transform: Any) -> np.ndarray:
        variant = settings.variants[0] | {"transform": transform}
        data = windows.stage.data(windows.folder, variant, test=False, is_local=False, seed=0)
        assert data
        return data.gather_targets(next(data.val.pointer_batches(_SAMPLED_WINDOWS, shuffle=True)))

    first, *others = map(targets, transforms)
    if any((np.isnan(first) != np.isnan(other)).any() for other in others):
        job.checks.refuse(
            UNLIKE_TASKS,
            "The variants' `transform` masks other cells of the targets, so the easiest cells "
            "would win the search. Mask the same, or use `variant: each`.",
        )
    # A reward comes from the environment, and the built-in trainers score physical values.
    if settings.trainer in BUILT_IN or settings.rllib:
        return False
    return not all(np.array_equal(first, other, equal_nan=True) for other in others)


def require_physical_scores(job: Job) -> None:
    """After the first generation, and so before the search has chosen anything."""
    mark, taken = job.folder.path / ASKED_FOR_PHYSICAL, taken_over(job.folder.path)
    if taken and (job.folder.results / taken.run / ASKED_FOR_PHYSICAL).exists():
        mark.touch()
    if not mark.exists():
        job.checks.refuse(
            UNLIKE_TASKS,
            "The variants differ in `transform`, and the trainer was not seen to ask for physical "
            "values. A score on transformed targets would pick the smallest units. Score "
            "`data.physical(forecasts, pointers)` against `data.truth(pointers)`, or use "
            "`variant: each`.",
        )
