"""Finding the score among the terms of the statement that returned, printed or wrote it."""

import math
import re
from collections.abc import Collection
from contextlib import suppress
from decimal import Decimal, InvalidOperation

from firnline.code.freezing.oversight import Event
from firnline.code.watching.provenance import COMPUTED, EARLIER, OTHER_MODEL, UNSAVED

# A best score that is printed again at the end may be rounded differently.
_SAME_SCORE = 1e-3


def is_same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=_SAME_SCORE)


class ScoreReport:
    def __init__(self, event: Event, score: float) -> None:
        self.event = event
        self._score = score
        self._rounding = _rounding(event.get("printed", ""), repr(score))
        terms = event.get("terms", [])
        self._matching = [(n, kind) for n, kind in terms if n is not None and self._may_be(n)]
        self._on_the_spot = [(n, kind) for n, kind in terms if n is None]
        self._terms = self._matching + self._on_the_spot if self._matching else terms
        self._kinds = {kind for _, kind in self._terms}
        """Those of the terms that the score may have come from."""

    def is_earlier(self) -> bool:
        is_earlier = bool(self._matching) and self._kinds == {EARLIER}
        # The last weights may be just as good.
        return is_earlier and not any(map(self._may_be, self.event["latest"]))

    def has_other_origin(self, line: str) -> bool:
        """Whether its line shows it more often than the terms account for.

        So it does if `correct / total` stands beside a best that it equals. A mapping's terms are
        already those of the score alone.
        """
        shown = [] if "{" in line else re.findall(r"\d*\.\d+(?:e[-+]?\d+)?", line)
        alike = [
            text
            for text in shown
            if any(self._may_be(float(text) / by, _rounding(text) / by) for by in (1, 100))
        ]
        return len(alike) > len(self._matching)

    def is_of_saved(self, at_save: Collection[float]) -> bool:
        """`at_save` has the numbers that the call held when its weights were last as saved."""
        is_held = bool(self._matching) and all(n in at_save for n, _ in self._matching)
        return is_held or OTHER_MODEL in self._kinds

    def is_unsaved(self, at_save: Collection[float]) -> bool:
        likeliest = {kind for _, kind in self._matching or self._on_the_spot}
        if self._kinds - {COMPUTED} != {UNSAVED} or COMPUTED in likeliest:
            return False
        numbers = {number for number, kind in self._terms if kind == UNSAVED}
        return not any(n in numbers or is_same(n, self._score) or self._may_be(n) for n in at_save)

    def _may_be(self, number: float, rounding: float = 0.0) -> bool:
        """As it is, as a percentage or with the other sign."""
        return any(
            abs(abs(number * by) - abs(self._score)) <= max(self._rounding, rounding)
            for by in (1, 100)
        )


def _rounding(*texts: str) -> float:
    """A little more than half a unit in the last digit of the first text that is a number."""
    for text in texts:
        with suppress(InvalidOperation, ValueError):
            return 0.51 * 10.0 ** min(int(Decimal(text).as_tuple().exponent), 0)
    return 0.0
