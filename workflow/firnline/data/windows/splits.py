"""Which steps belong to which split, and which windows each split may use.

A training window lies wholly in training steps. A validation or test window has its target in its
own split and may look back into earlier ones, as a real forecast does; but only test windows ever
touch a test step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError, suggest
from firnline.data.selection import each_period
from firnline.data.store.calendars import civil, date_text, period_bounds
from firnline.data.store.layout import Header, unbroken_steps
from firnline.data.windows.index import Stretches
from firnline.data.windows.settings import SPLITS, Share, SplitConfig

_AXES = ("station", "member", "time")


def assign_steps(
    split: SplitConfig,
    header: Header,
    present: np.ndarray,
    targets: np.ndarray | None = None,
    stations: list[str] | None = None,
    fold: int | None = None,
) -> dict[str, np.ndarray]:
    """For each split, a mask of its steps that have data, shaped like `present`.

    That is (member, time), or with `stations` (series, time). `header` is the dataset's own.
    Fractions and folds divide the steps that also have `targets`.
    """
    shape = (len(stations or [None]), len(header.members), len(header.times))
    used = (present if targets is None else present & targets).reshape(shape)
    shares = split.shares
    if split.folds:
        assert fold is not None
        masks = _folded(split, fold, used, header, stations or [])
    elif shares[0].fraction is None:
        masks = [_chosen(share, header, stations or []) for share in shares]
    else:
        rank = _ranks(used, split.by, header)
        ends = np.cumsum([0, *(share.fraction or 0 for share in shares)]) * (rank.max() + 1)
        edges = np.floor(ends + 0.5 + 1e-9)
        masks = [(rank >= edges[n]) & (rank < edges[n + 1]) for n in range(len(shares))]
    steps = {
        name: (mask & present.reshape(shape)).reshape(present.shape)
        for name, mask in zip(SPLITS, masks, strict=True)
    }
    for a, b in (("train", "val"), ("train", "test"), ("val", "test")):
        if (shared := steps[a] & steps[b]).any():
            station, member, time = np.unravel_index(shared.argmax(), shape)
            where = (
                f"station {stations[station]}" if stations else f"member {header.members[member]}"
            )
            raise FirnlineError(
                f"The {a} and {b} splits share {shared.sum()} step(s), first "
                f"{date_text(header.times[time], header.calendar)} of {where}. Make them "
                "disjoint: a period includes its last date."
            )
    return steps


def _ranks(used: np.ndarray, by: str, header: Header) -> np.ndarray:
    """The steps, years, members or stations that are `used`, numbered from 0.

    It broadcasts to (station, member, time). One that is not used counts with the one before.
    """
    axis = "time" if by == "year" else by
    others = tuple(n for n, name in enumerate(_AXES) if name != axis)
    has_data = used.any(axis=others, keepdims=True)
    if by == "year":
        years = civil(header.times, header.calendar)[0]
        counts = np.searchsorted(np.unique(years[has_data.ravel()]), years, side="right")
    else:
        counts = np.cumsum(has_data)
    return np.asarray(counts - 1).reshape(has_data.shape)


def _folded(
    split: SplitConfig, fold: int, used: np.ndarray, header: Header, stations: list[str]
) -> list[np.ndarray]:
    """The masks of the three splits. A fold holds consecutive years, members or stations."""
    assert split.folds
    if fraction := split.test.fraction:
        rank = _ranks(used, split.by, header)
        count = rank.max() + 1
        test = rank >= count - max(1, int(fraction * count + 0.5))
    else:
        test = _chosen(split.test, header, stations)
    if not (used & test).any():
        raise FirnlineError(
            "The test split has no steps with data. One or two four-digit numbers are years; "
            "write {members: [...]} or {stations: [...]} if they are names."
        )
    rank = _ranks(used & ~test, split.by, header)
    if (count := rank.max() + 1) < split.folds:
        unit = "step" if split.by == "time" else split.by
        raise FirnlineError(
            f"{split.folds} folds need as many {unit}s, and {count} have data outside the test "
            "split. Ask for fewer folds, or change `by` or `test`."
        )
    val = np.isin(rank, np.array_split(np.arange(count), split.folds)[fold]) & ~test
    return [(rank >= 0) & ~val & ~test, val, test]


def open_to_training(steps: dict[str, np.ndarray], present: np.ndarray) -> np.ndarray:
    """What a call may read: not the test split nor, if that comes last, what follows it."""
    last = {name: np.flatnonzero(mask.any(axis=0))[-1] for name, mask in steps.items()}
    is_open = present & ~steps["test"]
    if last["test"] > max(last["train"], last["val"]):
        is_open[:, last["test"] + 1 :] = False
    return is_open


def _chosen(share: Share, header: Header, stations: list[str]) -> np.ndarray:
    """A mask that broadcasts to (station, member, time)."""
    mask = np.ones((1, 1, len(header.times)), bool)
    if share.period:
        bounds = [period_bounds(period, header.calendar) for period in each_period(share.period)]
        mask &= np.any([(header.times >= a) & (header.times < b) for a, b in bounds], axis=0)
    members, ids = share.members, share.stations
    if members and stations and not ids and not set(members) & set(header.members):
        members, ids = None, members  # A plain list does not say which of the two it names.
    if members:
        mask = mask & _named("member", members, header.members)[:, None]
    if ids:
        mask = mask & _named("station", ids, stations)[:, None, None]
    return mask


def _named(kind: str, names: list[str], known: list[str]) -> np.ndarray:
    for name in sorted(set(names) - set(known)):
        raise FirnlineError(
            f"The split names {kind} '{name}', which the dataset lacks. {suggest(name, known)} "
            "For years, write {period: [first, last]}."
        )
    return np.isin(known, names)


@dataclass(frozen=True)
class Reach:
    """How many steps a window covers, and which of them may be its targets."""

    span: int
    """From its first input to its last target."""
    horizon: int
    has_target: np.ndarray
    """(member, time)"""
    months: list[int] | None = None
    has_inputs: np.ndarray | None = None
    """(member, time), if not every step with data may be an input."""
    length: int = 1
    """How many of the span's first steps are inputs."""

    def first_targets(self, usable: np.ndarray, own: np.ndarray, header: Header) -> np.ndarray:
        """Of the windows that lie in `usable` steps, with all their targets in `own`."""
        fits = unbroken_steps(usable, header.breaks) >= self.span
        fits &= unbroken_steps(own & self.has_target, header.breaks) >= self.horizon
        lasts = np.flatnonzero(fits)
        if self.has_inputs is not None:
            complete = unbroken_steps(self.has_inputs, header.breaks).ravel() >= self.length
            lasts = lasts[complete[lasts - (self.span - self.length)]]
        targets = lasts - (self.horizon - 1)
        if self.months:
            months = civil(header.times, header.calendar)[1]
            return targets[np.isin(months[targets % len(months)], self.months)]
        return targets


def find_targets(
    name: str, steps: dict[str, np.ndarray], header: Header, present: np.ndarray, reach: Reach
) -> Stretches:
    """The steps of a split that can be a window's first target."""
    usable = {"train": steps["train"], "val": present & ~steps["test"], "test": present}[name]
    targets = reach.first_targets(usable, steps[name], header)
    if not targets.size:
        unbroken = np.where(steps[name], unbroken_steps(usable, header.breaks), 0)
        more = [f"all {reach.horizon} targets must lie in the split"] if reach.horizon > 1 else []
        if reach.months:
            more.append("the first target must be in `months`")
        if reach.has_inputs is not None:
            more.append("a station must have a value for each input and each target")
        elif reach.has_target is not present:
            more.append("`target_dataset` must have their dates")
        facts = describe_steps(steps[name], header)
        kind = "member" if reach.has_inputs is None else "station"
        where = f" from {' to '.join(facts['period'])}" if facts["period"] else ""
        raise FirnlineError(
            f"The {name} split has no window. It has {facts['steps']} of the {present.sum()} steps "
            f"with data{where}, in {len(facts['members'])} of {len(header.members)} {kind}(s). A "
            f"window needs {reach.span} steps in a row (length plus lead), and the longest run "
            f"that ends in this split has {unbroken.max()}.{''.join(f' Also, {m}.' for m in more)} "
            "Shorten the windows or change `split`."
        )
    starts = np.isin(targets[1:] % len(header.times), [0, *header.breaks])
    runs = np.split(targets, np.flatnonzero((np.diff(targets) > 1) | starts) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def describe_steps(steps: np.ndarray, header: Header) -> dict[str, Any]:
    times = header.times[steps.any(axis=0)]
    return {
        "steps": int(steps.sum()),
        "period": [date_text(time, header.calendar) for time in (*times[:1], *times[-1:])],
        "members": [header.members[member] for member in np.flatnonzero(steps.any(axis=1))],
    }
