"""Which steps belong to which split, and which windows each split may use.

A training window lies wholly in training steps. A validation or test window has its target in its
own split and may look back into earlier ones, as a real forecast does; but only test windows ever
touch a test step.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError, suggest
from firnline.data.store.calendars import civil, date_text, period_bounds
from firnline.data.store.layout import Header, unbroken_steps
from firnline.data.windows.index import Stretches
from firnline.data.windows.settings import SPLITS, Share, SplitConfig


def assign_steps(
    split: SplitConfig, header: Header, present: np.ndarray, targets: np.ndarray | None = None
) -> dict[str, np.ndarray]:
    """For each split, a (member, time) mask of its steps that have data.

    Fractions divide the steps that also have `targets`, where those lie in another dataset.
    """
    shares: list[Share] = [getattr(split, name) for name in SPLITS]
    if shares[0].fraction is None:
        masks = [_chosen(share, header) for share in shares]
    else:
        axis = 1 if split.by == "member" else 0
        used = (present if targets is None else present & targets).any(axis=axis, keepdims=True)
        rank = (np.cumsum(used) - 1).reshape(used.shape)
        ends = np.cumsum([0, *(share.fraction or 0 for share in shares)]) * used.sum()
        edges = np.floor(ends + 0.5 + 1e-9)
        masks = [(rank >= edges[n]) & (rank < edges[n + 1]) for n in range(len(shares))]
    steps = {name: mask & present for name, mask in zip(SPLITS, masks, strict=True)}
    for a, b in (("train", "val"), ("train", "test"), ("val", "test")):
        if (shared := steps[a] & steps[b]).any():
            member, time = np.argwhere(shared)[0]
            raise FirnlineError(
                f"The {a} and {b} splits share {shared.sum()} step(s), first "
                f"{date_text(header.times[time], header.calendar)} of member "
                f"{header.members[member]}. Make them disjoint: a period includes its last date."
            )
    return steps


def open_to_training(steps: dict[str, np.ndarray], present: np.ndarray) -> np.ndarray:
    """What a call may read: not the test split nor, if that comes last, what follows it."""
    last = {name: np.flatnonzero(mask.any(axis=0))[-1] for name, mask in steps.items()}
    is_open = present & ~steps["test"]
    if last["test"] > max(last["train"], last["val"]):
        is_open[:, last["test"] + 1 :] = False
    return is_open


def _chosen(share: Share, header: Header) -> np.ndarray:
    mask = np.ones(header.shape[:2], bool)
    if share.period:
        start, stop = period_bounds(share.period, header.calendar)
        mask &= (header.times >= start) & (header.times < stop)
    if share.members:
        for name in share.members:
            if name not in header.members:
                raise FirnlineError(
                    f"The split names member '{name}', which the dataset lacks. "
                    f"{suggest(name, header.members)} For years, write {{period: [first, last]}}."
                )
        mask &= np.isin(header.members, share.members)[:, None]
    return mask


@dataclass(frozen=True)
class Reach:
    """How many steps a window covers, and which of them may be its targets."""

    span: int
    """From its first input to its last target."""
    horizon: int
    has_target: np.ndarray
    """(member, time)"""
    months: list[int] | None = None

    def first_targets(self, usable: np.ndarray, own: np.ndarray, header: Header) -> np.ndarray:
        """Of the windows that lie in `usable` steps, with all their targets in `own`."""
        fits = unbroken_steps(usable, header.breaks) >= self.span
        fits &= unbroken_steps(own & self.has_target, header.breaks) >= self.horizon
        targets = np.flatnonzero(fits) - (self.horizon - 1)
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
        if reach.has_target is not present:
            more.append("`target_dataset` must have their dates")
        facts = describe_steps(steps[name], header)
        where = f" from {' to '.join(facts['period'])}" if facts["period"] else ""
        raise FirnlineError(
            f"The {name} split has no window. It has {facts['steps']} of the {present.sum()} steps "
            f"with data{where}, in {len(facts['members'])} of {len(header.members)} member(s). A "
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
