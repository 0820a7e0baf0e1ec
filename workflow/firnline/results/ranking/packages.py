"""Runs that imported different versions of a package: they share no mean, and are told apart."""

from collections.abc import Iterable

from firnline.results.ranking.groups import Group
from firnline.results.ranking.runs import ScoredRun
from firnline.train.choice.best import split_by_packages
from firnline.train.lineage.packages import Versions, differing, in_words, merged


def split_into_settings(runs: list[ScoredRun]) -> list[list[ScoredRun]]:
    """Runs that have not finished join the last part, which has the latest runs."""
    by_age = sorted(runs, key=lambda run: (not run.finish, run.plan.created))
    parts = split_by_packages(by_age, lambda run: _imported([run]))
    return parts if len(parts) > 1 else [runs]


def note_packages(rivals: list[Group]) -> None:
    """Name the versions in which each setting of one table differs from others."""
    current = _imported(run for group in rivals if not group.is_earlier for run in group.runs)
    every = _imported(run for group in rivals for run in group.runs)
    for group in rivals:
        # An earlier key is shown only on request, so it is the one to carry the note.
        own = _imported(group.runs)
        if names := differing(own, every if group.is_earlier else current):
            group.notes.append(
                f"It imported {in_words(own, names)}, unlike other runs of this table."
            )


def _imported(runs: Iterable[ScoredRun]) -> Versions:
    return merged(run.finish.imported for run in runs if run.finish)
