"""Which metrics named `<metric>_<name>` are baselines, and which are more scores of the model."""

import math
import re
from collections.abc import Hashable, Iterable
from dataclasses import replace

from firnline.train.lineage.models import Metrics
from firnline.train.lineage.scores import Score

_METHODS = re.compile(r"persistence|clim|baseline|naive|linear|window_mean|reference")
_STATISTICS = re.compile(
    r"std|stdev|sd|var|sem|se|stderr|ci|min|max|best|last|final|ema|epoch|step|"
    r"train|val|test|top_?\d+|[pq]?\d+"
)


def own_scores(reported: Iterable[tuple[Hashable, Metrics]]) -> set[str]:
    """Such as the `std` of `loss_std`, or the `t2m` of `rmse_t2m`.

    A baseline does not depend on the model. So it is the same wherever the first of a pair is,
    which stands for the data that was scored.
    """
    first: dict[tuple[Hashable, str], float] = {}
    found = set()
    for data, baselines in reported:
        for name, value in baselines.items():
            if value is None or _METHODS.search(name.lower()):
                continue
            is_steady = math.isclose(first.setdefault((data, name), value), value, rel_tol=1e-4)
            if not is_steady or _STATISTICS.fullmatch(name.lower()):
                found.add(name)
    return found


def without(names: set[str], score: Score | None) -> Score | None:
    if not score:
        return None
    return replace(score, baselines={n: v for n, v in score.baselines.items() if n not in names})
