"""The page that opens a run: its winner, where the weights are, and what they went through."""

from collections.abc import Collection, Iterator, Mapping

from firnline.core.records.layout import KeyFolder
from firnline.core.text import brief
from firnline.results.report.ancestry import ancestry, settings_of
from firnline.results.report.failures import failed_calls
from firnline.results.report.order import Standing
from firnline.results.report.overview import setting_score
from firnline.results.report.pages import (
    Markup,
    capped_table,
    exact,
    facts,
    folded,
    link_if_shown,
    notices,
    some,
    table,
    tag,
)
from firnline.results.report.progress import MOST_POINTS, progress
from firnline.results.report.runs import RunView
from firnline.results.report.summaries import FIGURES, key_page
from firnline.train.lineage import family
from firnline.train.lineage.defaults import default_params
from firnline.train.lineage.ledger import pruned_mark
from firnline.train.lineage.models import Checkpoint

_MOST_SIBLINGS = 20


def run_page(
    run: RunView,
    notes: list[str],
    standing: Standing | None = None,
    with_page: Collection[str] = (),
    most_points: int = MOST_POINTS,
) -> bytes:
    status, lineage, winner = run.status, run.lineage, run.ancestry[-1]
    if status.state != "finished":
        shown = f"the finished {run.generations} generation(s)" if lineage else "the ledger so far"
        done = f"{status.generation} of {status.generations} generation(s) are done"
        notes = [f"{status.state.capitalize()}: {done}. This shows {shown}.", *notes]
    if lineage and lineage.taken_over:
        notes = [
            *notes,
            f"It {lineage.taken_over.in_words}. So the two are not independent results.",
        ]
    if lineage and lineage.started_from:
        notes = [*notes, f"It {lineage.started_from.in_words}."]
    if lineage and lineage.params_from:
        notes = [*notes, f"Its params are those of the winner of {lineage.params_from.folder}."]
    parts = [*_setting(standing, with_page)] if standing and lineage else []
    parts += [*progress(status, run, most_points), *_winner(run, winner), FIGURES, *ancestry(run)]
    if run.scheduler.is_search:
        parts += _search(run)
    parts += failed_calls(run.folder, run.checkpoints)
    notes = [*notes, *(lineage.warnings if lineage else [])]
    return key_page("Run", status, notes, parts, lineage, _own_scores(run, standing))


def _own_scores(run: RunView, standing: Standing | None) -> dict[str, str]:
    scores = {}
    if best := run.best:
        is_ranked = standing and standing.run.value == best.value
        text = standing.scores.score(best.value) if standing and is_ranked else brief(best.value)
        scores[f"its {best.metric}" + ("" if run.lineage else " so far")] = text
    if test := run.test:
        name = test.metric if test.metric.startswith("test") else f"test {test.metric}"
        scores[f"its {name}"] = brief(test.value)
    return scores


def _setting(standing: Standing, with_page: Collection[str]) -> Iterator[Markup]:
    """Its place in the leaderboard, which it shares with the other seeds."""
    each, group = standing.table, standing.group
    if group.rank:
        place = f"Its setting has rank {group.rank} of {len(each.groups):,} by {each.task.title}"
        yield tag("p", f"{place}, with {setting_score(group, standing.means)}.")
    yield from notices([*group.all_notes, *(each.notes if group.rank else [])])
    if others := [run for run in group.runs if run is not standing.run]:
        rows = [
            (
                link_if_shown(run.name, run.status.relative, with_page),
                standing.scores.score(run.value) if run.finish else run.status.state,
            )
            for run in others[:_MOST_SIBLINGS]
        ]
        part = f" (the best {len(rows)} of {len(others):,})" if len(rows) < len(others) else ""
        yield folded(f"The setting's other {group.noun}s{part}", table((), rows))


def _winner(run: RunView, winner: Checkpoint) -> Iterator[Markup]:
    yield tag("h2", "The winner" if run.lineage else "The best so far")
    yield facts({"checkpoint": winner.id, "weights": _weights(run, winner)})
    evaluation = (run.lineage and run.lineage.best.test) or {}
    settings = {name: exact(value) for name, value in settings_of(winner).items()}
    for name, value in default_params(KeyFolder(run.folder).results, run.plan).items():
        if name not in winner.params:
            settings[name] = f"{exact(value)} (default)"
    sections: dict[str, Mapping[str, object]] = {
        "Its settings": settings,
        "Its scores": winner.metrics,
        "Its evaluation": evaluation,
    }
    for heading, values in sections.items():
        if values:
            yield tag("h3", heading)
            yield from capped_table((), list(values.items()))


def _weights(run: RunView, winner: Checkpoint) -> str:
    folder = run.folder / (winner.path or "")
    if pruned_mark(folder).exists():
        return "removed by `keep: best`"
    if not folder.is_dir():
        return f"missing from {folder}"
    return str(folder) if any(folder.iterdir()) else "none: the call saved nothing"


def _search(run: RunView) -> Iterator[Markup]:
    cut: dict[int, list[Checkpoint]] = {}
    for checkpoint in sorted(run.cut, key=lambda c: c.generation):
        cut.setdefault(checkpoint.generation, []).append(checkpoint)
    idle = run.lineage and run.lineage.idle_share
    size = "fresh trials x rounds" if run.is_fresh else "trials x generations"
    yield tag("h2", "The search")
    yield facts(
        {
            "scheduler": run.scheduler.name,
            size: f"{run.population} x {run.generations}",
            "calls": len(run.checkpoints),
            "exploits": len(family.exploits(run.by_id)),
            "failed calls": sum(checkpoint.status == "failed" for checkpoint in run.checkpoints),
            "trials cut": "\n".join(
                f"{len(each)} after generation {generation}: {some([c.trial_id for c in each], 12)}"
                for generation, each in cut.items()
            ),
            "idle share": None if idle is None else f"{idle:.0%}",
        }
    )
