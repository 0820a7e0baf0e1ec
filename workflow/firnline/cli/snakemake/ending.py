"""What a launch ends with: warnings, the ranked settings, and each failure with its log."""

import os
from collections.abc import Iterator

from firnline.cli.snakemake.terminal import FEW, Terminal
from firnline.core.files import read_json
from firnline.core.records.layout import RUNS, committed
from firnline.core.records.models import Manifest
from firnline.core.text import aligned, printable, short_path
from firnline.planning.campaign import Campaign
from firnline.planning.planned import PlannedResult
from firnline.results.ranking.board import rank
from firnline.results.ranking.terminal import setting_lines
from firnline.results.status.survey import Status, survey
from firnline.train.lineage.run import taken_over
from firnline.train.predict.summary import SCORES, overall_table

_MOST_NAMED = 3
_MOST_FAILURES = 20
_MOST_SCORES = 15


def ending(
    whole: Campaign, launched: list[PlannedResult], due: list[PlannedResult], terminal: Terminal
) -> Iterator[str]:
    """`whole` may have more than was launched: a setting is ranked by all its seeds."""
    names = tuple({each.plan.name for each in (*whole.planned, *launched)})
    status = survey(whole, names)
    yield from _taken_over(due)
    yield from _warnings(status, launched, due, terminal.warnings)
    runs = [each for each in launched if each.plan.section == RUNS]
    finished = [each for each in runs if each.finished]
    if finished:
        # Rank them among all runs of their sweeps. A run launched alone would always be first.
        sweeps = {each.plan.name for each in runs}
        rivals = (each for each in whole.planned if each.plan.name in sweeps)
        folders = {each.folder.path for each in (*runs, *rivals)}
        ranking = rank(status, whole.results)
        shown = ranking.only(lambda group: any(run.folder in folders for run in group.runs))
        yield from ("", *setting_lines(shown, with_failures=False), "")
        if held := status.cost.held:
            yield f"The config's entries have held {held} so far."
    if len(runs) <= FEW:
        for each in finished:
            yield f"{each.title}: {short_path(each.folder.path / 'lineage.json')}"
    elif finished:
        yield "`firnline results` lists every run, and `firnline best SWEEP` a winner's folder."
    yield from _scores(launched)
    failed = {each.manifest: each for each in terminal.failed if not each.finished}
    yield from _failures(status, list(failed.values()))
    if left := [each for each in due if not each.finished and each.manifest not in failed]:
        yield f"Not finished: {_some([each.title for each in left])}. See `firnline status`."
    yield from map(printable, status.unreadable)


def _scores(launched: list[PlannedResult]) -> Iterator[str]:
    scored = [each for each in launched if each.finished and (each.folder.path / SCORES).exists()]
    for each in scored[:FEW]:
        manifest, file = Manifest.read(each.committed), short_path(each.folder.path / SCORES)
        table = overall_table(manifest)
        yield from ("", f"{each.title}, split {manifest.settings.get('split')}: {file}")
        yield from (f"  {line}" for line in aligned(table[:_MOST_SCORES]))
        if len(table) > _MOST_SCORES:
            yield f"  The file has {len(table) - _MOST_SCORES:,} more."
    if len(scored) > FEW:
        yield f"{len(scored) - FEW:,} more predictions have a {SCORES}."


def _taken_over(due: list[PlannedResult]) -> Iterator[str]:
    taken = [(each, record) for each in due if (record := taken_over(each.folder.path))]
    for each, record in taken[:_MOST_NAMED]:
        yield f"{each.title} {record.in_words}."
    if len(taken) > _MOST_NAMED:
        yield f"So did {len(taken) - _MOST_NAMED:,} more; each one's lineage names its source."


def _warnings(
    status: Status,
    launched: list[PlannedResult],
    due: list[PlannedResult],
    heard: dict[str, list[str]],
) -> Iterator[str]:
    """Those of its runs, and of the other results that it made. Each is told once."""
    given = {text: dict.fromkeys(titles) for text, titles in heard.items()}
    made = {each.manifest for each in due}
    for each in (each for each in launched if each.finished):
        if finish := status.finishes.get(each.folder.relative):
            stored = finish.warnings
        else:
            stored = (
                read_json(committed(each.manifest)).get("warnings", [])
                if each.manifest in made
                else []
            )
        for text in stored:
            given.setdefault(text, {})[each.title] = None
    for text, titles in given.items():
        yield f"warning ({_some(list(titles))}): {printable(text)}"


def _failures(status: Status, failed: list[PlannedResult]) -> Iterator[str]:
    keys = {key.relative: key for key in status.keys}
    for each in failed[:_MOST_FAILURES]:
        key = keys.get(each.folder.relative)
        cause = f": {printable(key.cause)}" if key and key.cause else "."
        verb = "was stopped" if key and key.state == "stopped" else "failed"
        log = key.log if key and key.log and os.path.exists(key.log) else None
        yield f"{each.title} {verb}{cause}" + (f"  Log: {short_path(log)}" if log else "")
    if len(failed) > _MOST_FAILURES:
        yield f"{len(failed) - _MOST_FAILURES:,} more failed. `firnline status` lists them."


def _some(titles: list[str]) -> str:
    more = len(titles) - _MOST_NAMED
    return "; ".join(titles[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")
