"""The words in a user's files. They tell whether a library acts on the user's behalf."""

import os
import re
from functools import lru_cache

from firnline.core.files import walk_files

_LARGEST_TEXT = 1 << 20
_USUAL_NAME = re.compile(r"[A-Z][A-Z0-9_]+")


@lru_cache(maxsize=8)
def words_in(frozen: str, settings: str) -> frozenset[str]:
    """`frozen` is the frozen copy of the campaign folder, and `settings` the entry's text."""
    words = set(re.findall(r"[\w.-]+", settings))
    for name in walk_files(frozen) if os.path.isdir(frozen) else ():
        with open(f"{frozen}/{name}", encoding="utf-8", errors="replace") as file:
            words.update(re.findall(r"[\w.-]+", file.read(_LARGEST_TEXT)))
    return frozenset(words)


@lru_cache(maxsize=8)
def variables_in(frozen: str, settings: str) -> list[str]:
    """The words that look like the name of one."""
    return [word for word in words_in(frozen, settings) if _USUAL_NAME.fullmatch(word)]
