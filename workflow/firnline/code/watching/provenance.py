"""Which weights the numbers in a call's last report of its score belong to."""

from __future__ import annotations

from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from .frames import is_float, is_number, number_of
from .models import Trained, is_model
from .statements import Statement, Term, end_of_training
from .superseded import Pace, Superseded

EARLIER = "earlier"
"""From before the last steps, while only the last weights were saved."""
UNSAVED = "unsaved"
"""Of weights that were trained on after the last save."""
OTHER_MODEL = "other model"
"""Of a model that the last steps did not change, or of several folds."""
HELD = "held"
"""Any other number that training left."""
COMPUTED = "computed"
"""From objects that tell nothing."""


class _Noted(NamedTuple):
    """A term without its objects, which must not be kept alive."""

    number: Any
    kind: str
    floats: list[Any]


class Provenance:
    def __init__(self, score_name: str, superseded: Superseded) -> None:
        self._score_name = score_name
        self._superseded = superseded
        self._terms: list[_Noted] = []
        self._unsaved: Trained | None = None
        """The weights that have been trained on since they were saved."""
        self._pace = Pace()

    def stepping(self) -> None:
        self._terms = []

    def leaving_save(self) -> None:
        """The first step after a save is about to be taken."""
        self._unsaved = self._superseded.trained
        if self._unsaved:
            self._unsaved.mark()

    def saving_or_loading(self) -> None:
        """A file may have been opened before this, for a score that is computed after."""
        self._unsaved = None
        self._terms = [t._replace(kind=COMPUTED) if t.kind == UNSAVED else t for t in self._terms]

    def written(self, frames: list[FrameType]) -> None:
        """A loop may print its score at every step, so not each of those is looked at."""
        self._terms = []
        with suppress(Exception):  # Nothing in a user's text or objects may fail their program.
            stepped = next(each for each in frames if each.f_code in self._superseded.lines)
            is_in_loop = stepped.f_lineno <= self._end_of_training(stepped)
            if self._pace.is_due() or not is_in_loop:
                self._superseded.look_again(frames)
                self._note(self._statement(frames[0]).written(), is_in_loop)
                self._pace.looked()

    def returned(self, score: Any, frames: list[FrameType]) -> None:
        """The frames have ended. Of what an inner one returned, only the very score counts."""
        self._terms = []
        with suppress(Exception):
            self._superseded.look_again(frames[-1:])
            if id(score) in self._superseded.earlier():
                self._note([Term(score, [score])])
                return
            *inner, outermost = (self._statement(each).returned() for each in frames)
            passed_up = [term for terms in inner for term in terms if term.number is score]
            self._note(passed_up[:1] or outermost)

    def facts(self) -> dict[str, Any]:
        """A program may print its best score first and save afterwards, so this comes last."""
        with suppress(Exception):  # A tensor may have no value.
            earlier = self._superseded.earlier() if self._terms else set()
            terms = [
                (None if each.number is None else number_of(each.number), _kind(each, earlier))
                for each in self._terms
            ]
            possible = self._superseded.possible_scores()
            latest = [number_of(each) for each in possible if id(each) not in earlier]
            if terms:
                return {"terms": terms, "latest": latest, "files": self._superseded.files}
        return {}

    def _end_of_training(self, frame: FrameType) -> int:
        line = self._superseded.lines.get(frame.f_code)
        return end_of_training(frame.f_code, line) if line else 0

    def _statement(self, frame: FrameType) -> Statement:
        return Statement(frame, self._end_of_training(frame), self._score_name)

    def _note(self, terms: list[Term], is_in_loop: bool = False) -> None:
        unsaved = None if is_in_loop else self._unsaved
        varied = self._superseded.varied() if unsaved else set()
        latest = {*map(id, self._superseded.latest() if unsaved else ())}
        of_folds = self._superseded.of_folds()
        for number, origins in terms:
            models = [each for each in origins if is_model(each)]
            numbers = {id(each) for each in origins if is_number(each)}
            if numbers & of_folds or (unsaved and not all(map(unsaved.is_part_of, models))):
                kind = OTHER_MODEL
            elif models and unsaved and not numbers & varied:
                kind = COMPUTED if any(map(unsaved.is_as_marked, models)) else UNSAVED
            elif not all(id(each) in numbers for each in origins):
                kind = COMPUTED
            else:
                kind = UNSAVED if numbers and numbers <= latest else HELD
            floats = [_without_graph(each) for each in origins if is_float(each)]
            self._terms.append(_Noted(_without_graph(number), kind, floats))


def _without_graph(number: Any) -> Any:
    """A loss holds the activations that it was computed from."""
    return number.detach() if getattr(number, "requires_grad", False) else number


def _kind(term: _Noted, earlier: set[int]) -> str:
    """A number may be an earlier one, or be converted from just that one."""
    is_converted = term.kind == HELD and len(term.floats) == 1
    numbers = [term.number, *(term.floats if is_converted else ())]
    return term.kind if earlier.isdisjoint(map(id, numbers)) else EARLIER
