"""Whether all GRIB messages of a variable are instants, or all means, sums or extremes."""

from firnline.data.ingest.findings import Tally

AT_START = "instant, at the start"
"""Which fits instants, sums and extremes, but no means."""


def mixed_step_types(variable: str, tally: Tally) -> str | None:
    """The problem, if there is one. `tally` has the files of each `stepType`."""
    later = [str(kind) for kind in tally if kind != AT_START]
    kinds = {"avg" if kind.startswith("avg") else kind for kind in later}  # ECMWF has several.
    if AT_START in tally and "avg" in kinds:
        kinds.add("instant")
    if len(kinds) < 2:
        return None
    return (
        f"The messages called {variable} are of different kinds, which cannot share a channel. "
        f"Choose as in `grib_keys: {{{variable}: {{stepType: {later[-1]}}}}}`.{tally}"
    )
