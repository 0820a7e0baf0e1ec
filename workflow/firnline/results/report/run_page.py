"""The page that opens a run: its winner, where the weights are, and what they went through."""

from collections.abc import Iterator, Mapping, Sequence

from firnline.core.records.layout import KeyFolder
from firnline.core.text import brief
from firnline.results.report.ancestry import ancestry, settings_of
from firnline.results.report.failures import failed_calls
from firnline.results.report.pages import Markup, capped_table, exact, facts, some, tag
from firnline.results.report.runs import RunView
from firnline.results.report.summaries import key_page
from firnline.train.lineage import family
from firnline.train.lineage.defaults import default_params
from firnline.train.lineage.ledger import pruned_mark
from firnline.train.lineage.models import Checkpoint


def run_page(run: RunView, notes: list[str], standing: Sequence[Markup] = ()) -> bytes:
    """`standing` tells of its place in the leaderboard."""
    status, lineage, winner = run.status, run.lineage, run.ancestry[-1]
    if status.state != "finished":
        shown = f"the finished {run.generations} generation(s)" if lineage else "the ledger so far"
        progress = f"{status.generation} of {status.generations} generation(s) are done"
        notes = [f"{status.state.capitalize()}: {progress}. This shows {shown}.", *notes]
    if lineage and lineage.taken_over:
        notes = [
            *notes,
            f"It {lineage.taken_over.in_words}. So the two are not independent results.",
        ]
    if lineage and lineage.started_from:
        notes = [*notes, f"It {lineage.started_from.in_words}."]
    if lineage and lineage.params_from:
        notes = [*notes, f"Its params are those of the winner of {lineage.params_from.folder}."]
    parts = [*standing, *_winner(run, winner), *ancestry(run)]
    if run.scheduler.is_search:
        parts += _search(run)
    parts += failed_calls(run.folder, run.checkpoints)
    return key_page("Run", status, [*notes, *(lineage.warnings if lineage else [])], parts, lineage)


def _winner(run: RunView, winner: Checkpoint) -> Iterator[Markup]:
    best, test = run.best, run.test
    yield tag("h2", "The winner" if run.lineage else "The best so far")
    yield facts(
        {
            "checkpoint": winner.id,
            "score": best and f"{best.metric} {brief(best.value)}",
            "test": test and f"{test.metric} {brief(test.value)}",
            "weights": _weights(run, winner),
        }
    )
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
