"""Where episodes lie in the data.

An episode is a range of pointers, one for each observation. The step between two observations is
driven by the weather at the later one, so an agent acts before it sees that weather.
"""

from typing import TYPE_CHECKING

import numpy as np

from firnline.code.watching import watch
from firnline.core.errors import FirnlineError, suggest
from firnline.train.rl import pointers

if TYPE_CHECKING:
    from firnline.data.windows.reader import Windows

Weather = dict[str, np.ndarray]
"""One step's (y, x) field of each channel, in the dataset's units."""

_SPLITS = ("train", "val", "test")


class Course:
    """The episodes that one split allows, and the place reached in one of them."""

    def __init__(self, windows: "Windows", split: str, steps: int | None) -> None:
        if split not in _SPLITS:
            raise FirnlineError(f"There is no split '{split}'. {suggest(split, _SPLITS)}")
        if steps is not None and (type(steps) is not int or steps < 1):
            raise FirnlineError(f"episode_steps is a whole number of 1 or more, not {steps!r}.")
        self.windows, self.steps = windows, steps
        # Only a window's target is sure to lie in its split, so the weather starts at a target.
        trimmed = (stretch[windows.lead - 1 :] for stretch in getattr(windows, split).stretches())
        self._stretches = [stretch for stretch in trimmed if len(stretch) > 1]
        if not self._stretches:
            raise FirnlineError(
                f"The {split} split has no two windows in a row, which an episode needs. Give it "
                "more steps, or shorten the windows."
            )
        self._starts = np.cumsum([max(1, len(s) - (steps or 1)) for s in self._stretches])
        self._left = range(0)

    def draw(self, random: np.random.Generator) -> range:
        """Any episode of full length, or a whole stretch if that is shorter."""
        number = int(random.integers(self._starts[-1]))
        index = int(np.searchsorted(self._starts, number, side="right"))
        rest = self._stretches[index][number - int(self._starts[index - 1] if index else 0) :]
        return rest if self.steps is None else rest[: self.steps + 1]

    def tiles(self, at_most: int | None = None) -> list[range]:
        """Episodes that meet each step's weather once, or an evenly spread choice of them."""
        tiles = [
            stretch[start : start + steps + 1]
            for stretch in self._stretches
            for steps in [self.steps or len(stretch)]
            for start in range(0, len(stretch) - 1, steps)
        ]
        count = min(len(tiles), at_most or len(tiles))
        return [tiles[number * len(tiles) // count] for number in range(count)]

    def begin(self, random: np.random.Generator, episode: range | None) -> None:
        if episode is not None and not (
            len(episode) > 1
            and episode.step == 1
            and any(episode[0] in s and episode[-1] in s for s in self._stretches)
        ):
            raise FirnlineError(f"{episode} is not an episode within one stretch of this split.")
        self._left = episode or self.draw(random)

    def advance(self) -> None:
        if self.finished:
            raise FirnlineError("The episode is over, or has not begun. Call reset().")
        self._left = self._left[1:]

    @property
    def finished(self) -> bool:
        return len(self._left) < 2

    @property
    def pointer(self) -> int:
        return self._left[0]

    def weather(self) -> Weather:
        return dict(zip(self.windows.channels, self.windows.frames(self.pointer), strict=True))

    def observation(self, state: np.ndarray) -> dict[str, np.ndarray]:
        window = pointers.sealed(self.pointer, self.windows.identity)
        return {pointers.STATE: state, pointers.WINDOW: window}


def require_episodes(windows: "Windows", steps: int | None) -> None:
    """Of every split, so that a fault of the test split does not wait for the training's end."""
    kind, (folder, variant, _, *rest) = windows.__reduce__()
    with_test = kind(folder, variant, True, *rest)
    for split in _SPLITS:
        longest = max(map(len, Course(with_test, split, None).tiles())) - 1
        if steps and longest < steps:
            text = (
                f"The {split} split is too short for an episode of {steps} steps, and its longest "
                f"has {longest}. Lower episode_steps, or give the split more steps."
            )
            print(f"warning: {text}")
            if watch.current:  # So that the job's log and `firnline check` tell of it too.
                watch.current.report("warning", text=text)
