"""The first page: what won, by how much, and what failed."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from firnline.core.records.labels import short_names
from firnline.core.records.layout import RUNS
from firnline.core.text import brief
from firnline.results.ranking.board import Ranking, Table
from firnline.results.ranking.groups import Group, finite
from firnline.results.ranking.terminal import difference_text
from firnline.results.report.digits import ScoreTexts
from firnline.results.report.drawing import SYNTHETIC, shortened
from firnline.results.report.pages import (
    Markup,
    alarm,
    aside,
    link,
    link_if_shown,
    notices,
    rounded,
    some,
    table,
    tag,
)
from firnline.results.report.runs import name_of
from firnline.results.status.survey import KeyStatus
from firnline.train.lineage.models import Metrics

_MOST_TABLES = 8
_MOST_ROWS = 5
_MOST_CAUSES = 10


def overview(
    ranking: Ranking, keys: Sequence[KeyStatus], notes: list[str], with_page: Collection[str]
) -> list[Markup]:
    """`with_page` has the `relative` of each key that a link can lead to."""
    asked = [key for key in keys if key.current is not False]
    failed = [key for key in asked if key.state == "failed"]
    parts = [alarm(text) if failed else tag("p", text) for text in _counts(asked)]
    if any(key.synthetic for key in keys):
        parts += notices([f"{SYNTHETIC} is used, and marked."])
    parts += notices(shortened(note, 400) for note in notes[-10:])
    parts += [tag("h2", "What won")]
    scored = [each for each in ranking.tables if any(group.finished for group in each.groups)]
    for each in scored[:_MOST_TABLES]:
        parts += _table(each, with_page)
    if (more := len(scored) - _MOST_TABLES) > 0:
        parts += [tag("p", link(f"The leaderboard has {more:,} more table(s).", "leaderboard"))]
    parts += [] if scored else [tag("p", "No run has finished yet.")]
    return [*parts, *_failures(failed, ranking, with_page), *_unfinished(asked)]


def _counts(asked: list[KeyStatus]) -> list[str]:
    runs = Counter(key.state for key in asked if key.section == RUNS)
    others = Counter(key.state for key in asked if key.section != RUNS)
    sentences = [
        f"{counts.total():,} {what}: {', '.join(f'{n:,} {s}' for s, n in counts.most_common())}."
        for what, counts in (("run(s)", runs), ("other result(s)", others))
        if counts
    ]
    return ["\n".join(sentences)] if sentences else []


def _table(each: Table, with_page: Collection[str]) -> Iterator[Markup]:
    heading = (pair for pair in each.heading.items() if "baselines" not in pair[0])
    facts = "; ".join(f"{name}: {text}" for name, text in heading)
    yield tag("h3", shortened(each.task.title, 300))
    yield aside(shortened(facts, 600))
    warnings, means = list(each.notes), ScoreTexts.of_settings(each)
    if leader := each.leader:
        name = tag("strong", _linked(leader.title, leader.first.status, with_page))
        result = f"{_drawn(leader)} {_verdict(each, leader)} with {setting_score(leader, means)}. "
        yield tag("p", name, result, " ".join(_margins(each, leader)))
        told = (text for run in leader.runs if run.finish for text in run.finish.warnings)
        warnings += [*leader.all_notes, *list(dict.fromkeys(told))[:3]]
    yield from notices(shortened(warning, 600) for warning in warnings)
    if len(each.groups) > 1 or not leader:
        yield from _top_rows(each, means, with_page)


def _verdict(each: Table, leader: Group) -> str:
    """Only a lead beyond doubt is called a win."""
    asked = (run for group in each.groups if not group.is_earlier for run in group.runs)
    if any(not (run.finish or run.has_failed) for run in asked):
        return "leads so far"
    if not (lead := each.lead):
        return "is the only one with a score,"
    if lead.value == 0:
        return "shares the lead"
    return "ranks first" if lead.caveat or lead.value < 0 or leader.failed else "won"


def _drawn(group: Group) -> str:
    """A sample's name does not tell its params."""
    label = group.first.status.label
    names = short_names(name for name in label if name.startswith("params."))
    values = ", ".join(f"{short}={rounded(label[name])}" for name, short in names.items())
    return f" ({shortened(values, 300)})" if "sample" in label else ""


def setting_score(group: Group, means: ScoreTexts) -> str:
    done, count = len(group.finished), len(group.runs)
    seeds = "one seed" if count == 1 else f"{count} {group.noun}s"
    seeds = seeds if group.is_complete else f"{done} of {count} {group.noun}s ({group.shortfall})"
    return f"{means.spread(group.best)} on {seeds}"


def _margins(each: Table, leader: Group) -> Iterator[str]:
    if lead := each.lead:
        other = shortened(lead.over.title, 200)
        if lead.value > 0:
            doubt = f", a lead that {lead.caveat}" if lead.caveat else ""
            yield f"That is {lead.value:.3g} better than the next, {other}{doubt}."
        elif lead.value == 0:
            yield f"{other} has the same score."
        else:
            yield f"{other} scores {-lead.value:.3g} better, but has {lead.over.shortfall}."
    if gain := leader.gain:
        yield f"It is {_compared(gain.value)} its control."
    if against := _against(each, leader.best.mean, leader.baselines):
        yield f"It is {against}."
    if (test := leader.first.test) and leader.test.mean is not None:
        # Which way is better is known only for the sweep's own metric.
        own = (each.task.metric or "").removeprefix("val_")
        is_same = test.metric.removeprefix("test_").removeprefix("val_") == own
        against = _against(each, leader.test.mean, leader.test_baselines) if is_same else ""
        yield f"Its {test.metric} is {leader.test.text}" + (f": {against}" if against else "") + "."
    if each.groups[0].is_earlier and (each.groups[0].rank or 0) < (leader.rank or 0):
        yield f"{each.groups[0].title}, which the config no longer asks for, ranks above it."


def _against(each: Table, score: float | None, baselines: Metrics) -> str:
    sign = 1 if each.task.mode == "max" else -1
    margins = sorted(
        (finite(sign * (score - value)), name, value)
        for name, value in baselines.items()
        if score is not None and value is not None
    )
    if not margins:
        return ""
    margin, name, value = margins[0]
    which = "the best baseline" if len(margins) > 1 else "the baseline"
    text = f"{_compared(margin)} {which}, {name} ({brief(value)})"
    # The best may be a bound that nothing can beat, such as a policy that knows the future.
    beaten = [f"{_compared(m)} {name} ({brief(value)})" for m, name, value in margins if m > 0]
    return f"{text}, and {beaten[0]}" if beaten and margin <= 0 else text


def _compared(margin: float) -> str:
    if not margin:
        return "level with"
    return f"{abs(margin):.3g} {'better' if margin > 0 else 'worse'} than"


def _top_rows(each: Table, means: ScoreTexts, with_page: Collection[str]) -> Iterator[Markup]:
    is_named = "test" in each.heading or len(each.test_columns) > 1
    test = f"test: {', '.join(each.test_metrics)}" if is_named else "test"
    rows = [
        {
            "#": group.rank or "",
            "setting": _linked(group.title, group.first.status, with_page),
            "score": means.spread(group.best),
            "difference": difference_text(group.difference),
            test: group.test.text,
            "gain over control": _gain(group),
            "state": group.shortfall,
        }
        for group in each.groups[:_MOST_ROWS]
    ]
    header = [name for name in rows[0] if any(row[name] not in ("", "-") for row in rows)]
    yield table(header, ([row[name] for name in header] for row in rows))
    if (more := len(each.groups) - len(rows)) > 0:
        yield tag("p", link(f"{more:,} more in the leaderboard", "leaderboard"))


def _gain(group: Group) -> str:
    if not (gain := group.gain):
        return ""
    return f"{gain.value:+.3g}" + (f"\n{gain.caveat}" if gain.caveat else "")


def _failures(
    failed: list[KeyStatus], ranking: Ranking, with_page: Collection[str]
) -> Iterator[Markup]:
    by_cause: dict[str, list[KeyStatus]] = {}
    for key in failed:
        by_cause.setdefault(key.cause or "No cause was recorded.", []).append(key)
    lost = {
        run.name: run.finish.failed_calls
        for run in ranking.runs
        if run.finish and run.finish.failed_calls and run.status.current is not False
    }
    yield tag("h2", "What failed")
    for cause, keys in list(by_cause.items())[:_MOST_CAUSES]:
        yield alarm(shortened(cause, 400))
        items = [tag("li", _linked(_full_name(key), key, with_page)) for key in keys[:_MOST_ROWS]]
        more = len(keys) - len(items)
        rest = [tag("li", f"and {more:,} more")] if more > 0 else []
        yield tag("ul", *items, *rest)
    if (more := sum(map(len, list(by_cause.values())[_MOST_CAUSES:]))) > 0:
        yield tag("p", link(f"{more:,} more failed in other ways", "campaign"))
    if lost:
        names = some([shortened(name, 120) for name in lost], _MOST_ROWS)
        yield tag("p", f"{sum(lost.values()):,} call(s) failed in runs that finished: {names}.")
    elif not failed:
        yield tag("p", "Nothing.")


def _unfinished(asked: list[KeyStatus]) -> Iterator[Markup]:
    by_state: dict[str, list[str]] = {}
    for key in asked:
        if key.state not in ("finished", "failed"):
            by_state.setdefault(key.state, []).append(shortened(_full_name(key), 120))
    if by_state:
        yield tag("h2", "What has not finished")
        yield table((), [(state, some(names, _MOST_ROWS)) for state, names in by_state.items()])


def _full_name(key: KeyStatus) -> str:
    return (f"{key.section}/" if key.section != RUNS else "") + name_of(key)


def _linked(text: str, key: KeyStatus, with_page: Collection[str]) -> str:
    return link_if_shown(shortened(text, 200), key.relative, with_page)
