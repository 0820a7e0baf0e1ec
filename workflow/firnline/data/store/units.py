"""Telling two spellings of a unit from two units."""

import functools
import re
from collections import Counter

_SPELLINGS = {
    "K": "k kelvin degk deg_k degree_k degrees_k degreesk",
    "degC": "degc deg_c °c celsius degree_c degrees_c degree_celsius degrees_celsius",
    "m": "meter meters metre metres",
    "s": "sec second seconds",
    "d": "day days",
    "hPa": "hpa mb mbar millibar millibars",
    "Pa": "pa pascal pascals",
    "%": "percent",
}
_SYMBOLS = {word: symbol for symbol, words in _SPELLINGS.items() for word in words.split()}
_FACTOR = re.compile(r"[\s.*]*(/?)\s*([A-Za-z_%°]+)(?:\*\*|\^)?(-?\d+)?")


@functools.lru_cache(maxsize=256)
def canonical(units: str) -> str:
    """The same text for `m s**-1`, `m s-1` and `m/s`. Nothing is converted."""
    if _FACTOR.sub("", units).strip():
        return units
    powers: Counter[str] = Counter()
    for divided, word, power in _FACTOR.findall(units):
        powers[_SYMBOLS.get(word.lower(), word)] += int(power or 1) * (-1 if divided else 1)
    return " ".join(f"{symbol}{power}" for symbol, power in sorted(powers.items()))
