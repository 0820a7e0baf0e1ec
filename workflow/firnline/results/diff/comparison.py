"""What differs between two runs, and nothing that is equal."""

import difflib
import enum
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from firnline.core.records.layout import KeyFolder
from firnline.results.diff.facts import Facts, facts_of

_MOST_LINES = 20_000
"""Of a file that is compared line by line, whose time can grow with the square of this."""


class _Absent(enum.Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT
"""The value of a name that one of the runs does not have."""


@dataclass(frozen=True)
class Row:
    name: str
    first: Any
    second: Any


@dataclass(frozen=True)
class FileDiff:
    name: str
    lines: list[str]
    """A unified diff, without the ends of its lines."""


@dataclass(frozen=True)
class Comparison:
    settings: list[Row]
    code: list[FileDiff]
    data: list[Row]
    packages: list[Row]
    scores: list[Row]


def compare(first: KeyFolder | Facts, second: KeyFolder | Facts) -> Comparison:
    """The report's compare.js does the same for a reader who has only that file."""
    a, b = (each if isinstance(each, Facts) else facts_of(each) for each in (first, second))
    # An input that only one has gets a single row, and not one for each of its settings.
    lone = sorted(a.inputs.keys() ^ b.inputs.keys())
    below_lone = tuple(name + mark for name in lone for mark in ".:")

    def shared(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if not name.startswith(below_lone)}

    def data(own: Facts, other: Facts) -> dict[str, Any]:
        found = own.data | {name: own.inputs[name] for name in lone if name in own.inputs}
        found |= {name: value for name, value in own.observed.items() if name in other.observed}
        for name in own.unhashed.keys() | other.unhashed.keys():
            if own.stamps.get(name) == other.stamps.get(name):
                del found[name]
            elif name in own.unhashed:
                found[name] += f", modified at {own.unhashed[name][1] / 1e9:.3f}"
        return shared(found)

    return Comparison(
        settings=_rows(a.settings, b.settings),
        code=code_diff(shared(a.code), shared(b.code)),
        data=_rows(data(a, b), data(b, a)),
        # Without a record of one run's packages, all of the other's would seem to differ.
        packages=_rows(a.packages, b.packages) if _have_packages(a, b) else [],
        scores=_rows(a.scores, b.scores),
    )


def _have_packages(*facts: Facts) -> bool:
    return all("python" in each.packages for each in facts)


def _rows(first: Mapping[str, Any], second: Mapping[str, Any]) -> list[Row]:
    names = sorted(first.keys() | second.keys())
    rows = (Row(name, first.get(name, ABSENT), second.get(name, ABSENT)) for name in names)
    return [row for row in rows if _exact(row.first) != _exact(row.second)]


def _exact(value: Any) -> str:
    """To Python 1, 1.0 and True are equal. To a program that is given them they are not."""
    return "" if value is ABSENT else json.dumps(value, sort_keys=True)


def code_diff(
    first: Mapping[str, Path], second: Mapping[str, Path], context: int = 3
) -> list[FileDiff]:
    """If each has just one file that the other lacks, those two are compared with each other."""
    pairs: list[tuple[str | None, str | None]] = [(n, n) for n in sorted(first.keys() & second)]
    removed, added = sorted(first.keys() - second), sorted(second.keys() - first)
    if len(removed) == len(added) == 1:
        pairs.append((removed[0], added[0]))
    else:
        pairs += [*((name, None) for name in removed), *((None, name) for name in added)]
    diffs: dict[tuple[str, bytes | None, bytes | None], FileDiff] = {}
    for old, new in sorted(pairs, key=lambda pair: ": " in (pair[1] or pair[0] or "")):
        before = first[old].read_bytes() if old else None
        after = second[new].read_bytes() if new else None
        name = new or old or ""
        # The run and its inputs may each have frozen the same file.
        identity = name.rpartition(": ")[2], before, after
        if before != after and identity not in diffs:
            header = [f"--- {old or '/dev/null'}", f"+++ {new or '/dev/null'}"]
            diffs[identity] = FileDiff(name, header + _hunks(before or b"", after or b"", context))
    return list(diffs.values())


def _hunks(before: bytes, after: bytes, context: int) -> list[str]:
    if b"\0" in before + after:
        return ["These are binary files."]
    old, new = (text.decode(errors="backslashreplace").split("\n") for text in (before, after))
    if max(len(old), len(new)) > _MOST_LINES:
        return [f"These have more than {_MOST_LINES:,} lines, and are not compared line by line."]
    if not (old[-1] or new[-1]):  # What follows the last line's end is no line.
        old, new = old[:-1], new[:-1]
    return list(difflib.unified_diff(old, new, n=context, lineterm=""))[2:]
