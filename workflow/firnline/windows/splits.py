"""Which steps belong to which split, and which windows each split may use.

A training window lies wholly in training steps. A validation or test window has its target in its
own split and may look back into earlier ones, as a real forecast does; but only test windows ever
touch a test step.
"""

from typing import Any

import numpy as np

from firnline.config.windows import SPLITS, Share, SplitConfig
from firnline.errors import FirnlineError, suggest
from firnline.store.calendars import date_text, period_bounds
from firnline.store.layout import Header, unbroken_steps
from firnline.windows.index import Stretches


def assign_steps(split: SplitConfig, header: Header, present: np.ndarray) -> dict[str, np.ndarray]:
    """For each split, a (member, time) mask of its steps that have data."""
    shares: list[Share] = [getattr(split, name) for name in SPLITS]
    if shares[0].fraction is None:
        masks = [_chosen(share, header) for share in shares]
    else:
        axis = 1 if split.by == "member" else 0
        used = present.any(axis=axis, keepdims=True)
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


def open_to_training(split: SplitConfig, header: Header, present: np.ndarray) -> np.ndarray:
    """What a call may read: not the test split nor, if that comes last, what follows it."""
    steps = assign_steps(split, header, present)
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


def find_targets(
    name: str, steps: dict[str, np.ndarray], header: Header, present: np.ndarray, span: int
) -> Stretches:
    """The steps of a split that can be the target of a window over `span` steps in all."""
    usable = {"train": steps["train"], "val": present & ~steps["test"], "test": present}[name]
    unbroken = np.where(steps[name], unbroken_steps(usable, header.breaks), 0)
    targets = np.flatnonzero(unbroken >= span)
    if not targets.size:
        facts = describe_steps(steps[name], header)
        where = f" from {' to '.join(facts['period'])}" if facts["period"] else ""
        raise FirnlineError(
            f"The {name} split has no window. It has {facts['steps']} of the {present.sum()} steps "
            f"with data{where}, in {len(facts['members'])} of {len(header.members)} member(s). A "
            f"window needs {span} steps in a row (length plus lead), and the longest run that ends "
            f"in this split has {unbroken.max()}. Shorten the windows or change `split`."
        )
    # The first step of a member or after a gap is never a target, so no run crosses either.
    runs = np.split(targets, np.flatnonzero(np.diff(targets) > 1) + 1)
    return [(int(run[0]), int(run[-1]) + 1) for run in runs]


def describe_steps(steps: np.ndarray, header: Header) -> dict[str, Any]:
    times = header.times[steps.any(axis=0)]
    return {
        "steps": int(steps.sum()),
        "period": [date_text(time, header.calendar) for time in (*times[:1], *times[-1:])],
        "members": [header.members[member] for member in np.flatnonzero(steps.any(axis=1))],
    }
