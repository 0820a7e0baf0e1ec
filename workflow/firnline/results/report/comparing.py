"""What browser/compare.js needs to set any two runs side by side. Runs share what is equal."""

import json
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

from firnline.code.freezing.user_code import SCRIPTS
from firnline.core.checksums import file_sha256
from firnline.core.config.variables import WITHHELD, may_be_secret, without_secrets
from firnline.core.text import printable
from firnline.results.diff.comparison import code_diff
from firnline.results.diff.facts import Facts

_MOST_VERSIONS = 12
"""Of the code. Each pair of them has a diff."""
_MOST_LINES = 400

Rows = tuple[tuple[str, str], ...]


class Comparisons:
    def __init__(self) -> None:
        self._numbers: dict[Rows, int] = {}
        self._code: dict[int, Mapping[str, Path]] = {}
        self._secrets: dict[str, int] = {}
        self._checksum = cache(file_sha256)

    @property
    def facts(self) -> list[Rows]:
        return list(self._numbers)

    def add(self, facts: Facts) -> dict[str, int]:
        """For each part of the run's facts, where in `self.facts` its rows are."""
        code = {name: f"SHA-256 {self._checksum(file)[:12]}" for name, file in facts.code.items()}
        self._code.setdefault(self._number(code), facts.code)
        # Apart from the other data, since they may be thousands that all runs have in common.
        files = {name: facts.data[name] for name in facts.stamps}
        for name, (_, stamp) in facts.unhashed.items():
            files[name] += f", modified at {stamp / 1e9:.3f}"
        parts: dict[str, Mapping[str, Any]] = {
            "scores": {n: "not finite" if v is None else v for n, v in facts.scores.items()},
            "settings": facts.settings,
            "code": code,
            "data": {name: value for name, value in facts.data.items() if name not in files},
            "files": files,
            "stamps": facts.stamps,
            "unhashed": facts.unhashed,
            "inputs": facts.inputs,
            "observed": facts.observed,
            "packages": facts.packages,
        }
        return {part: self._number(values) for part, values in parts.items()}

    def diffs(self) -> dict[str, list[str]]:
        """By the numbers of two versions of the code, as in `3 7`."""
        found = {}
        for first, second in permutations(list(self._code)[:_MOST_VERSIONS], 2):
            lines = list(_changed_lines(self._code[first], self._code[second]))
            if (more := len(lines) - _MOST_LINES) > 0:
                lines[_MOST_LINES:] = [f"And {more:,} more line(s)."]
            found[f"{first} {second}"] = lines
        return found

    def _number(self, values: Mapping[str, Any]) -> int:
        rows = tuple((name, self._shown(name, value)) for name, value in values.items())
        return self._numbers.setdefault(rows, len(self._numbers))

    def _shown(self, name: str, value: Any) -> str:
        text = _text(value)
        if without_secrets(name, value) != WITHHELD:
            return text
        # A number tells two values apart. A hash would also let them be guessed.
        return f"{WITHHELD} no. {self._secrets.setdefault(text, len(self._secrets) + 1)}"


def _changed_lines(first: Mapping[str, Path], second: Mapping[str, Path]) -> Iterator[str]:
    """The report is sent around, so it never holds a whole file, nor a line of a settings file."""
    names = [name for name in first.keys() & second.keys() if name.endswith(SCRIPTS)]
    before, after = ({name: code[name] for name in names} for code in (first, second))
    for file in code_diff(before, after, context=0):
        header, changes = file.lines[:2], file.lines[2:]
        yield from header
        for line in changes:
            yield line[0] + WITHHELD if may_be_secret(f"{file.name} {line}") else line


def _text(value: Any) -> str:
    """Values that differ read differently, so the text "1" keeps its quotes."""
    if isinstance(value, str):
        try:
            json.loads(value)
        except ValueError:
            return printable(value)
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
