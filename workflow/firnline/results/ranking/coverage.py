"""Settings that are ranked on fewer seeds or folds than their rivals, or on other folds."""

from collections import Counter

from firnline.results.ranking.groups import Group


def note_coverage(rivals: list[Group]) -> None:
    """Of one table. Sets `coverage`."""
    scored = [group for group in rivals if group.rank]
    asked = [group for group in scored if not group.is_earlier] or scored
    if not asked:
        return
    most = max(len(group.finished) for group in asked)
    fullest = [group for group in asked if len(group.finished) == most]
    [(usual_folds, _)] = Counter(map(_folds, fullest)).most_common(1)
    usual = next(group for group in fullest if _folds(group) == usual_folds)
    for group in scored:
        if len(group.finished) < most:
            group.coverage = (
                f"It is ranked on fewer runs than its rivals: {group.extent}, against "
                f"{usual.extent} for {usual.title}."
            )
        elif _folds(group) != usual_folds:
            group.coverage = (
                f"It is ranked on other folds than {usual.title}, so their scores may not compare."
            )


def _folds(group: Group) -> frozenset[str]:
    return frozenset(run.fold for run in group.finished)
