"""One station that is unlike the others of its array, and so does not show in the whole field."""

import numpy as np

from firnline.core.checks.datasets import MISSING_CODE, RUNNING_TOTALS, UNLIKE_STEPS
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.consistency import describe_longer_steps, longer_steps_at
from firnline.data.ingest.extremes import customary_codes, describe_codes, ends_of
from firnline.data.ingest.layout import Layout
from firnline.data.ingest.restarts import Sample
from firnline.data.ingest.totals import MOST_GAUGES
from firnline.data.store.layout import Header

_SAMPLED_CELLS = 2**19
_FEWEST_PAIRS = 24
_HIGH_CODES = np.array([999, 999.9, 9999], "f4")
"""A small river's code may lie among the true values of a large one."""


def check_stations(
    catalogue: Catalogue, layout: Layout, header: Header, variables: list[str]
) -> None:
    """Looks at the first steps of each channel. `variables` are by channel."""
    count, config, doubts = header.lat.size, catalogue.config, catalogue.doubts
    if header.grid != "points" or layout.station_rows is not None or not 1 < count <= MOST_GAUGES:
        return
    stations = header.stations or [str(number) for number in range(count)]
    for channel, name in enumerate(variables):
        places, values = _first_steps(catalogue, layout, channel, _SAMPLED_CELLS // count)
        if len(places) < 3:
            continue
        is_total = name in (config.deaccumulate or ())
        if catalogue.methods[name] != {"point"} and not is_total:
            known = ~np.isnan(values)
            for at in np.flatnonzero(known.sum(axis=0) <= len(places) / 2 + 1):
                if longer_steps_at(places[known[:, at]]) is not None:
                    finding = describe_longer_steps(name, header.step_seconds)
                    doubts[UNLIKE_STEPS].add(finding, f"station {stations[at]}")
        for at in np.flatnonzero(np.isin(np.fmax.reduce(values), _HIGH_CODES)):
            if codes := customary_codes(*ends_of(values[:, at, None, None])):
                finding = describe_codes(name, codes, (config.missing or {}).get(name, ()))
                doubts[MISSING_CODE].add(finding, f"station {stations[at]}")
        if "sum" in catalogue.methods[name] and RUNNING_TOTALS not in doubts:
            odd = _lone_total(header.times[places], values, header.step_seconds)
            if odd is not None:
                doubts[RUNNING_TOTALS].add(
                    f"{name} holds running totals here, and amounts at other stations. With a "
                    f"table, or a file for each {{station}}, `deaccumulate: [{name}]` converts "
                    "only the totals.",
                    f"station {stations[odd]}",
                )


def _first_steps(
    catalogue: Catalogue, layout: Layout, channel: int, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their places in the store, and their values as (step, station)."""
    row = int(np.argmax(layout.rows["channel"] == channel))
    start = layout.clock_starts[layout.rows["clock"][row]]
    places, steps = np.unique(layout.places[start : start + layout.length(row)], return_index=True)
    places, steps = places[places >= 0][:most], steps[places >= 0][:most]
    if not len(steps):
        return places, np.empty((0, 0))
    values, _ = catalogue.archive.gather(layout, np.full(len(steps), row), steps)
    return places, values.reshape(len(steps), -1)


def _lone_total(times: np.ndarray, values: np.ndarray, seconds: float) -> int | None:
    """The station that falls least often, if it holds totals and another does not."""
    before, after = values[:-1], values[1:]
    pairs = ((before > 0) & ~np.isnan(after)).sum(axis=0)
    if len(telling := np.flatnonzero(pairs >= _FEWEST_PAIRS)) < 2:
        return None
    falls = (after < before).sum(axis=0)[telling] / pairs[telling]
    least, most = Sample(seconds), Sample(seconds)
    for sample, at in ((least, telling[falls.argmin()]), (most, telling[falls.argmax()])):
        sample.add(times[1:], before[:, at, None, None], after[:, at, None, None], 0)
    return int(telling[falls.argmin()]) if least.shows_totals() and most.rules_out_totals else None
