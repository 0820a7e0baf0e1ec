"""Another dataset, read by the pointers of the windows' own."""

from dataclasses import replace
from typing import Any

import numpy as np

from firnline.core.errors import FirnlineError
from firnline.data.store.calendars import date_text, step_text
from firnline.data.store.layout import Header, unbroken_steps
from firnline.data.store.reader import Store
from firnline.data.windows.dates import matching_steps


def matching_members(ours: Header, other: Header, setting: str) -> np.ndarray:
    """For each member, the other's of that name, or -1. A single one serves all."""
    if len(other.members) == 1:
        return np.zeros(len(ours.members), np.int64)
    found = np.array([other.members.index(m) if m in other.members else -1 for m in ours.members])
    if found.max() < 0:
        raise FirnlineError(
            f"{setting} has the members {', '.join(other.members[:5])}, and the dataset "
            f"{', '.join(ours.members[:5])}. Give them the same names, or keep one with `members:`."
        )
    return found


class MatchedStore(Store):
    """The channels and grid of `other`, on the members and time axis of `ours`."""

    def __init__(self, other: Store, ours: Header) -> None:
        theirs = other.header
        if theirs.step_seconds != ours.step_seconds:
            raise FirnlineError(
                f"`target_dataset` has steps of {step_text(theirs.step_seconds)}, and the dataset "
                f"of {step_text(ours.step_seconds)}. Bring one to the other's steps with `derive`."
            )
        members = matching_members(ours, theirs, "`target_dataset`")[:, None]
        times = matching_steps(ours.times, ours.calendar, theirs)
        self._other, self._places = other, (members * other.n_times + times).ravel()
        self.present = (members >= 0) & (times >= 0) & other.present[members, times]
        if not self.present.any():
            spans = [
                " to ".join(date_text(t, h.calendar) for t in h.times[[0, -1]])
                for h in (theirs, ours)
            ]
            raise FirnlineError(
                f"`target_dataset` ({spans[0]}) shares no date with the dataset ({spans[1]})."
            )
        axes = {name: getattr(ours, name) for name in ("members", "times", "calendar", "breaks")}
        self.header = replace(theirs, **axes)
        self.path, self.n_times, self.sharding = other.path, len(ours.times), other.sharding
        self.unbroken = unbroken_steps(self.present, ours.breaks)

    def unmap(self) -> None:
        self._other.unmap()

    def pieces(self, pointer: int, length: int) -> list[np.ndarray]:
        places = self._places[pointer + 1 - length : pointer + 1].tolist()
        return [self._other.pieces(place, 1)[0] for place in places]

    def read(self, pointers: Any, length: int = 1) -> np.ndarray:
        steps = self.check(pointers, length)[:, None] + np.arange(1 - length, 1)
        return self._other.read(self._places[steps.ravel()]).reshape(
            *steps.shape, *self.header.shape[2:]
        )
