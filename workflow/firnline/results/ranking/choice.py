"""From a name to the runs that it means, and to the best of them."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from firnline.core.errors import FirnlineError
from firnline.core.records.layout import RUNS, committed
from firnline.core.text import printable
from firnline.planning.campaign import Campaign
from firnline.planning.lenient import plan_leniently
from firnline.planning.naming import Named, key_around, named, several
from firnline.results.ranking.board import Ranking, Table, rank
from firnline.results.ranking.criterion import Criterion
from firnline.results.ranking.groups import Group
from firnline.results.ranking.runs import ScoredRun
from firnline.results.status.finding import earlier_keys, latest
from firnline.results.status.survey import survey
from firnline.train.lineage.run import Run, finished_lineages, load_run

MOST_BYTES = 128 << 20
"""Of touched source files, which are read to see whether a key stays."""

_MOST_LISTED = 10

Say = Callable[[str], None]


class Chooser:
    """`say` gets what the user should know about a choice."""

    def __init__(
        self, config: Path, folder: Path, results: str | None, say: Say, by: Criterion | None = None
    ) -> None:
        self.campaign = cache(lambda: plan_leniently(config, folder, results, MOST_BYTES))
        self._say, self._by = say, by

    def named(self, word: str, among: Sequence[str] = (RUNS,)) -> list[Named]:
        """All that `word` means, finished or not."""
        return named(checked(word), self.campaign, among)

    def ranking(self, word: str | None) -> Ranking:
        """Of the settings that `word` names a run of. A sweep's name takes in its earlier keys."""
        if word is None:
            return self._rank(self.campaign())
        found = self.named(word)
        whole = self._rank(self._holder(found))
        folders = {each.folder.path for each in found}
        return whole.only(
            lambda group: (
                group.first.status.name == _sweep_in(word)
                or any(run.folder in folders for run in group.runs)
            )
        )

    def best(self, word: str) -> tuple[Group, ScoredRun]:
        """The best setting, and its best seed."""
        found = self.named(word)
        folders, ranking = {each.folder.path for each in found}, self.ranking(word)
        own = ranking.only(lambda g: any(r.folder in folders and r.finish for r in g.runs))
        if not own.tables:
            raise _unfinished(word, found)
        if len(own.tables) > 1:
            raise _incomparable(word, own.tables)
        [table] = own.tables
        group = table.leader or table.groups[0]
        runs = [run for run in group.finished if run.folder in folders]
        if not table.leader and (len(table.groups) > 1 or len(runs) > 1):
            advice = "It has no `mode:`, so use `firnline best` with --min or --max, or name one:"
            unscored = f"No setting has a finite {table.task.metric}, so name one:"
            raise several(word, found, unscored if table.task.mode else advice)
        for doubt in _doubts(table, group, ranking):
            self._say(printable(doubt))
        return group, runs[0]

    def run(self, word: str) -> Run:
        """A finished one. A sweep's name means its best."""
        if "/" in checked(word) and (stored := run_at(Path(word))):
            return stored
        found = self.named(word)
        if len(found) > 1 and "=" in word:
            raise several(word, found)
        if not any(finished_lineages(each.folder.path) for each in found):
            earlier = _finished_earlier(word, found)
            if "=" in word or len(earlier) != 1:
                raise _unfinished(word, found)
            self._say(f"The config's run is unfinished; this is an earlier {earlier[0].plan.name}.")
            found = earlier
        if len(found) == 1:
            return self._open(found[0])
        _, best = self.best(word)
        self._say(printable(f"The best of {word} is {best.name}."))
        return load_run(best.folder / f"lineage-g{best.generations}.json")

    def _open(self, found: Named) -> Run:
        asked = (each.manifest for each in self.campaign().planned if each.folder == found.folder)
        manifest = next(asked, None) if found.is_asked else None
        return load_run(
            manifest if manifest and committed(manifest).exists() else found.folder.path
        )

    def _holder(self, found: list[Named]) -> Campaign:
        """A path may lead to results that the config knows nothing of."""
        results = found[0].folder.results
        try:
            if (campaign := self.campaign()).results == results:
                return campaign
        except FirnlineError:
            pass
        return Campaign(results.parent, results)

    def _rank(self, campaign: Campaign) -> Ranking:
        status = survey(campaign)
        for problem in campaign.problems:
            self._say(printable(f"The config may ask for more than is shown: {problem}"))
        for problem in status.unreadable:
            self._say(printable(f"Left out: {problem}"))
        return rank(status, campaign.results, self._by)


def checked(word: str) -> str:
    """An unset shell variable must not come to mean every run."""
    if not word.strip():
        raise FirnlineError("The name of the run is empty. `firnline status` lists the runs.")
    if os.path.expanduser(word).startswith("~"):
        raise FirnlineError(printable(f"{word} does not exist: there is no such user."))
    return f"{word}/" if word in (".", "..") else word


def run_at(given: Path) -> Run | None:
    """The one run that a path leads to. It needs no config, and may be a copy outside results."""
    path = given.expanduser()
    # lineage.json is a link to a file that Snakemake may have removed.
    is_json = path.suffix == ".json" and any(
        map(os.path.isfile, (path, committed(Path(os.path.realpath(path)))))
    )
    around = key_around(path)
    if is_json and (not around or "lineage" in path.name):
        return load_run(path)
    if around:
        return load_run(around.path)
    if not os.path.isdir(path):
        return None
    inner = [each for each in path.glob("*/") if finished_lineages(each)]
    return load_run(path) if finished_lineages(path) or len(inner) == 1 else None


def _sweep_in(word: str) -> str:
    return word.rstrip("/").rpartition("sweeps/")[2]


def _finished_earlier(word: str, found: list[Named]) -> list[Named]:
    return latest(earlier_keys(word, found, lambda folder: bool(finished_lineages(folder.path))))


def _unfinished(word: str, found: list[Named]) -> FirnlineError:
    lines = [printable(f"No run of '{word}' has finished. See `firnline status`.")]
    if earlier := _finished_earlier(word, found):
        lines.append(
            "The config or the code has changed since these finished. Name one by its key; "
            f"`firnline results {earlier[0].plan.name}` ranks them."
        )
        lines += [each.line for each in earlier[:_MOST_LISTED]]
        if len(earlier) > _MOST_LISTED:
            lines.append(f"  and {len(earlier) - _MOST_LISTED:,} more")
    return FirnlineError("\n".join(lines))


def _incomparable(word: str, tables: list[Table]) -> FirnlineError:
    leaders = ((table.leader or table.groups[0]).first for table in tables[:_MOST_LISTED])
    lines = [printable(f"  {run.name}  {'; '.join(run.task.facts.values())}") for run in leaders]
    first = f"The runs of '{word}' have {len(tables)} tasks, whose scores do not compare. Name one:"
    return FirnlineError("\n".join([first, *lines]))


def _doubts(table: Table, group: Group, whole: Ranking) -> list[str]:
    doubts = [f"{group.title}: {note}" for note in group.all_notes] + table.notes
    if group.shortfall:
        doubts.append(f"No setting is complete. {group.title} has {group.shortfall}.")
    if (lead := table.lead) and lead.value >= 0 and lead.caveat:
        doubts.append(
            f"The winner's lead of {lead.value:.3g} over {lead.over.title} {lead.caveat}."
        )
    rivals = [each for each in whole.groups if each.first.task == table.task]
    if rivals[0].is_earlier and not group.is_earlier and rivals[0].best.mean != group.best.mean:
        doubts.append(
            f"An earlier run of {rivals[0].name}, now {rivals[0].first.name}, ranks higher. "
            "The config or the code has changed since."
        )
    others = (run for each in whole.groups if not each.is_earlier for run in each.runs)
    if due := sum(not run.finish and not run.has_failed for run in others):
        doubts.append(f"{due:,} run(s) have not finished, and may yet do better.")
    if failed := len(whole.failures):
        doubts.append(f"{failed:,} run(s) failed. `firnline results` has the causes.")
    return doubts
