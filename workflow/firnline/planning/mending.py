"""Planning a launch although stored records are damaged."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from firnline.compute.jobs.spares import mend
from firnline.core.errors import FirnlineError
from firnline.planning.campaign import Campaign
from firnline.planning.stored import all_keys


def plan_mending(
    plan: Callable[[], Campaign], results: Callable[[], Path], say: Callable[[str], None]
) -> Campaign:
    """If `plan` fails, mend what is damaged in `results()`, and try once more."""
    try:
        return plan()
    except (FirnlineError, ValueError):
        mended: list[str] = []
        with suppress(FirnlineError, OSError):  # The first error says more.
            for folder in all_keys(results()):
                mended += mend(folder)
        if not mended:
            raise
    for line in mended:
        say(line)
    return plan()
