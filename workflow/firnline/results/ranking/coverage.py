"""Settings that are ranked on fewer seeds or folds than their rivals, or on other folds."""

from collections import Counter

from firnline.results.ranking.groups import Group


def note_coverage(rivals: list[Group]) -> None:
    """Of one table. Sets `coverage`."""
    scored = [group for group in rivals if group.rank]
    asked = [group for group in scored if not group.is_earlier] or scored
    if not asked:
        return
    fullest = max(asked, key=lambda group: (len(group.finished), len(_folds(group))))
    shares = Counter(map(_folds, asked))
    usual = max(asked, key=lambda group: (len(_folds(group)), shares[_folds(group)]))
    for group in scored:
        if len(group.finished) < len(fullest.finished):
            group.coverage = (
                f"It is ranked on fewer runs than its rivals: {group.extent}, against "
                f"{fullest.extent} for {fullest.title}."
            )
        elif len(_folds(group)) < len(_folds(usual)):
            group.coverage = (
                f"It is ranked on fewer folds than its rivals: {len(_folds(group))}, against "
                f"{len(_folds(usual))} for {usual.title}."
            )
        elif _folds(group) != _folds(usual):
            group.coverage = (
                f"It is ranked on other folds than {usual.title}, so their scores may not compare."
            )


def _folds(group: Group) -> frozenset[str]:
    return frozenset(run.fold for run in group.finished)
