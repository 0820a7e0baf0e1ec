"""A ranking as lines of plain text. No line is wrapped, so no number is ever cut."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from firnline.ranking.board import Ranking, Table
from firnline.ranking.groups import Group
from firnline.ranking.runs import ScoredRun
from firnline.records.labels import short_names, value_text
from firnline.text import aligned, brief, printable, short_path

Row = dict[tuple[str, str], str]
"""Each cell under its column's kind and heading, since a param may have any name."""


def setting_lines(ranking: Ranking, most: int = 20, *, with_failures: bool = True) -> list[str]:
    """A row for each setting, with its seeds pooled, then each failure with its log.

    `most` limits the rows of all tables together, and a quarter of it the tables and the failures.
    """
    few = max(most // 4, 1)
    tables, lines = ranking.tables[:few], []
    for table in tables:
        shown = table.groups[: max(most // len(tables), 1)]
        lines += _table(table, shown, lambda table, group: [_setting_row(table, group)], few)
        lines += _more(len(table.groups) - len(shown), "setting(s)")
    lines += _more(len(ranking.tables) - len(tables), "table(s)")
    failures = ranking.failures if with_failures else []
    lines += [*failure_lines(failures[:few]), *_more(len(failures) - few, "failure(s)")]
    return lines[1:]


def run_lines(ranking: Ranking) -> list[str]:
    """A row for each run, then each failure with its log."""
    lines = [line for t in ranking.tables for line in _table(t, t.groups, _run_rows, None)]
    return [*lines, *failure_lines([run for run in ranking.runs if run.has_failed])][1:]


def failure_lines(runs: list[ScoredRun]) -> Iterator[str]:
    yield from [""] * bool(runs)
    for run in runs:
        yield printable(f"{run.name} failed: {run.status.cause or 'no cause was recorded'}")
        if run.status.log:
            yield printable(f"  log: {short_path(run.status.log)}")


def _table(
    table: Table,
    shown: list[Group],
    rows_of: Callable[[Table, Group], Iterable[Row]],
    most_notes: int | None,
) -> list[str]:
    rows = [row for group in shown for row in rows_of(table, group)]
    columns = [column for column in rows[0] if any(row[column] not in ("", "-") for row in rows)]
    cells = [[heading for _, heading in columns], *([row[c] for c in columns] for row in rows)]
    facts = [f"{name}: {text}" for name, text in table.heading.items()]
    about_data = [fact for fact in facts if "baselines" not in fact.partition(":")[0]]
    heading = ["; ".join([table.task.title, *about_data]), "; ".join(facts[len(about_data) :])]
    notes = [f"{group.title}: {note}" for group in shown for note in group.notes]
    told = [*table.notes, *notes[:most_notes]]
    return [
        "",
        *map(printable, filter(None, heading)),
        *aligned(cells),
        *(f"  {printable(note)}" for note in told),
        *_more(len(notes) - len(notes[:most_notes]), "note(s)"),
    ]


def _setting_row(table: Table, group: Group) -> Row:
    first, count = group.first, len(group.runs)
    seeds = str(count) if group.is_complete else f"{len(group.finished)} of {count}"
    has_seeds = any(len(each.runs) > 1 for each in table.groups)
    return {
        ("", "#"): str(group.rank or "-"),
        ("", "sweep"): first.status.name + f" (earlier: {first.status.key[:6]})" * group.is_earlier,
        **value_cells(table, group.values),
        ("", "search"): _search(group),
        ("", "seeds"): seeds * has_seeds,
        ("score", table.task.metric or "score"): group.best.text,
        ("", "test"): group.test.text,
        ("", "gain"): _gain(group),
        ("", "state"): group.shortfall,
    }


def _run_rows(table: Table, group: Group) -> Iterator[Row]:
    """What concerns the setting stands in the row of its first run."""
    part = "" if group.is_complete else f" ({len(group.finished)} of {len(group.runs)})"
    pooled = (group.best.text + part) * (len(group.runs) > 1)
    for run in group.runs:
        is_first = run is group.first
        state = "" if run.status.state == "finished" else run.status.state
        yield {
            ("", "#"): str(group.rank or "-") * is_first,
            ("", "run"): run.name + " (earlier)" * group.is_earlier,
            **value_cells(table, run.values),
            ("", "search"): _search(group),
            ("score", table.task.metric or "score"): brief(run.value),
            ("", "test"): brief(run.test.value if run.test else None),
            ("", "mean of seeds"): pooled * is_first,
            ("", "gain"): _gain(group) * is_first,
            ("", "state"): state,
        }


def value_cells(table: Table, values: dict[str, Any]) -> Row:
    names = short_names(name for name in table.columns if name != "scheduler")
    return {("value", short): _value(name, values) for name, short in names.items()}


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
    return [f"`firnline results` shows {count:,} more {what}."] * (count > 0)
