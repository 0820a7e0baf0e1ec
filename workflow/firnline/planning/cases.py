"""Cases of one entry that come to the same run, which can stand under only one name."""

from collections import defaultdict
from collections.abc import Iterator

from firnline.core.config.document import Problem
from firnline.core.text import label_text
from firnline.planning.planned import PlannedResult


def repeated_cases(results: list[PlannedResult]) -> Iterator[Problem]:
    keys: dict[str, set[str]] = defaultdict(set)
    first_case: dict[str, str] = {}
    shared: dict[tuple[str, str], PlannedResult] = {}
    for each in results:
        if (case := each.plan.label.get("case")) is not None:
            keys[case].add(each.plan.key)
            if (twin := first_case.setdefault(each.plan.key, case)) != case:
                shared.setdefault((twin, case), each)
    for (twin, case), each in shared.items():
        point = {name: value for name, value in each.plan.label.items() if name != "case"}
        is_whole = keys[case] <= keys[twin] or keys[twin] <= keys[case]
        if "sample" in point and not is_whole:
            continue  # Two search spaces may share a draw by chance.
        where = "" if is_whole else f" at {label_text(point)}"
        yield (
            ("cases", case),
            f"this has the same settings as '{twin}'{where}, apart from any that have no effect "
            "on training, so it is the same run. Remove one, or make them differ.",
        )
