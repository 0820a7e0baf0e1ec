"""Matching stations by name, across files that spell the names in different ways."""

import functools
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np


def likeness(name: str) -> str:
    """The same text for `Aare`, `aare` and `<b>Aare</b>`, and for 01013500 and 1013500."""
    name = html.unescape(re.sub(r"</?\w[^<>]*>", "", name))
    name = unicodedata.normalize("NFKC", name).casefold().strip(" .,;*`")
    return re.sub(r"^0+(?=\d+$)", "", name)


class StationIndex:
    def __init__(self, names: Sequence[str]) -> None:
        self._exact = {name: place for place, name in enumerate(names)}

    @functools.cached_property
    def _alike(self) -> dict[str, int]:
        counts = Counter(map(likeness, self._exact))
        return {likeness(n): at for n, at in self._exact.items() if counts[likeness(n)] == 1}

    def places(self, names: Sequence[str]) -> np.ndarray:
        """-1 for a name that is not here. No two of `names` get one place by their likeness."""
        counts = Counter(map(likeness, names))

        def place(name: str) -> int:
            if name in self._exact:
                return self._exact[name]
            return self._alike.get(likeness(name), -1) if counts[likeness(name)] == 1 else -1

        return np.array([place(name) for name in names], int)
