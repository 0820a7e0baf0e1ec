"""Cases of one entry that come to the same run, which can stand under only one name."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from firnline.core.config.document import Problem
from firnline.planning.keys import Cause


class Cases:
    """The runs of each case of one entry."""

    def __init__(self) -> None:
        self._runs: dict[str, set[str]] = defaultdict(set)
        self._first_case: dict[str, str] = {}

    def add(self, case: str, cause: Cause) -> Cause:
        """Two cases may share a draw. The later gets its own key, so that both keep that run."""
        self._runs[case].add(cause.identity)
        if self._first_case.setdefault(cause.identity, case) == case:
            return cause
        return replace(cause, settings=cause.settings | {"case": case})

    def repeated(self) -> Iterator[Problem]:
        """Those that share all their runs."""
        first: dict[frozenset[str], str] = {}
        for case, runs in self._runs.items():
            if (twin := first.setdefault(frozenset(runs), case)) != case:
                yield (
                    ("cases", case),
                    f"this has the same settings as '{twin}', apart from any that have no effect "
                    "on training, so it is the same run. Remove one, or make them differ.",
                )
