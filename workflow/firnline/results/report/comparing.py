"""What browser/compare.js needs to set any two runs side by side. Runs share what is equal."""

import json
from collections.abc import Mapping
from functools import cache
from itertools import permutations
from pathlib import Path
from typing import Any

from firnline.core.checksums import file_sha256
from firnline.core.records.layout import KeyFolder
from firnline.core.text import printable
from firnline.results.diff.comparison import code_diff
from firnline.results.diff.facts import facts_of
from firnline.results.report.runs import RunView
from firnline.results.status.survey import KeyStatus
from firnline.train.lineage.run import Run

_MOST_VERSIONS = 12
"""Of the code. Each pair of them has a diff."""
_MOST_LINES = 400

Rows = tuple[tuple[str, str], ...]


class Comparisons:
    def __init__(self) -> None:
        self._numbers: dict[Rows, int] = {}
        self._code: dict[int, Mapping[str, Path]] = {}
        self._checksum = cache(file_sha256)

    @property
    def facts(self) -> list[Rows]:
        return list(self._numbers)

    def add(self, key: KeyStatus, view: RunView | None) -> dict[str, list[int]]:
        """For each heading, where in `facts` the run's rows are."""
        run = Run(view.folder, view.lineage) if view and view.lineage else None
        facts = facts_of(KeyFolder(Path(key.folder)), run)
        # Apart from the rest, since they may be thousands that all runs have in common.
        files = {name: facts.data[name] for name in facts.stamps}
        for name, (_, stamp) in facts.unhashed.items():
            files[name] += f", modified at {stamp / 1e9:.3f}"
        data = {name: value for name, value in facts.data.items() if name not in files}
        code = {name: f"SHA-256 {self._checksum(file)[:12]}" for name, file in facts.code.items()}
        self._code.setdefault(self._number(code), facts.code)
        sections = {
            "Scores": [facts.scores],
            "Settings": [facts.settings],
            "Code": [code],
            "Data": [facts.inputs | data, files, facts.observed],
            "Packages": [facts.packages],
        }
        return {heading: list(map(self._number, parts)) for heading, parts in sections.items()}

    def diffs(self) -> dict[str, list[str]]:
        """By the numbers of two versions of the code, as in `3 7`."""
        found = {}
        for first, second in permutations(list(self._code)[:_MOST_VERSIONS], 2):
            files = code_diff(self._code[first], self._code[second])
            lines = [line for file in files for line in file.lines]
            if (more := len(lines) - _MOST_LINES) > 0:
                lines[_MOST_LINES:] = [f"`firnline diff` shows {more:,} more line(s)."]
            found[f"{first} {second}"] = lines
        return found

    def _number(self, values: Mapping[str, Any]) -> int:
        rows = tuple((name, _text(value)) for name, value in values.items())
        return self._numbers.setdefault(rows, len(self._numbers))


def _text(value: Any) -> str:
    """Values that differ read differently, so the text "1" keeps its quotes."""
    if isinstance(value, str):
        try:
            json.loads(value)
        except ValueError:
            return printable(value)
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
