"""Faults in a sweep's `task:` and `average_over:`."""

from collections.abc import Iterator
from typing import Any

from firnline.core.config.document import Problem
from firnline.core.config.params import is_searched, leaves
from firnline.core.errors import suggest
from firnline.train.choice.axes import CASE, is_among
from firnline.train.settings.sweeps import NOT_IN_KEY, SweepConfig
from firnline.train.settings.variants import variant_axes


def check_axes(sweep: SweepConfig, variants: list[dict[str, Any]]) -> Iterator[Problem]:
    """Whether a param is there is checked for the whole grid, since only some runs may have it."""
    settings = [name for name, own in SweepConfig.attributes().items() if own not in NOT_IN_KEY]
    of_variants = [f"variant.{name}" for name in (variants[0] if variants else ())]
    known = [*settings, *of_variants, *(name.removeprefix("variant.") for name in of_variants)]
    searched = [f"params.{name}" for name, p in leaves(sweep.params).items() if is_searched(p)]
    if sweep.variant != "each":
        searched += [f"variant.{name}" for name in variant_axes(variants) if name != "fold"]
    for key in ("task", "average_over"):
        for name in getattr(sweep, key) or ():
            group = name.partition(".")[0]
            if key == "average_over" and name in (sweep.task or ()):
                yield (key,), f"`task` names {name} too. Keep it in one of the two."
            elif key == "average_over" and name in (CASE, "sample", "params", "variant"):
                yield (key,), f"`{name}` is what sets the settings apart. Name single axes."
            elif key == "average_over" and any(is_among(axis, [name]) for axis in searched):
                mend = "List its values under `grid:`, or for windows use `variant: each`."
                yield (key,), f"{name} is searched within a run, so no runs differ in it. {mend}"
            elif group in (*settings, CASE, "sample") or name in known:
                continue
            elif variants or not sweep.windows:
                advice = f"For a param write params.{name}. {suggest(name, known)}"
                yield (key,), f"'{name}' is no axis of this sweep. {advice}"
