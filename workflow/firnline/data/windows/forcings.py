"""What is known ahead for every step: the season, the time of day, and plain series."""

from collections.abc import Mapping, Sequence

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.store.calendars import DAY, date_text, step_text
from firnline.data.store.layout import Header
from firnline.data.store.reader import Store
from firnline.data.windows.dates import has_longer_steps, holding_steps, share_of_year, spans
from firnline.data.windows.matched import matching_members


def forcing_columns(
    names: Sequence[str], series: Mapping[str, Store], header: Header, times: np.ndarray
) -> dict[str, np.ndarray]:
    """Each (member, time), in physical units, and NaN where a series has no value."""
    columns: dict[str, np.ndarray] = {}
    for name in names:
        if name in series:
            own = _series(name, series[name], header, times)
            columns |= {name if len(own) == 1 else f"{name}.{k}": v for k, v in own.items()}
        else:
            turn = share_of_year(times, header.calendar) if name == "season" else times % DAY / DAY
            for wave in (np.sin, np.cos):
                columns[f"{name}_{wave.__name__}"] = wave(2 * np.pi * turn)[None]
    shape = (max(len(column) for column in columns.values()), len(times))
    return {name: np.broadcast_to(column, shape) for name, column in columns.items()}


def _series(name: str, store: Store, ours: Header, times: np.ndarray) -> dict[str, np.ndarray]:
    theirs = store.header
    if theirs.lat.size > 1:
        raise FirnlineError(
            f"The forcing {name} has {theirs.lat.size} cells, and must be a plain series. Make "
            "one of it with `derive`, as by an area mean."
        )
    if 0 < theirs.step_seconds < ours.step_seconds:
        raise FirnlineError(
            f"The forcing {name} has steps of {step_text(theirs.step_seconds)}, shorter than the "
            f"dataset's {step_text(ours.step_seconds)}. Average it with `derive`."
        )
    members = matching_members(ours, theirs, f"The forcing {name}")
    # The extra row and column are for members and steps that have no match.
    values = np.full((len(theirs.members) + 1, store.n_times + 1, len(theirs.channels)), np.nan)
    values[:-1, :-1][store.present] = store.read(np.flatnonzero(store.present))[:, 0, :, 0, 0]
    rows = members[:1] if len(theirs.members) == 1 else members
    matched = values[rows[:, None], holding_steps(times, ours, theirs)]
    return {channel: matched[..., n] for n, channel in enumerate(theirs.channels)}


def guessed_span(name: str, theirs: Header, ours: Header) -> str | None:
    """A finding if a forcing's stamps could as well stand at another place in their steps."""
    if not has_longer_steps(theirs, ours):
        return None
    starts, ends, is_guess = spans(theirs)
    if not is_guess:
        return None
    stamp, first, last = (
        date_text(t, theirs.calendar) for t in (theirs.times[0], starts[0], ends[0] - DAY)
    )
    return (
        f"The forcing {name} does not say which days its steps cover: xarray, for one, stamps a "
        f"week on its last day. The value of {stamp} would be used from {first} to {last}. If that "
        'is wrong, give each day its value with `derive`, as by `resample(time="D").bfill()` for '
        "stamps that end their steps."
    )


def require_cover(columns: Mapping[str, np.ndarray], used: np.ndarray, header: Header) -> None:
    """`used` is the (member, time) mask of the splits' steps."""
    for name, column in columns.items():
        if (lacking := np.flatnonzero((np.isnan(column[:, : used.shape[1]]) & used).any(0))).size:
            first, last = (date_text(header.times[t], header.calendar) for t in lacking[[0, -1]])
            raise FirnlineError(
                f"The forcing {name} has no value for {len(lacking)} step(s) from {first} to "
                f"{last}. Extend or fill it, or narrow `split` or the dataset's `period`."
            )
