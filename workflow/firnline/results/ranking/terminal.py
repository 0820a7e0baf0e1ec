"""A ranking as lines of plain text. No line is wrapped, so no number is ever cut."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from firnline.core.records.labels import short_names, value_text
from firnline.core.text import aligned, brief, printable, short_path
from firnline.results.cost.amounts import Cost
from firnline.results.ranking.board import Ranking, Table
from firnline.results.ranking.groups import Difference, Group, Spread
from firnline.results.ranking.runs import ScoredRun
from firnline.train.choice.axes import fixed_params

Row = dict[tuple[str, str], str]
"""Each cell under its column's kind and heading, since a param may have any name."""

_LEADERS = 5
_MOST_TITLES = 3
_TESTS_AFTER_A_LAUNCH = 3
_FEWEST_DIGITS, _MOST_DIGITS = 4, 9


@dataclass(frozen=True)
class _Layout:
    """What all rows of a table share."""

    table: Table
    names: list[str]
    """Of the values that get a column."""
    digits: int
    has_seeds: bool

    @classmethod
    def of(cls, table: Table) -> Self:
        has_seeds = any(len(group.runs) > 1 for group in table.groups)
        return cls(table, _varying(table), _digits(table), has_seeds)

    @property
    def tests(self) -> dict[str, str]:
        """The table's heading names a single one."""
        columns = self.table.test_columns
        return dict.fromkeys(columns, "test") if len(columns) == 1 else columns

    def score(self, value: float | None) -> str:
        return "-" if value is None else f"{value:.{self.digits}g}"

    def spread(self, spread: Spread) -> str:
        return self.score(spread.mean) + ("" if spread.std is None else f" ± {spread.std:.2g}")


def setting_lines(ranking: Ranking, most: int = 20, *, with_failures: bool = True) -> list[str]:
    """A row for each setting, with its seeds pooled, then each failure with its log.

    `most` limits the rows of all tables together, and a quarter of it the tables and the failures.
    """
    few = max(most // 4, 1)
    tables, lines = ranking.tables[:few], []
    sizes = [len(table.groups) for table in tables]
    each = max(n for n in range(1, most + 1) if n == 1 or sum(min(n, s) for s in sizes) <= most)
    for table in tables:
        shown = table.groups[:each]
        lines += _table(table, shown, lambda layout, group: [_setting_row(layout, group)], few)
        lines += _more(len(table.groups) - len(shown), "setting(s)")
        lines += _more(len(table.test_columns) - _TESTS_AFTER_A_LAUNCH, "test metric(s)")
    lines += _more(len(ranking.tables) - len(tables), "table(s)")
    failures = ranking.failures if with_failures else []
    lines += [*failure_lines(failures[:few]), *_more(len(failures) - few, "failure(s)")]
    return lines[1:]


def run_lines(ranking: Ranking) -> list[str]:
    """A row for each run, the campaign's cost, then each failure with its log."""
    lines = [line for t in ranking.tables for line in _table(t, t.groups, _run_rows, None)]
    if lines and ranking.cost.held:
        lines += ["", total_line(ranking.cost)]
        if taken := sum(run.finish.has_taken_over for run in ranking.runs if run.finish):
            lines.append(f"{taken:,} run(s) took training over, whose hours count once in that.")
    return [*lines, *failure_lines([run for run in ranking.runs if run.has_failed])][1:]


def total_line(cost: Cost) -> str:
    return f"The campaign has held {cost.held}, over all its stages and keys."


def failure_lines(runs: list[ScoredRun]) -> Iterator[str]:
    if runs:
        yield ""
    for run in runs:
        yield printable(f"{run.name} failed: {run.status.cause or 'no cause was recorded'}")
        if run.status.log:
            yield printable(f"  log: {short_path(run.status.log)}")


def _table(
    table: Table,
    shown: list[Group],
    rows_of: Callable[[_Layout, Group], Iterable[Row]],
    most_notes: int | None,
) -> list[str]:
    layout = _Layout.of(table)
    rows = [row for group in shown for row in rows_of(layout, group)]
    columns = [column for column in rows[0] if any(row[column] not in ("", "-") for row in rows)]
    cells = [[heading for _, heading in columns], *([row[c] for c in columns] for row in rows)]
    facts = [f"{name}: {text}" for name, text in table.heading.items()]
    about_data = [fact for fact in facts if "baselines" not in fact.partition(":")[0]]
    heading = ["; ".join([table.task.title, *about_data]), "; ".join(facts[len(about_data) :])]
    notes = notes_of(shown)
    told = [*table.notes, *notes[:most_notes]]
    return [
        "",
        *map(printable, filter(None, heading)),
        *aligned(cells),
        *(f"  {printable(note)}" for note in told),
        *_more(len(notes) - len(notes[:most_notes]), "note(s)"),
    ]


def notes_of(groups: list[Group]) -> list[str]:
    """A note that many settings share is given once."""
    titles: dict[str, list[str]] = {}
    for group in groups:
        for note in group.all_notes:
            titles.setdefault(note, []).append(group.title)
    lines = []
    for note, own in titles.items():
        if len(own) > _MOST_TITLES:
            own = [f"{own[0]} and {len(own) - 1:,} more"]
        lines += [f"{title}: {note}" for title in own]
    return lines


def _setting_row(layout: _Layout, group: Group) -> Row:
    table, count = layout.table, len(group.runs)
    tests = list(layout.tests.items())[:_TESTS_AFTER_A_LAUNCH]
    seeds = str(count) if group.is_complete else f"{len(group.finished)} of {count}"
    return {
        ("", "#"): str(group.rank or "-"),
        ("", "sweep"): group.sweep,
        **_cells(layout.names, group.values),
        ("", "search"): _search(group),
        ("", f"{table.noun}s"): seeds if layout.has_seeds else "",
        ("score", table.task.metric or "score"): layout.spread(group.best),
        ("", "difference"): difference_text(group.difference),
        **{("test", heading): test_text(group, name) for name, heading in tests},
        ("", "gain"): _gain(group),
        ("", "state"): group.shortfall,
    }


def _run_rows(layout: _Layout, group: Group) -> Iterator[Row]:
    """What concerns the setting stands in the row of its first run."""
    part = "" if group.is_complete else f" ({len(group.finished)} of {len(group.runs)})"
    pooled = (layout.spread(group.best) + part) if group.runs[1:] and group.finished else ""
    tests = layout.tests
    for run in group.runs:
        is_first = run is group.first
        state = "" if run.status.state == "finished" else run.status.state
        yield {
            ("", "#"): str(group.rank or "-") if is_first else "",
            ("", "run"): run.name + (" (earlier)" if group.is_earlier else ""),
            **_cells(layout.names, run.values),
            ("", "search"): _search(group),
            ("score", layout.table.task.metric or "score"): layout.score(run.value),
            **{("test", heading): brief(run.tests.get(name)) for name, heading in tests.items()},
            ("", f"mean of {layout.table.noun}s"): pooled if is_first else "",
            ("", "difference"): difference_text(group.difference) if is_first else "",
            ("", "test difference"): difference_text(group.test_difference) if is_first else "",
            ("", "gain"): _gain(group) if is_first else "",
            **{("cost", heading): cell for heading, cell in run.cost.cells.items()},
            ("", "state"): state,
        }


def difference_text(difference: Difference | None) -> str:
    return difference.text if difference else ""


def test_text(group: Group, metric: str) -> str:
    return group.tests[metric].text if metric in group.tests else "-"


def varying_cells(table: Table) -> Callable[[dict[str, Any]], Row]:
    """A function from a setting's values to its cells."""
    return partial(_cells, _varying(table))


def value_cells(table: Table, values: dict[str, Any]) -> Row:
    return _cells(table.columns, values)


def _cells(names: list[str], values: dict[str, Any]) -> Row:
    shown = short_names(name for name in names if name != "scheduler")
    return {("value", short): _value(name, values) for name, short in shown.items()}


def _varying(table: Table) -> list[str]:
    """Those of a grid, those that a search chose, and those in which two sweeps differ."""
    names = dict.fromkeys(table.columns)
    seen: dict[str, Any] = {}
    for run in (group.first for group in table.groups):
        fixed, given = fixed_params(run.plan), run.plan.settings.get("params", {})
        for name, value in run.values.items():
            group, _, own = name.partition(".")
            is_given = own in given or own.partition(".")[0] in given
            is_searched = group == "params" and is_given and own not in fixed and value is not None
            if run.entrant.pools(name):
                continue
            if is_searched or seen.setdefault(name, value) != value:
                names[name] = None
    return list(names)


def _digits(table: Table) -> int:
    """Enough to tell the leading settings apart, and the seeds of each."""
    leaders = table.groups[:_LEADERS]
    rivals = [[g.best.mean for g in leaders], *([r.value for r in g.runs[:2]] for g in leaders)]

    def distinct(digits: int) -> list[int]:
        return [len({f"{v:.{digits}g}" for v in each if v is not None}) for each in rivals]

    enough = range(_FEWEST_DIGITS, _MOST_DIGITS + 1)
    return next(digits for digits in enough if distinct(digits) == distinct(_MOST_DIGITS))


def _value(name: str, values: dict[str, Any]) -> str:
    """A value that someone typed is whole. A drawn one is rounded."""
    if name not in values:
        return "-"
    text = value_text(values[name])
    return brief(values[name]) if isinstance(values[name], float) and len(text) > 12 else text


def _search(group: Group) -> str:
    return group.search if group.first.scheduler.is_population else ""


def _gain(group: Group) -> str:
    return f"{group.gain.value:+.3g}" if group.gain else ""


def _more(count: int, what: str) -> list[str]:
    return [f"`firnline results` shows {count:,} more {what}."] if count > 0 else []
