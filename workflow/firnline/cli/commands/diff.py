"""firnline diff"""

import argparse
import json
import sys
from collections.abc import Iterator
from typing import Any

from firnline.cli.selection import SWEEP_HELP, add_campaign_options, chooser
from firnline.core.errors import FirnlineError
from firnline.core.records.layout import KeyFolder
from firnline.core.text import aligned, printable
from firnline.results.diff.comparison import ABSENT, Comparison, Row, compare
from firnline.results.diff.facts import Facts, facts_of
from firnline.results.ranking.choice import Chooser, checked
from firnline.train.lineage.run import finished_lineages

HELP = "show the settings, code, data, packages and scores in which two runs differ"

_MOST_ROWS = 60
_FEWEST_DIGITS, _MOST_DIGITS = 4, 17


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs=2, metavar="RUN", help=SWEEP_HELP)
    parser.add_argument("--json", action="store_true", help="for scripts, and with every row")
    add_campaign_options(parser)


def run(args: argparse.Namespace) -> int:
    finder = chooser(args)
    try:
        (first, a), (second, b) = (_find(finder, checked(word)) for word in args.runs)
        comparison = compare(a, b)
    except OSError as error:
        raise FirnlineError(
            f"{error.filename} cannot be read ({error.strerror}). Two runs can be compared only "
            "in a results folder that still has their plans and frozen code."
        ) from None
    if args.json:
        print(json.dumps({"runs": [first, second]} | _as_json(comparison), indent=1))
    else:
        print("\n".join(_lines(first, second, comparison)).strip() or "These runs do not differ.")
    return 0


def _find(finder: Chooser, word: str) -> tuple[str, Facts]:
    """Its NAME/KEY, and its facts. A single run need not have finished."""
    [found, *others] = finder.named(word)
    if others or finished_lineages(found.folder.path):
        finished = finder.run(word)
        folder = KeyFolder(finished.folder)
        return folder.relative.partition("/")[2], facts_of(folder, finished)
    if not found.folder.plan_file.exists():
        raise FirnlineError(
            printable(f"{found.name} has not been launched as the config has it now. ")
            + "`firnline status` lists its earlier keys, and how they differ from it."
        )
    print(printable(f"{found.name} has not finished, and so has no scores."), file=sys.stderr)
    return found.folder.relative.partition("/")[2], facts_of(found.folder)


def _sections(comparison: Comparison) -> dict[str, list[Row]]:
    return {name: getattr(comparison, name) for name in ("settings", "data", "packages", "scores")}


def _lines(first: str, second: str, comparison: Comparison) -> Iterator[str]:
    for title, rows in _sections(comparison).items():
        if not rows:
            continue
        cells = [(f"  {row.name}", *_texts(row, title == "scores")) for row in rows[:_MOST_ROWS]]
        yield from aligned([(title, first, second), *cells])
        if len(rows) > _MOST_ROWS:
            yield f"  and {len(rows) - _MOST_ROWS:,} more, which --json lists"
        yield ""
    if comparison.code:
        yield f"code, from {first} to {second}"
    for line in (line for file in comparison.code for line in file.lines):
        yield "\t".join(map(printable, line.split("\t")))


def _texts(row: Row, is_score: bool) -> list[str]:
    """The two values, which must not look alike."""
    values = row.first, row.second
    if is_score:
        for digits in range(_FEWEST_DIGITS, _MOST_DIGITS + 1):
            texts = [_score(value, digits) for value in values]
            if texts[0] != texts[1]:
                break
        return texts
    texts = [value if isinstance(value, str) and value else _quoted(value) for value in values]
    return texts if texts[0] != texts[1] else [_quoted(value) for value in values]


def _score(value: Any, digits: int) -> str:
    if value is None:
        return "not finite"
    return "-" if value is ABSENT else f"{value:.{digits}g}"


def _quoted(value: Any) -> str:
    return "-" if value is ABSENT else json.dumps(value, ensure_ascii=False)


def _as_json(comparison: Comparison) -> dict[str, Any]:
    def sides(row: Row) -> dict[str, Any]:
        both = {"first": row.first, "second": row.second}
        return {side: value for side, value in both.items() if value is not ABSENT}

    found: dict[str, Any] = {
        title: {row.name: sides(row) for row in rows}
        for title, rows in _sections(comparison).items()
    }
    return found | {"code": {file.name: "\n".join(file.lines) for file in comparison.code}}
