"""Reporting the steps that optimizers take, in whichever library."""

from __future__ import annotations

import os
import time
from types import FrameType
from typing import Any, Callable

from .provenance import Provenance
from .scores import Scores
from .superseded import Superseded


class Tracked:
    """What is known of one optimizer. Each list has an item for each of its groups."""

    def __init__(self, place: int) -> None:
        self.place = place
        self.built: list[dict[str, Any]] = []
        self.loaded: list[dict[str, Any]] | None = None
        self.steps = 0


class Steps:
    def __init__(self, orders: dict[str, Any], script: str, report: Callable[..., None]) -> None:
        self._orders = orders
        self._script = script
        self._report = report
        self._scores = Scores(orders)
        self._superseded = Superseded(orders["own_code"], orders["mode"])
        self.provenance = Provenance(orders["metric"], self._superseded)
        self._outermost: list[FrameType] = []
        """A function's own frame. An inner one would keep its model alive after it has ended."""
        self._stepped: set[int] = set()
        self._in_last_save: set[int] = set()
        self._saved_names: set[str] = set()
        self._is_past_save = False
        self._has_left = False
        self._is_restored = False

    def stepping(self, trainer: Any, history: dict[str, Any]) -> None:
        self.provenance.stepping()
        frames = self._superseded.stepping(trainer, history)
        if frames and self._orders["is_function"]:
            self._outermost = frames[-1:]

    def count(self, known: Tracked, name: str, settings: Callable[[], list[Any]]) -> None:
        """The first step is reported whole. Steps 2, 4, 8 and so on show where a warm-up leads."""
        known.steps += 1
        self._is_restored = False
        which = {"script": self._script, "place": known.place}
        if known.steps == 1:
            self._stepped.add(known.place)
            if not self._is_past_save:  # Let go of the frame that saved an earlier fold's model.
                self._scores.stepping()
            facts = {"built": known.built, "loaded": known.loaded, "groups": settings()}
            self._report("optimizer", name=name, **which, **facts)
        elif known.steps & (known.steps - 1) == 0:
            rates = sorted({group["lr"] for group in settings() if "lr" in group})
            self._report("rates", step=known.steps, rates=rates, **which)
        if known.place in self._in_last_save:
            self._in_last_save, self._is_past_save = set(), True
            self._has_left = False
            self._scores.stepping()
            self.provenance.leaving_save()
            self._report("past save", time=time.time(), **self._scores.now())

    def save_weights(self, model: Any, proceed: Callable[[], Any], file: Any = None) -> Any:
        self._superseded.saving(model)
        self.provenance.saving_or_loading()
        self._in_last_save = set(self._stepped)
        self._scores.saving()
        if self._is_past_save and not self._is_restored:
            self._is_past_save = False
            self._report("at save", time=time.time())
        returned = proceed()
        self._superseded.saved(file)
        self._saved_names.update(filter(None, [_name_of(file)]))
        return returned

    def pickle_weights(self, proceed: Callable[[], Any]) -> Any:
        """It may be only to see whether they can be pickled. Only a new file tells of a save."""
        self._superseded.loading()
        self._in_last_save = set(self._stepped)
        self._scores.saving()
        return proceed()

    def load_weights(self, model: Any, proceed: Callable[[], Any]) -> Any:
        """As when a trainer goes back to its best weights. A score from then on may be theirs."""
        self._superseded.loading()
        self._leave_unsaved_weights()
        return proceed()

    def read_file(self, file: Any, content: Any) -> None:
        if self._orders["has_source"] and not self._stepped:
            self._superseded.inheriting(content)
        # Its own save may be scored as it is, without a model taking it in.
        if self._saved_names and _name_of(file) in self._saved_names:
            self.load_weights(None, lambda: None)

    def restore_weights(self) -> None:
        """The weights of the last save are back, so to save them again saves no later step."""
        self._superseded.loading()
        self._leave_unsaved_weights()
        self._is_restored = True
        if self._is_past_save:
            self._report("restored", time=time.time())

    def returned(self, score: Any) -> None:
        self.provenance.returned(score, [*self._scores.loop[:-1], *self._outermost])

    def end(self) -> None:
        self._outermost = []
        self._leave_unsaved_weights()
        self._scores.forget()

    def _leave_unsaved_weights(self) -> None:
        self.provenance.saving_or_loading()
        if self._is_past_save and not self._has_left:
            self._has_left = True
            self._report("left unsaved", time=time.time(), **self._scores.now())

    def earlier(self, name: str, known: Tracked) -> list[dict[str, Any]] | None:
        """What the source's call built this optimizer with."""
        alike = [
            each
            for each in self._orders["source"]
            if each["name"] == name and len(each["built"]) == len(known.built)
        ]
        alike.sort(key=lambda each: (each["script"] != self._script, each["place"] != known.place))
        return alike[0]["built"] if alike else None


def _name_of(file: Any) -> str:
    """Of a path or an open file. Empty for a buffer."""
    return os.path.basename(file if isinstance(file, str) else str(getattr(file, "name", "")))
