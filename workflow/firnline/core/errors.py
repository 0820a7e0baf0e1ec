"""Errors that are written for the user and shown without a traceback."""

import difflib
from collections.abc import Iterable


class FirnlineError(Exception):
    """The message names the cause and the fix."""

    __module__ = "firnline"  # Pickles then hold the public name, which never moves.


def suggest(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or else lists them."""
    words = list(dict.fromkeys(known))
    if close := difflib.get_close_matches(word.lower(), words, n=1):
        return f"Did you mean '{close[0]}'?"
    return f"Choose from: {', '.join(words)}." if words else "None is defined."
