"""Series that fit one time axis and one grid, and yet may not mean the same."""

from collections import defaultdict

import numpy as np

from firnline.core.checks.datasets import UNCLEAR_UNITS, UNLIKE_STEPS
from firnline.data.ingest.catalogue import Catalogue
from firnline.data.ingest.findings import Files
from firnline.data.ingest.layout import Layout
from firnline.data.ingest.timing import NONE, TIMING
from firnline.data.store.calendars import step_text

_REGULAR = 8
"""So many equal distances in a row are a step, and no gaps."""
_SAMPLED_CELLS = 2**20


def check_step_lengths(
    catalogue: Catalogue, layout: Layout, variables: list[str], seconds: float
) -> None:
    """A day's sum among hourly ones would be taken for an hour's. `variables` are by channel."""
    timing, stations = list(catalogue.clocks.timing), list(catalogue.stations)
    lanes: dict[tuple[int, int, int], list[int]] = defaultdict(list)
    for number, lane in enumerate(layout.rows[["channel", "member", "station"]].tolist()):
        lanes[lane].append(number)
    found: dict[bytes, int | None] = {}
    for (channel, _, station), numbers in lanes.items():
        name, rows = variables[channel], layout.rows[numbers]
        if catalogue.methods[name] == {"point"} or name in (catalogue.config.deaccumulate or ()):
            continue  # An instant has no length, and an amount is never made across a gap.
        if (clocks := rows["clock"].tobytes()) not in found:
            found[clocks] = _row_with_longer_steps(layout, rows)
        if (at := found[clocks]) is None:
            continue
        if rows["timing"][at] >= 0:
            own = np.frombuffer(timing[rows["timing"][at]], TIMING)
            if ((own["lower"] != NONE) & (own["upper"] - own["lower"] < 1.5 * seconds)).all():
                continue
        file = catalogue.archive.name(rows["file"][at])
        catalogue.doubts[UNLIKE_STEPS].add(
            describe_longer_steps(name, seconds),
            f"{file} (station {stations[station]})" if stations[station] else file,
        )


def _row_with_longer_steps(layout: Layout, rows: np.ndarray) -> int | None:
    parts = [layout.places[slice(*layout.clock_starts[n : n + 2])] for n in rows["clock"]]
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    places, first = np.unique(np.concatenate(parts), return_index=True)
    at = longer_steps_at(places[places >= 0])
    return None if at is None else int(owners[first[places >= 0]][at])


def longer_steps_at(places: np.ndarray) -> int | None:
    """Where these rising steps of the store first follow each other at a regular, long distance."""
    distances = np.diff(places)
    if len(distances) < 2 or distances.max() == 1:
        return None
    runs = np.lib.stride_tricks.sliding_window_view(distances, min(_REGULAR, len(distances)))
    # February is a tenth shorter than January.
    regular = (runs.min(axis=1) > 1) & (runs.max(axis=1) <= 1.15 * runs.min(axis=1))
    return int(regular.argmax()) + 1 if regular.any() else None


def describe_longer_steps(name: str, seconds: float) -> str:
    return (
        f"{name} has longer steps here than the dataset's {step_text(seconds)}, so a sum or a mean "
        "over one would be stored as that of the shorter step. Make a dataset for each length of "
        "step; a `derive` can join them."
    )


def check_units(catalogue: Catalogue, layout: Layout, variables: list[str]) -> None:
    """Files without units join those with them only if the config and their values agree."""
    for channel, name in enumerate(variables):
        units = catalogue.units.get((name, False), "")
        rows = np.flatnonzero(layout.rows["channel"] == channel)
        is_bare = np.isin(layout.rows["file"][rows], catalogue.files_without_units[name])
        if is_bare.all() or not is_bare.any() or units in ("", "1"):  # CF lets a ratio omit them.
            continue
        bare, files = rows[is_bare], Files()
        for file in layout.rows["file"][bare]:
            files.add(catalogue.archive.name(file))
        # Rivers differ in size by more than units do, so only one station is compared.
        beside = rows[~is_bare & (layout.rows["station"][rows] == layout.rows["station"][bare[0]])]
        seen = f"{files}: {name} has no units here, and '{units}' in the other files."
        ranges = [_range(catalogue, layout, row) for row in (bare[0], *beside[:1])]
        if beside.size and _are_apart(*ranges):
            here, there = (f"{low:.4g} to {high:.4g}" for low, high in ranges)
            catalogue.doubts[UNCLEAR_UNITS].note(
                f"{seen} Its values are {here} here and {there} there, so the units seem to "
                "differ. Leave these files out, or make a dataset of them and convert it in a "
                "`derive`."
            )
        elif name not in (catalogue.config.units or {}):
            catalogue.doubts[UNCLEAR_UNITS].note(
                f"{seen} If they are the same, set `units: {{{name}: '{units}'}}`. Otherwise leave "
                "these files out: nothing is converted."
            )


def _range(catalogue: Catalogue, layout: Layout, row: int) -> tuple[float, float]:
    selection = layout.selections[layout.rows["selection"][row]]
    most = max(1, _SAMPLED_CELLS // (selection.rows.size * selection.columns.size))
    steps = np.arange(min(most, layout.length(row)))
    values, _ = catalogue.archive.gather(layout, np.full(len(steps), row), steps)
    return float(np.fmin.reduce(values, None)), float(np.fmax.reduce(values, None))


def _are_apart(one: tuple[float, float], other: tuple[float, float]) -> bool:
    """As kelvins are from degrees Celsius, or metres from millimetres."""
    small, large = sorted(max(map(abs, ends)) for ends in (one, other))
    is_disjoint = one[1] < other[0] or other[1] < one[0]
    return small > 0 and large > (5 if is_disjoint else 100) * small
