"""Runs that imported different versions of a package: they share no mean, and are told apart."""

from collections.abc import Iterable

from firnline.results.ranking.groups import Group
from firnline.results.ranking.runs import ScoredRun
from firnline.train.lineage.packages import Versions, differing, in_words, merged


def split_by_packages(seeds: list[ScoredRun]) -> list[list[ScoredRun]]:
    """Seeds that have not finished join the last part, which has the latest seeds."""
    parts: list[tuple[Versions, list[ScoredRun]]] = []
    for run in sorted(seeds, key=lambda run: (not run.finish, run.plan.created)):
        own = _imported([run])
        alike = (part for part in reversed(parts) if not differing(part[0], own))
        if part := next(alike, None):
            part[0].update(own)
            part[1].append(run)
        else:
            parts.append((own, [run]))
    return [runs for _, runs in parts] if len(parts) > 1 else [seeds]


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
